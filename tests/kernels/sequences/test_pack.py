import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq.arrays.rows import RowError
from sparkseq.arrays.sizes import BATCH_BYTES
from sparkseq.columns import KEY, ORIGIN, PARTNER, POSITION
from sparkseq.kernels.base import Tally
from sparkseq.kernels.sequences import bins
from sparkseq.kernels.sequences.pack import PackKernel
from sparkseq.kernels.sequences.truncate import Cut
from tests.kernels.sequences.running import (
    A,
    B,
    batch_of,
    batch_sizes,
    integer_types,
    run,
    run_batches,
    sequences_of,
    typed_sequences,
    values,
)
from tests.support import sequence_oracles as oracles

lengths = st.integers(1, 14)
pool_sizes = st.sampled_from([1, 150, 400, 1 << 20])
splits = st.sampled_from(["train", "test"])


def one_column(length, strategy="best_fit", overflow="chunk", **options):
    return PackKernel({A: Cut(length)}, strategy, overflow, **options)


def skewed_lengths(seed, count, mean):
    """Like sentences: many short ones, and a long tail. RandomState never changes its numbers."""
    return np.random.RandomState(seed).gamma(2.5, mean / 2.5, count).astype(np.int64).clip(1, 128)


@given(st.data(), integer_types, st.tuples(lengths, lengths), splits, st.booleans(), pool_sizes, batch_sizes)
def test_pairs_unpack_to_the_examples_that_were_kept(data, kind, limits, split, cut, pool_bytes, batch_size):
    first = data.draw(sequences_of(kind, max_size=20))
    second = data.draw(sequences_of(kind, min_size=len(first), max_size=len(first)))
    batch = batch_of(kind, a_ids=first, b_ids=second, split=split)
    cuts = {
        A: Cut(limits[0], eos_id=1),
        B: Cut(limits[1], eos_id=1),
    }
    kernel = PackKernel(cuts, overflow="truncate" if cut else "drop", pool_bytes=pool_bytes)
    rows, tally = run(kernel, batch, batch_size)
    assert rows == run(kernel, batch)[0]

    given_pairs = [(a or [], b or []) for a, b in zip(first, second, strict=True)]
    expected = []
    for origin, (a, b) in enumerate(given_pairs, 100):
        if cut:
            a, b = oracles.truncated(a, limits[0], eos=1), oracles.truncated(b, limits[1], eos=1)
        if split == "test" or (len(a) <= limits[0] and len(b) <= limits[1]):
            expected.append((origin, a, b))
    found = [
        example
        for row in rows
        for example in zip(row[ORIGIN], oracles.segments(row, "a"), oracles.segments(row, "b"), strict=True)
    ]
    assert sorted(found) == expected
    assert tally.dropped["too_long"] == len(first) - len(expected)
    assert tally.tokens_cut == sum(
        len(given_pairs[origin - 100][0] + given_pairs[origin - 100][1]) - len(a + b)
        for origin, a, b in found
    )
    if split == "test":
        assert values(rows, ORIGIN) == [[origin] for origin, _, _ in expected]
    else:
        assert all(len(row["a_ids"]) <= limits[0] and len(row["b_ids"]) <= limits[1] for row in rows)


@given(typed_sequences(), lengths, pool_sizes, batch_sizes)
def test_chunks_hold_every_token(typed, length, pool_bytes, batch_size):
    kind, sequences = typed
    rows, tally = run(one_column(length, pool_bytes=pool_bytes), batch_of(kind, a_ids=sequences), batch_size)
    found = [pair for row in rows for pair in zip(row[ORIGIN], oracles.segments(row, "a"), strict=True)]
    assert sorted(found) == sorted(
        (origin, chunk)
        for origin, tokens in enumerate(sequences, 100)
        for chunk in oracles.windows(tokens or [], length, length)
    )
    assert all(len(row["a_ids"]) <= length for row in rows)
    assert (tally.tokens_cut, tally.dropped.total()) == (0, 0)


@given(typed_sequences(), lengths, st.sampled_from(["chunk", "drop", "truncate"]), batch_sizes)
def test_held_out_text_is_packed_in_order_and_never_dropped(typed, length, overflow, batch_size):
    kind, sequences = typed
    batch = batch_of(kind, a_ids=sequences, split="validation")
    rows, _ = run(one_column(length, overflow=overflow), batch, batch_size)
    examples = [tokens or [] for tokens in sequences]
    if overflow == "chunk":
        examples = [chunk for tokens in examples for chunk in oracles.windows(tokens, length, length)]
    elif overflow == "truncate":
        examples = [tokens[:length] for tokens in examples]
    assert [oracles.segments(row, "a") for row in rows] == oracles.packed_in_order(examples, length)


