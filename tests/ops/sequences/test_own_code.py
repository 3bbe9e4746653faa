"""The user's own code changes ids, and what belongs to them is left behind."""

from dataclasses import dataclass

import pytest

import sparkseq as ss
from tests.ops.running import lists
from tests.support.pipelines import source
from tests.vocab.models import llama_like, model_folder


@dataclass(frozen=True, kw_only=True)
class InSql(ss.Op):
    expressions: tuple[str, ...]

    def apply(self, df):
        return df.selectExpr(*self.expressions, *(name for name in df.columns if name.startswith("_ss_")))


@pytest.mark.parametrize("labels", [[1, 2, 3], [1]])
def test_own_code_that_parts_ids_from_their_labels_gets_a_warning(spark, caplog, labels):
    rows = lists(spark, input_ids=[1, 2, 3], labels=labels)
    list(rows.then(InSql(expressions=("slice(input_ids, 1, 2) input_ids", "labels"))).iterator(spark=spark))
    assert ("and no longer has" in caplog.text) == (len(labels) == 3)
    cut = rows.map(
        lambda ids: [x[:2] for x in ids], inputs="input_ids", column="input_ids", type="array<int>"
    )
    list(cut.iterator(spark=spark))
    assert "'labels' was left as it is" in caplog.text


def test_ids_that_own_code_renamed_get_a_warning_when_cut(spark, tmp_path, caplog):
    ids = source(tmp_path / "a", ["a b c"]).tokenize(
        vocab=model_folder(tmp_path / "m", {"tokenizer.model": llama_like()})
    )
    renamed = ids.then(InSql(expressions=("text_ids input_ids",)))
    list(renamed.truncate(length={"input_ids": 2}).iterator(spark=spark))
    assert "'input_ids' has no vocabulary" in caplog.text
