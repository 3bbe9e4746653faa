"""The kernels of window, truncate and pad."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq.arrays.rows import RowError
from sparkseq.arrays.sizes import BATCH_BYTES
from sparkseq.columns import BRANCH, ORIGIN
from sparkseq.errors import ConfigError
from sparkseq.kernels.sequences.pad import Padding, PadKernel
from sparkseq.kernels.sequences.truncate import Cut, TruncateKernel
from sparkseq.kernels.sequences.window import WindowKernel
from tests.kernels.sequences.running import (
    A,
    B,
    batch_of,
    batch_sizes,
    integers_of,
    run,
    run_batches,
    sequences_of,
    typed_sequences,
    values,
)
from tests.support import sequence_oracles as oracles

sides = st.sampled_from(["right", "left"])
special_ids = st.none() | st.integers(0, 2)


def count_tokens(sequences):
    return sum(len(tokens or []) for tokens in sequences)


@given(typed_sequences(), st.integers(1, 14), st.data(), st.booleans(), batch_sizes)
def test_window_agrees_with_the_oracle(typed, size, data, drop_short, batch_size):
    kind, sequences = typed
    stride = data.draw(st.integers(1, size))
    splits = [data.draw(st.sampled_from(["train", "test"])) for _ in sequences]
    batch = batch_of(kind, a_ids=sequences, split=pa.array(splits, pa.string()))
    rows, tally = run(WindowKernel((A,), size, stride, ("train",) * drop_short), batch, batch_size)

    expected, dropped, cut = [], 0, 0
    for number, (tokens, split) in enumerate(zip(sequences, splits, strict=True)):
        windows = oracles.windows(tokens, size, stride)
        if drop_short and split == "train":
            windows = [window for window in windows if len(window or []) == size]
            dropped += not windows
            cut += len(tokens) - size - (len(windows) - 1) * stride if windows else 0
        expected += [(window, split, 100 + number) for window in windows]
    assert [(row["a_ids"], row["split"], row[ORIGIN]) for row in rows] == expected
    assert (tally.dropped["too_short"], tally.tokens_cut) == (dropped, cut)


def test_window_extends_the_branch_in_upper_case_hex():
    batch = batch_of(a_ids=[list(range(27))], **{BRANCH: ["0000000A"]})
    rows, _ = run(WindowKernel((A,), 1, 1), batch)
    assert values(rows, BRANCH) == [f"0000000A{number:08X}" for number in range(27)]


def test_window_cuts_aligned_columns_at_the_same_places():
    kernel = WindowKernel((A, B), 2, 2)
    rows, _ = run(kernel, batch_of(a_ids=[[1, 2, 3]], b_ids=[[4, 5, 6]]))
    assert [(row["a_ids"], row["b_ids"]) for row in rows] == [([1, 2], [4, 5]), ([3], [6])]
    with pytest.raises(RowError, match="'a_ids' has 2 tokens but 'b_ids' has 1") as raised:
        run(kernel, batch_of(a_ids=[[1], [1, 2]], b_ids=[[1], [1]]))
    assert raised.value.example["origins"] == {ORIGIN: 101}


@pytest.mark.parametrize(
    "repeated",
    [
        pa.array(["x" * 100_000]),
        pa.array([[{"text": "x" * 100_000}]]),
        pa.array([[("key", "x" * 100_000)]], pa.map_(pa.string(), pa.string())),
    ],
    ids=["string", "list of structs", "map"],
)
def test_window_counts_repeated_columns_towards_its_batches(repeated):
    batches, _ = run_batches(WindowKernel((A,), 1, 1), batch_of(a_ids=[[1] * 200], other=repeated))
    assert len(batches) > 1
    assert max(batch.nbytes for batch in batches) <= BATCH_BYTES * 1.01


@given(typed_sequences(), st.integers(1, 13), sides, special_ids, special_ids, batch_sizes)
def test_truncate_agrees_with_the_oracle(typed, length, side, bos, eos, batch_size):
    kind, sequences = typed
    kernel = TruncateKernel({A: Cut(length, side, bos, eos)})
    rows, tally = run(kernel, batch_of(kind, a_ids=sequences), batch_size)
    expected = [oracles.truncated(tokens, length, side, bos, eos) for tokens in sequences]
    assert values(rows, "a_ids") == expected
    assert tally.tokens_cut == count_tokens(sequences) - count_tokens(expected)


@pytest.mark.parametrize(
    ("length", "side", "expected"),
    [(4, "right", [3, 10, 11, 1]), (4, "left", [3, 12, 13, 1]), (2, "left", [3, 1]), (1, "right", [1])],
)
def test_truncate_keeps_bos_and_eos(length, side, expected):
    kernel = TruncateKernel({A: Cut(length, side, bos_id=3, eos_id=1)})
    assert values(run(kernel, batch_of(a_ids=[[3, 10, 11, 12, 13, 1]]))[0], "a_ids") == [expected]


@given(st.data(), st.integers(2, 20), st.sampled_from([None, 0, 1]), sides)
def test_truncate_to_a_total_agrees_with_the_oracle(data, total, trim, side):
    first, second = (data.draw(sequences_of(pa.int32(), min_size=6, max_size=6)) for _ in range(2))
    cuts = {
        A: Cut(total, side, eos_id=1),
        B: Cut(total, eos_id=1),
    }
    kernel = TruncateKernel(cuts, total, None if trim is None else list(cuts)[trim].name)
    rows, tally = run(kernel, batch_of(a_ids=first, b_ids=second))
    for row, a, b in zip(rows, first, second, strict=True):
        kept_a, kept_b = oracles.pair_lengths(len(a or []), len(b or []), total, trim)
        assert row["a_ids"] == oracles.truncated(a, kept_a, side, eos=1)
        assert row["b_ids"] == oracles.truncated(b, kept_b, eos=1)
    left = values(rows, "a_ids") + values(rows, "b_ids")
    assert tally.tokens_cut == count_tokens(first + second) - count_tokens(left)


@given(typed_sequences(), st.integers(0, 3), sides, st.data(), batch_sizes)
def test_pad_agrees_with_the_oracle(typed, extra, side, data, batch_size):
    kind, sequences = typed
    length, value = max([1, *map(len, filter(None, sequences))]) + extra, data.draw(integers_of(kind))
    rows, _ = run(
        PadKernel({A: Padding(length, side, value)}),
        batch_of(kind, a_ids=sequences),
        batch_size,
    )
    assert values(rows, "a_ids") == [oracles.padded(tokens, length, side, value) for tokens in sequences]
    assert values(rows, "a_length") == [None if tokens is None else len(tokens) for tokens in sequences]


def test_pad_refuses_a_longer_row_and_a_value_that_does_not_fit():
    with pytest.raises(RowError, match="has 3 tokens, more than the length 2") as raised:
        run(PadKernel({A: Padding(2)}), batch_of(a_ids=[[1, 2], [1, 2, 3]]))
    assert raised.value.example["origins"] == {ORIGIN: 101}
    with pytest.raises(ConfigError, match="pad value of 'a_ids' is 128, but int8"):
        PadKernel({A: Padding(2, value=128)}).schema(batch_of(pa.int8(), a_ids=[[1]]).schema)


def test_pad_yields_bounded_batches():
    batches, _ = run_batches(PadKernel({A: Padding(10_000)}), batch_of(a_ids=[[1]] * 500))
    assert len(batches) > 1
    assert max(batch["a_ids"].nbytes for batch in batches) <= BATCH_BYTES


@pytest.mark.parametrize(
    "kernel",
    [
        WindowKernel((A,), 5, 5),
        TruncateKernel({A: Cut(5)}),
        PadKernel({A: Padding(5)}),
    ],
    ids=["window", "truncate", "pad"],
)
def test_a_null_item_names_its_row(kernel):
    with pytest.raises(RowError, match="'a_ids' has a null at index 0") as raised:
        run(kernel, batch_of(a_ids=[[1], None, [None, 2]]))
    assert raised.value.example["origins"] == {ORIGIN: 102}
