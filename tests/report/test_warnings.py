"""Each warning on counts just past its threshold, and silence on counts just short of it."""

import itertools
import tempfile

import pytest

import sparkseq as ss
from sparkseq.figures import duration, percent
from sparkseq.pipeline import OPS
from sparkseq.report import review
from tests.dataset.builder import UNK, build, table


def step(op, rows_in=1000, options=None, *, node="main", use=None, added=0, cut=0, limits=None, **dropped):
    counts = {"rows_in": rows_in, "dropped": dropped, "added": added, "merged": 0, "tokens_cut": cut}
    entry = {"node": node, "op": op, "rows_out": rows_in + added - sum(dropped.values()), **counts}
    return {**entry, "limits": limits or {}}, [{"use": {"node": use}}] * bool(use) + [{op: options or {}}]


def split(lengths=None, per_row=1, unknown=0, byte_fallback=0):
    """`lengths` gives each column's number of examples of each length. A packed row holds `per_row`."""
    columns = {}
    for name, found in (lengths or {"text_ids": {20: 1000}}).items():
        sizes = [length for length, examples in found.items() for _ in range(examples)]
        ids = itertools.chain([UNK] * unknown, [4] * byte_fallback, itertools.repeat(9))
        segments = [sizes[start : start + per_row] for start in range(0, len(sizes), per_row)]
        columns[name] = [list(itertools.islice(ids, sum(row))) for row in segments]
        columns[name.replace("_ids", "_segment_lengths")] = segments
    return table(**columns)


def warnings(*steps, packed=None, **splits):
    splits, nodes, ledger = splits or {"train": split()}, {}, []
    for entry, config in steps:
        nodes.setdefault(entry["node"], []).extend(config)
        ledger.append({**entry, "step": len(nodes[entry["node"]])})
    names = [name for name in splits["train"].column_names if name.endswith("_ids")]
    entries = {name: {"packed_length": packed} for name in names if packed}
    with tempfile.TemporaryDirectory() as root:
        build(root, splits, entries=entries, pipeline={"nodes": nodes}, ledger=ledger)
        return [text for _, text in review(ss.load(root).manifest, OPS)]


EMPTY = split({"text_ids": {}})


def test_a_filter_that_drops_most_rows_is_named_with_its_main_reason():
    assert warnings(step("filter_pairs", identical=400, markup=100)) == []
    assert warnings(step("read_text"), step("filter_pairs", identical=401, markup=100)) == [
        "main, step 2, filter_pairs: dropped 501 of 1,000 rows (50%), most often as identical. "
        "Check that the two sides are not the same text. If they may be, set identical: false."
    ]
    (unforeseen,) = warnings(step("then", removed=900))
    assert "(90%), as removed. Look at the dropped rows" in unforeseen


def test_drops_that_were_asked_for_or_warned_of_already_are_no_fault():
    assert warnings(step("mix", downsampled=990), step("read_jsonl", bad_json=900)) == []
    one, other = (step("where", node=name, use="all", condition=900) for name in ("one", "other"))
    assert warnings(one, other) == []
    assert len(warnings(one)) == 1


def test_many_rows_too_long():
    assert warnings(step("pack", too_long=50), step("filter_length", 10, too_long=4)) == []
    (found,) = warnings(step("pack", too_long=51))
    assert "dropped 51 of 1,000 rows (5.1%), as too_long. Raise 'length'" in found
    assert len(warnings(step("filter_length", too_long=900))) == 1


def test_many_tokens_cut():
    limits = {"text_ids": 64}
    assert warnings(step("truncate", cut=2222, limits=limits)) == []
    (found,) = warnings(step("truncate", options={"total": 64}, cut=5000, limits=limits))
    assert found.endswith("cut off 5,000 tokens, about 20% of all. If that text matters, raise 'total'.")


def test_down_sampling_after_a_cut_does_not_inflate_its_share():
    cut = step("truncate", 100_000, cut=50_000, limits={"text_ids": 64})
    assert warnings(cut, step("mix", 100_000, downsampled=99_000)) == []


def test_an_empty_split_says_how_to_fill_it():
    held_out = step("split", options={"test": 0.001})
    (fraction,) = warnings(held_out, train=split(), test=EMPTY)
    assert fraction.startswith("the split 'test' is empty.") and "'test_rows'" in fraction
    (assigned,) = warnings(step("assign_split"), train=split(), test=EMPTY)
    assert "'test_rows'" not in assigned
    (train,) = warnings(held_out, train=EMPTY, test=split())
    assert "Hold out less" in train


def test_an_empty_dataset_is_one_warning_that_names_the_step():
    assert warnings(step("read_text", 0), train=EMPTY, test=EMPTY) == [
        "the dataset is empty: the input has no rows. Check the sources."
    ]
    (found,) = warnings(step("read_text", bad_encoding=1000), step("dedup", 0), train=EMPTY, test=EMPTY)
    assert found == "main, step 1, read_text: no row came out, so the dataset is empty. Check that step."


@pytest.mark.parametrize(
    ("kind", "most", "words"), [("unknown", 200, "are unknown"), ("byte_fallback", 2000, "are single bytes")]
)
def test_a_vocabulary_that_does_not_fit_one_split(kind, most, words):
    assert warnings(train=split(**{kind: most})) == []
    (found,) = warnings(train=split({"text_ids": {20: 10**4}}), test=split(**{kind: most + 1}))
    assert f"of the tokens in test {words}" in found


def test_blank_examples_unless_they_may_be_the_ends_of_long_ones():
    assert warnings(train=split({"text_ids": {1: 50, 2: 950}})) == []
    blank = split({"text_ids": {1: 51, 2: 949}})
    assert "51 of 1,000 examples in train (5.1%) have no text" in warnings(train=blank)[0]
    assert warnings(step("window", 500, added=500, limits={"text_ids": 2}), train=blank) == []


def test_poor_packing():
    assert warnings(packed=100, train=split({"text_ids": {70: 20}})) == []
    assert warnings(packed=100, train=split({"text_ids": {60: 19}})) == []
    assert warnings(packed=100, train=split(per_row=5), test=split()) == []
    (found,) = warnings(packed=100, train=split({"text_ids": {60: 20}}))
    assert "only 60% full" in found


def test_a_side_that_needs_much_less_room_is_offered_a_length_that_drops_nothing():
    def sides(decoder):
        return split({"encoder_ids": {500: 100}, "decoder_ids": decoder})

    (found,) = warnings(packed=512, train=sides({30: 99, 61: 1}))
    assert found.startswith("decoder_ids: ") and found.endswith("64 would do.")
    assert warnings(packed=512, train=sides({30: 99, 300: 1})) == []


def test_figures_do_not_round_some_to_none_nor_most_to_all():
    shown = [percent(part, 10**6) for part in (0, 1, 2500, 51_000, 500_000, 996_000, 999_999, 10**6)]
    assert shown == ["0%", "<0.01%", "0.25%", "5.1%", "50%", "99.6%", ">99.9%", "100%"]
    assert [duration(s) for s in (0.04, 59.97, 3725)] == ["0.0 s", "1 min 0 s", "1 h 2 min"]
