import json

import pytest

import sparkseq as ss
from tests.support.pipelines import source


@pytest.mark.parametrize("normalized", [True, False])
def test_added_tokens_that_normalize_alike_are_refused(spark, tmp_path, normalized):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False) | {"normalized": normalized}
    spec = {
        "version": "1.0",
        "added_tokens": [{"id": n, "content": text, **flags} for n, text in enumerate(["RNA", "rna"], 1)],
        "normalizer": {"type": "Lowercase"},
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
    }
    (path := tmp_path / "words.json").write_text(json.dumps(spec))
    plan = source(tmp_path / "a", ["rna", "RNA"]).tokenize(vocab=str(path), add_eos=False)
    if normalized:
        with pytest.raises(ss.ConfigError, match="'RNA' and 'rna' are the same once normalized"):
            list(plan.iterator())
    else:
        assert [row["text_ids"] for row in plan.iterator()] == [[2], [1]]
