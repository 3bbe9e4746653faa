import json
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparkseq as ss
from sparkseq.arrays.rows import RowError
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.sizes import BATCH_BYTES
from sparkseq.kernels.sequences.enumerate import EnumerateKernel, enumerate_lists
from tests.kernels.sequences.running import (
    A,
    awkward_lists,
    batch_of,
    batch_sizes,
    integers_of,
    run,
    run_batches,
    typed_sequences,
    values,
)
from tests.support import sequence_oracles as oracles


@pytest.fixture(scope="module")
def reference(corpora):
    """What PaddlePaddle returned, also cut into sequences."""
    cases = [json.loads(line) for line in (corpora / "reference/enumerate.jsonl").read_text().splitlines()]
    assert cases
    for case in cases:
        edges = list(pairwise([0, *accumulate(case["lengths"])]))
        case["sequences"] = [case["values"][start:stop] for start, stop in edges]
        case["windows"] = [case["expected"][start:stop] for start, stop in edges]
    return cases


def test_reference_cases_on_flat_values(reference):
    for case in reference:
        flat = np.array(case["values"], case["dtype"])
        found = ss.sequence_enumerate(flat, case["lengths"], case["win_size"], case["pad_value"])
        assert found.tolist() == case["expected"], case["name"]
        assert (found.dtype, found.shape) == (flat.dtype, (len(flat), case["win_size"]))


def test_reference_cases_as_op_and_as_column_function(reference, spark):
    """Each case is a column, so that all of them run in one pipeline and one query."""
    from sparkseq.functions import sequence_enumerate

    names = [case["name"] for case in reference]
    kinds = [f"array<{'int' if case['dtype'] == 'int32' else 'bigint'}>" for case in reference]
    count = max(len(case["sequences"]) for case in reference)
    rows = zip(range(count), *(_filled(case["sequences"], count) for case in reference), strict=True)
    fields = ", ".join(f"{name} {kind}" for name, kind in zip(names, kinds, strict=True))
    df = spark.createDataFrame(list(rows), f"id int, {fields}").coalesce(1)

    plan, functions = ss.from_dataframe(df, key="id"), []
    for case, name in zip(reference, names, strict=True):
        options = {"win_size": case["win_size"], "pad_value": case["pad_value"]}
        plan = plan.sequence_enumerate(columns=name, **options)
        functions.append(sequence_enumerate(name, **options).alias(f"{name}_windows"))

    for result in (plan.to_dataframe(spark), df.select("id", *functions)):
        found, types = sorted(result.collect(), key=lambda row: row["id"]), dict(result.dtypes)
        for case, name, kind in zip(reference, names, kinds, strict=True):
            assert values(found, f"{name}_windows") == _filled(case["windows"], count), name
            assert types[f"{name}_windows"] == f"array<{kind}>"


def _filled(rows, count):
    return rows + [None] * (count - len(rows))


@given(typed_sequences(), st.integers(1, 15), st.data(), batch_sizes)
def test_all_forms_agree_with_the_oracle(typed, size, data, batch_size):
    kind, sequences = typed
    pad = data.draw(integers_of(kind))
    expected = [oracles.enumerated(tokens, size, pad) for tokens in sequences]

    lists = enumerate_lists(awkward_lists(sequences, kind), size, pad)
    assert (lists.to_pylist(), lists.type) == (expected, pa.list_(pa.list_(kind)))

    rows, _ = run(EnumerateKernel((A,), size, pad), batch_of(kind, a_ids=sequences), batch_size)
    assert (values(rows, "a_ids"), values(rows, "a_windows")) == (sequences, expected)

    flat = np.array([token for tokens in sequences for token in tokens or []], str(kind))
    found = ss.sequence_enumerate(flat, [len(tokens or []) for tokens in sequences], size, pad)
    assert found.tolist() == [window for windows in expected for window in windows or []]


def test_takes_plain_lists_and_views_and_leaves_them_alone():
    assert ss.sequence_enumerate([], [], 3).shape == (0, 3)
    assert ss.sequence_enumerate([1, 2, 3], (2, 1), np.int64(2), -1).tolist() == [[1, 2], [2, -1], [3, -1]]
    backing = np.arange(6, dtype=np.uint16)
    found = ss.sequence_enumerate(backing[::-2], np.array([3], np.uint64), 1)
    assert (found.tolist(), found.dtype) == ([[5], [3], [1]], np.uint16)
    assert not np.shares_memory(found, backing)


def test_takes_chunked_and_large_lists():
    chunks = pa.chunked_array([[[1, 2]], [None, [3]]], pa.large_list(pa.int64()))
    assert enumerate_lists(chunks, 2).to_pylist() == [[[1, 2], [2, 0]], None, [[3, 0]]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1], [1], 0), ss.ConfigError, "win_size must be a whole number of at least 1, but is 0"),
        (([1], [1], 2.0), ss.ConfigError, "win_size"),
        (([1], [1], True), ss.ConfigError, "win_size"),
        ((np.int32([1]), [1], 2, 2**31), ss.ConfigError, "pad_value is 2147483648, but int32"),
        ((np.uint8([1]), [1], 2, -1), ss.ConfigError, "from 0 to 255"),
        (([1], [1], 2, 0.5), ss.ConfigError, "pad_value is 0.5"),
        (([1.0], [1], 2), ss.ConfigError, "values must be integers.*float64"),
        (([1], [1.0], 2), ss.ConfigError, "lengths must be integers"),
        (([[1, 2]], [2], 2), ss.ConfigError, "values must be flat"),
        (([[1, 2], [3]], [2, 1], 2), ss.ConfigError, "values must be"),
        (([1, 2, 3], [0, 2, 3], 2), ss.DataError, "sum to 5, but there are 3 values"),
        (([1, 2], [3, -1], 2), ss.DataError, "negative"),
        (([1], [2**62] * 4 + [1], 2), ss.DataError, "but there are 1 values"),
    ],
)
@pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged")
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        ss.sequence_enumerate(*arguments)


def test_bad_columns():
    with pytest.raises(ss.ConfigError, match=r"array of integers, but is list<item: double>"):
        enumerate_lists(pa.array([[1.5]]), 2)
    with pytest.raises(ss.ConfigError, match="pad_value is 200, but int8"):
        EnumerateKernel((A,), 2, 200).schema(batch_of(pa.int8(), a_ids=[[1]]).schema)
    with pytest.raises(ss.DataError, match="more than an Arrow array can"):
        enumerate_lists(pa.array([[1] * 3000]), 2**20)
    with pytest.raises(RowError, match="'a_ids' has a null at index 1") as raised:
        run(EnumerateKernel((A,), 2, 0), batch_of(a_ids=[[1, 2], [], [3, None]]))
    assert raised.value.example["order"] == [2, ""]


def test_windows_of_a_packed_row_end_with_their_example():
    batch = batch_of(a_ids=[[1, 2, 3], [4]], a_segment_lengths=[[2, 0, 1], [1]])
    rows, _ = run(EnumerateKernel((SequenceColumn("a_ids", packed_length=9),), 2, 0), batch)
    assert values(rows, "a_windows") == [[[1, 2], [2, 0], [3, 0]], [[4, 0]]]


def test_wide_windows_come_in_bounded_batches():
    batches, _ = run_batches(EnumerateKernel((A,), 100, 0), batch_of(a_ids=[[1] * 100] * 500))
    assert len(batches) > 1
    assert max(batch["a_windows"].nbytes for batch in batches) <= BATCH_BYTES
