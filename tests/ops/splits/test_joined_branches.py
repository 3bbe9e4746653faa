"""Held-out rows that several branches of one node bring to `concat` or `mix`."""

import pytest

import sparkseq as ss
from tests.ops.sources.files import write_files

ALL = ["train", "test"]
SAID = "more than one input brings the same 3 held-out rows"


@pytest.fixture
def pairs(tmp_path):
    rows = [
        {"encoder": f"a{n}", "decoder": f"b{n}", "odd": n % 2 == 1, "split": "test" if n < 3 else "train"}
        for n in range(8)
    ]
    write_files(tmp_path, {"a.jsonl": rows})
    return ss.read_jsonl(tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("joined", "held_out", "is_said"),
    [
        (lambda a: ss.concat([a, a]), 6, True),
        (lambda a: ss.mix(nodes=[a.where("odd"), a.where("not odd")], weights=[1, 2]), 6, True),
        (
            lambda a: ss.concat([a.where("odd").format("encoder", "<1> {encoder}"), a.where("not odd")]),
            6,
            True,
        ),
        (lambda a: ss.concat([a.where("odd", splits=ALL), a.where("not odd", splits=ALL)]), 3, False),
        (lambda a: ss.concat([a, a.where("false", splits=["test"])]), 3, False),
        (lambda a: ss.concat([a, a.swap()]), 6, False),
    ],
)
def test_a_held_out_row_comes_once_or_a_warning_says_so(warnings_of, pairs, joined, held_out, is_said):
    rows, said = warnings_of(joined(pairs))
    assert sum(row["split"] == "test" for row in rows) == held_out
    assert (SAID in said, "more than one input" in said) == (is_said, is_said)