@given(typed_sequences(), lengths, splits, pool_sizes, batch_sizes)
def test_concat_gives_full_blocks_and_keeps_the_remainder(typed, length, split, pool_bytes, batch_size):
    kind, sequences = typed
    batch = batch_of(kind, a_ids=sequences, split=split)
    rows, tally = run(one_column(length, "concat", pool_bytes=pool_bytes), batch, batch_size)
    assert [oracles.segments(row, "a") for row in rows] == oracles.concatenated(sequences, length)
    assert all(len(row["a_ids"]) == length for row in rows[:-1])
    assert (rows, tally) == run(one_column(length, "concat"), batch)

    by_origin = {}
    for row in rows:
        for origin, part in zip(row[ORIGIN], oracles.segments(row, "a"), strict=True):
            by_origin.setdefault(origin, []).extend(part)
    assert list(by_origin.values()) == [tokens or [] for tokens in sequences]


def test_other_columns_become_lists():
    batch = batch_of(
        a_ids=[[1] * 5, [2] * 4, [3] * 3, [4] * 4],
        lang=["de", "fr", None, "it"],
        tags=[["x"], [], None, ["y", "z"]],
        split="train",
        **{PARTNER: [7, 8, 9, None], KEY: list("pqrs"), "_ss_group": [50, 51, 52, 53]},
    )
    rows, tally = run(one_column(8, overflow="fail"), batch)
    assert {name: values(rows, name) for name in rows[0] if name != "_ss_branch"} == {
        "a_ids": [[1] * 5 + [3] * 3, [2] * 4 + [4] * 4],
        "a_segment_lengths": [[5, 3], [4, 4]],
        "lang": [["de", None], ["fr", "it"]],
        "tags": [[["x"], None], [[], ["y", "z"]]],
        "split": ["train", "train"],
        POSITION: [0, 1],
        ORIGIN: [[100, 102], [101, 103]],
        PARTNER: [[7, 9], [8, None]],
        KEY: [["p", "r"], ["q", "s"]],
        "_ss_group": [50, 51],
    }
    assert tally.merged == 2


@pytest.mark.parametrize("split", ["train", "test"])
def test_overflow_fail_names_the_row(split):
    kernel = PackKernel({A: Cut(4), B: Cut(2)}, overflow="fail")
    with pytest.raises(RowError, match="'b_ids' has 3 tokens, but rows are packed to 2") as raised:
        run(kernel, batch_of(a_ids=[[1], [1]], b_ids=[[1], [1, 2, 3]], split=split))
    assert raised.value.example["origins"] == {ORIGIN: 101}


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_a_null_item_names_its_row(strategy):
    with pytest.raises(RowError, match="has a null") as raised:
        run(one_column(4, strategy), batch_of(a_ids=[[1], [2, None]]))
    assert raised.value.example["origins"] == {ORIGIN: 101}


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_text_repeated_for_each_chunk_comes_in_bounded_batches(strategy):
    batches, _ = run_batches(one_column(2, strategy), batch_of(a_ids=[[1] * 400], text=["x" * 100_000]))
    assert len(batches) > 1
    assert max(batch.nbytes for batch in batches) <= BATCH_BYTES * 1.01


def test_pools_are_packed_before_the_rest_is_read():
    source = iter([batch_of(a_ids=[[1, 2]] * 10)] * 50)
    next(one_column(4, pool_bytes=1000).run(source, Tally()))
    assert len(list(source)) > 45


@given(st.lists(st.sampled_from([1, 2, 7, 40, 300, 70_000]), min_size=1, max_size=4), st.integers(0, 999))
def test_best_fit_never_overfills_a_row(capacities, seed):
    random = np.random.RandomState(seed)
    count = random.randint(1, 400)
    sizes = [random.randint(0, room // random.choice([1, 2, 9, 50]) + 1, count) for room in capacities]
    rows = bins.best_fit([size.astype(np.int64) for size in sizes], capacities)
    for size, room in zip(sizes, capacities, strict=True):
        assert np.bincount(rows, size).max() <= room
    assert list(dict.fromkeys(rows.tolist())) == list(range(rows.max() + 1))


@pytest.mark.parametrize(("mean", "capacity"), [(12, 128), (35, 128), (60, 128), (35, 512)])
def test_best_fit_is_about_as_good_as_the_textbook_algorithm(mean, capacity):
    sizes = skewed_lengths(0, 2000, mean)
    textbook = oracles.best_fit_decreasing_rows(sizes.tolist(), capacity)
    assert bins.best_fit([sizes], [capacity]).max() + 1 <= textbook * 1.005 + 1


def test_best_fit_lets_opposite_pairs_share_a_row():
    first = np.tile(np.arange(1, 128), 10)
    assert bins.best_fit([first, 128 - first], [128, 128]).max() + 1 == len(first) / 2


def test_best_fit_is_tight_and_the_same_with_every_numpy():
    first = skewed_lengths(1, 20_000, 35)
    second = (first * np.random.RandomState(2).uniform(0.5, 1.1, len(first))).astype(np.int64).clip(1, 128)
    rows = bins.best_fit([first, second], [128, 128])
    assert rows.max() + 1 <= 1.005 * first.sum() / 128
    assert hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()[:16] == "bab85f3f0e6c6a23"
