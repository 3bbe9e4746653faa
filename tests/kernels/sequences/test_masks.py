"""A loss mask and a user's per-token columns stay with their tokens, and preferences are cut as one text."""

from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq.arrays.rows import RowError
from sparkseq.arrays.sequence_column import PREFERENCE_ROLES, SequenceColumn
from sparkseq.kernels.sequences.pack import PackKernel
from sparkseq.kernels.sequences.pad import Padding, PadKernel
from sparkseq.kernels.sequences.truncate import Cut, TruncateKernel
from sparkseq.kernels.sequences.window import WindowKernel
from tests.kernels.sequences.running import A, B, awkward_lists, batch_of, batch_sizes, run, values
from tests.support import sequence_oracles as oracles

MASKED = replace(A, loss=True, followers=("words",))
EOS = 1
# An odd id has loss, and an id's word is its number: so each companion can be told from the ids alone.
examples = st.lists(st.none() | st.lists(st.integers(1, 9), max_size=14), max_size=12)
splits = st.sampled_from(["train", "test"])
lengths = st.integers(1, 6)


def each(function, ids):
    return None if ids is None else [function(token) for token in ids]


def has_loss(token):
    return token % 2


def teaches(ids):
    return any(map(has_loss, (ids or [])[1:]))


def masked(rows, split):
    return batch_of(
        a_ids=rows,
        a_loss=awkward_lists([each(has_loss, ids) for ids in rows], pa.int8()),
        words=pa.array([each(str, ids) for ids in rows], pa.list_(pa.string())),
        split=split,
    )


def check(kernel, rows, split, batch_size, expected):
    found, tally = run(kernel, masked(rows, split), batch_size)
    kept = [ids for ids in expected if split == "test" or teaches(ids)]
    assert values(found, "a_ids") == kept
    assert values(found, "a_loss") == [each(has_loss, ids) for ids in kept]
    assert values(found, "words") == [each(str, ids) for ids in kept]
    assert tally.dropped["no_loss"] == len(expected) - len(kept)


@given(examples, splits, batch_sizes, lengths, st.sampled_from(["left", "right"]))
def test_truncate(rows, split, batch_size, length, side):
    expected = [oracles.truncated(ids, length, side, None, EOS) for ids in rows]
    check(TruncateKernel({MASKED: Cut(length, side, eos_id=EOS)}), rows, split, batch_size, expected)


@given(examples, splits, batch_sizes, lengths, lengths)
def test_window(rows, split, batch_size, stride, more):
    expected = [window for ids in rows for window in oracles.windows(ids, stride + more - 1, stride)]
    check(WindowKernel((MASKED,), stride + more - 1, stride), rows, split, batch_size, expected)


@given(examples, st.sampled_from(["left", "right"]))
def test_padding_has_no_loss(rows, side):
    found, _ = run(PadKernel({MASKED: Padding(15, side, EOS)}), masked(rows, "train"))
    assert values(found, "a_loss") == [oracles.padded(each(has_loss, ids), 15, side, 0) for ids in rows]
    assert values(found, "words") == [oracles.padded(each(str, ids), 15, side, "") for ids in rows]


def segments_of(row):
    ids = iter(row["a_ids"])
    return [[next(ids) for _ in range(length)] for length in row["a_segment_lengths"]]


@given(examples, splits, lengths, st.sampled_from(["drop", "chunk", "truncate"]), st.integers(1, 2000))
def test_best_fit(rows, split, length, overflow, pool_bytes):
    kernel = PackKernel({MASKED: Cut(length)}, "best_fit", overflow, pool_bytes)
    found, tally = run(kernel, masked(rows, split))
    for row in found:
        assert row["a_loss"] == each(has_loss, row["a_ids"])
        assert row["words"] == [each(str, ids) for ids in segments_of(row)]
    pieces = {
        "drop": lambda ids: [ids] * (split == "test" or len(ids) <= length),
        "chunk": lambda ids: oracles.windows(ids, length, length),
        "truncate": lambda ids: [ids[:length]],
    }[overflow]
    expected = [piece for ids in rows for piece in pieces(ids or [])]
    kept = [ids for ids in expected if split == "test" or teaches(ids)]
    assert sorted(ids for row in found for ids in segments_of(row)) == sorted(kept)
    assert tally.dropped["no_loss"] == len(expected) - len(kept)


