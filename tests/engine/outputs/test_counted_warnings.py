"""Every kind of result gets the warnings that come from counts, and not only a dataset."""

import pytest

import sparkseq as ss
from tests.support.pipelines import source

CHARS = {
    "vocab_size": 40,
    "model_type": "char",
    "byte_fallback": False,
    "params": {"hard_vocab_limit": False},
}


@pytest.fixture(scope="module")
def latin(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("latin")
    return (
        source(folder / "a", ["a cab", "a bad cab"])
        .train_vocab(**CHARS)
        .tokenize()
        .write(folder / "v")
        .vocab()
    )


def warnings_of(caplog, act):
    caplog.clear()
    act()
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        (lambda ids: ids, "are unknown"),
        (lambda ids: ids.pad(length=12), "have no text"),
        (lambda ids: ids.split(test_rows=2, by=["text_ids"]), "are unknown"),
        (lambda ids: ids.truncate(length=2), "cut off"),
        (lambda ids: ids.pack(length=13), "are unknown"),
        (lambda ids: ids.filter_length(unit="tokens", max=2), "dropped 60 of 70"),
    ],
    ids=["plain", "pad", "staged", "truncate", "pack", "filter"],
)
def test_the_warnings_are_those_of_a_dataset(spark, tmp_path, caplog, latin, steps, says):
    plan = steps(
        source(tmp_path / "a", [f"a 好{n} cab" for n in range(60)] + [""] * 10).tokenize(vocab=latin)
    )
    expected = warnings_of(caplog, lambda: plan.write(tmp_path / "out", shuffle=False))
    assert says in " ".join(expected)
    assert warnings_of(caplog, lambda: list(plan.iterator())) == expected
    assert warnings_of(caplog, plan.to_dataframe) == expected


def test_a_table_is_held_against_them(spark, tmp_path, latin):
    plan = source(tmp_path / "a", ["你好 世界"] * 20).tokenize(vocab=latin)
    with pytest.raises(ss.ExpectationError, match=r"\[unknown_tokens\]"):
        plan.write_table("unknowns", expect={"fail_on": ["unknown_tokens"]})
    assert not spark.catalog.tableExists("unknowns")
