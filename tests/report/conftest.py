"""Real runs whose reports several tests look at. Each runs once."""

import pytest

import sparkseq as ss
from tests.conftest import ROOT
from tests.report import corpus


@pytest.fixture(scope="session")
def example(spark, tmp_path_factory):
    out = tmp_path_factory.mktemp("example") / "translate"
    ss.run(ROOT / "conf/translate.yaml", {"data": str(ROOT / "examples/data"), "out": str(out)}, spark)
    return out


@pytest.fixture(scope="session")
def messy(spark, example, tmp_path_factory):
    """Markup wherever a user can put text, several scripts, and a few things to warn of."""
    folder = tmp_path_factory.mktemp("messy")
    sides = []
    for name, lines in zip(corpus.FILES, zip(*corpus.PAIRS, strict=True), strict=True):
        (folder / name).write_text("\n".join(lines) + "\n", "utf-8")
        sides.append(ss.read_text(str(folder / name)))
    pairs = ss.merge(encoder=sides[:1], decoder=sides[1:]).compute(
        column=corpus.COLUMN, expression=f"'{corpus.OPTION}'"
    )
    kept = pairs.filter_length(max=corpus.LONGEST).split(test=1e-9).tokenize(vocab=str(example))
    out = folder / corpus.DATASET
    kept.write(out, spark=spark, shuffle=False)
    return out