@given(examples, lengths, st.integers(1, 2000))
def test_concat_drops_only_whole_blocks(rows, length, pool_bytes):
    kernel = PackKernel({MASKED: Cut(length)}, "concat", "chunk", pool_bytes)
    blocks, _ = run(kernel, masked(rows, "test"))
    assert [token for row in blocks for token in row["a_ids"]] == [
        token for ids in rows for token in ids or []
    ]
    for row in blocks:
        assert row["a_loss"] == each(has_loss, row["a_ids"])
        assert row["words"] == [each(str, ids) for ids in segments_of(row)]
    found, _ = run(kernel, masked(rows, "train"))
    assert values(found, "a_ids") == [row["a_ids"] for row in blocks if any(map(teaches, segments_of(row)))]


def test_a_mask_of_another_length_stops_the_run():
    batch = batch_of(a_ids=[[1, 2], [1, 2, 3]], a_loss=[[1, 1], [1, 1]])
    with pytest.raises(
        RowError, match="'a_loss' must have an item for each token of 'a_ids', but has 2 for 3"
    ):
        run(TruncateKernel({replace(A, loss=True): Cut(9)}), batch)


@given(st.lists(st.tuples(*[st.lists(st.integers(2, 9), max_size=9)] * 2), max_size=20), st.integers(2, 12))
def test_a_total_bounds_both_sides_of_a_packed_row(pairs, total):
    batch = batch_of(a_ids=[a for a, _ in pairs], b_ids=[b for _, b in pairs])
    for overflow in ("drop", "truncate"):
        rows, tally = run(PackKernel({A: Cut(total), B: Cut(total)}, overflow=overflow, total=total), batch)
        assert all(len(row["a_ids"]) + len(row["b_ids"]) <= total for row in rows)
        too_long = sum(len(a) + len(b) > total for a, b in pairs) * (overflow == "drop")
        assert tally.dropped["too_long"] == too_long
        assert sum(len(row["a_segment_lengths"]) for row in rows) == len(pairs) - too_long


THREE = [SequenceColumn(f"{role}_ids", role=role) for role in PREFERENCE_ROLES]
NAMES = [column.name for column in THREE]
preferences = st.lists(st.tuples(*[st.lists(st.integers(2, 3), min_size=1, max_size=8)] * 3), max_size=10)


def cut_preferences(rows, split, total, side, trim=None):
    cuts = {column: Cut(total, side if column.role == "prompt" else "right") for column in THREE}
    batch = batch_of(**{name: [row[i] for row in rows] for i, name in enumerate(NAMES)}, split=split)
    found, tally = run(TruncateKernel(cuts, total, trim, tuple(NAMES[1:])), batch)
    return [tuple(row[name] for name in NAMES) for row in found], tally


@given(preferences, splits, st.integers(2, 12))
def test_a_preference_loses_the_end_of_prompt_and_answer(rows, split, total):
    found, tally = cut_preferences(rows, split, total, "right")
    texts = [((prompt + chosen)[:total], (prompt + rejected)[:total]) for prompt, chosen, rejected in rows]
    kept = [(one, other) for one, other in texts if one != other or split == "test"]
    assert [(prompt + chosen, prompt + rejected) for prompt, chosen, rejected in found] == kept
    assert tally.dropped["equal_answers"] == len(rows) - len(kept)


@pytest.mark.parametrize(
    ("trim", "expected"),
    [
        (None, ([3, 4, 5], [6, 7, 8], [9])),
        ("prompt_ids", ([4, 5], [6, 7, 8, 9], [9])),
        ("chosen_ids", ([1, 2, 3, 4, 5], [6], [9])),
    ],
)
def test_a_prompt_can_lose_its_start(trim, expected):
    assert cut_preferences([([1, 2, 3, 4, 5], [6, 7, 8, 9], [9])], "train", 6, "left", trim)[0] == [expected]
