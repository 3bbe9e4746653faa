import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparkseq as ss
from sparkseq.arrays.rows import RowError
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import ORIGIN
from sparkseq.kernels.sequences.tensors import Tensor, TensorsKernel
from tests.kernels.sequences.running import A, batch_of, batch_sizes, run, typed_sequences, values
from tests.support import sequence_oracles as oracles


def built(tensor, **columns):
    rows, _ = run(TensorsKernel({"x": tensor}), batch_of(**columns))
    return [(row["x"]["values"], row["x"]["shape"]) for row in rows]


@given(typed_sequences(), st.sampled_from(["right", "left"]), batch_sizes)
def test_ids_and_masks_agree_with_the_oracle(typed, side, batch_size):
    kind, sequences = typed[0], [tokens or [] for tokens in typed[1]]
    padded = [oracles.padded(tokens, 12, side, 0) for tokens in sequences]
    lengths = pa.array(map(len, sequences), pa.int32())
    inputs = {
        "ids": Tensor("a_ids", "int64", (1, -1)),
        "ones": Tensor("a_ids", "bool", mask_of=A),
        "mask": Tensor("b_ids", shape=(-1, 4), mask_of=SequenceColumn("b_ids", padded=side)),
    }
    batch = batch_of(kind, a_ids=sequences, b_ids=padded, b_length=lengths)
    rows, _ = run(TensorsKernel(inputs), batch, batch_size)
    assert values(rows, "a_ids") == sequences
    for row, tokens in zip(rows, sequences, strict=True):
        assert row["ids"] == {"values": tokens, "shape": [1, len(tokens)]}
        assert row["ones"] == {"values": [True] * len(tokens), "shape": [len(tokens)]}
        assert row["mask"] == {"values": oracles.padded([1] * len(tokens), 12, side, 0), "shape": [3, 4]}


def test_a_value_has_its_own_shape_by_default():
    assert built(Tensor("a"), a=["é", ""]) == [(["é"], [1]), ([""], [1])]
    assert built(Tensor("a", shape=()), a=[0.5]) == [([0.5], [])]
    assert built(Tensor("a"), a=[[[1, 2], [3, 4], [5, 6]], [], [[7]], [[], []]]) == [
        ([1, 2, 3, 4, 5, 6], [3, 2]),
        ([], [0, 0]),
        ([7], [1, 1]),
        ([], [2, 0]),
    ]


def test_fractions_may_round_to_float32():
    [(found, _)] = built(Tensor("a", "float32"), a=[[0.1, math.inf, math.nan]])
    np.testing.assert_array_equal(found, np.float32([0.1, math.inf, math.nan]))
    assert built(Tensor("a", "int8"), a=[[True, False]]) == [([1, 0], [2])]


@pytest.mark.parametrize(
    ("tensor", "good", "bad", "message"),
    [
        (Tensor("a"), [1], None, "has a null"),
        (Tensor("a"), "x", None, "has a null"),
        (Tensor("a"), [[1]], [[1], [None]], "has a null"),
        (Tensor("a"), [[1]], [[1], [2, 3]], "different lengths"),
        (Tensor("a", shape=(2,)), [1, 2], [1], r"1 values, which do not fit the shape \[2\]"),
        (Tensor("a", shape=(-1, 2)), [], [1, 2, 3], "3 values"),
        (Tensor("a", "int8"), [127], [0, 128], "holds 128, which int8 cannot hold"),
        (Tensor("a", "float32"), [2**24], [2**24 + 1], "holds 16777217"),
        (Tensor("a", "float32"), [1e38], [1e39], "float32 cannot hold"),
        (Tensor("a", "int64"), [2.0], [2.5], "holds 2.5"),
        (Tensor("a", "int64"), [2.0], [math.nan], "holds nan"),
        (Tensor("a", "bool"), [0, 1], [2], "holds 2"),
    ],
)
def test_a_value_that_is_no_such_tensor_names_its_row(tensor, good, bad, message):
    with pytest.raises(RowError, match=message) as raised:
        built(tensor, a=[good, bad, good])
    assert raised.value.example["origins"] == {ORIGIN: 101}


@pytest.mark.parametrize(
    ("tensor", "value", "message"),
    [
        (Tensor("a", "int64"), "7", "string values, which do not become int64"),
        (Tensor("a", "string"), [7], "do not become string"),
        (Tensor("a"), {"b": 1}, "a tensor holds bool, int8"),
        (Tensor("a", mask_of=SequenceColumn("a")), [[1]], "needs a flat array"),
    ],
)
def test_a_column_of_the_wrong_type_is_refused_before_the_run(tensor, value, message):
    with pytest.raises(ss.ConfigError, match=message):
        TensorsKernel({"x": tensor}).schema(batch_of(a=[value]).schema)


@pytest.mark.parametrize(
    ("tensors", "expected"),
    [
        ([], np.float32([])),
        (None, np.float32([])),
        ([1, 2.5], np.float32([1, 2.5])),
        ((1, 2), np.float32([1, 2])),
        ([2**30], np.float32([2**30])),
        (([1, 2, 3, 4], [2, 2]), np.float32([[1, 2], [3, 4]])),
        ([((1, 2, 3, 4), (-1, 1))], np.float32([[1], [2], [3], [4]])),
        (([1, 2], np.array([2, 1])), np.float32([[1], [2]])),
        (([7], []), np.float32(7)),
        (([], [0, 3]), np.empty((0, 3), np.float32)),
        ((np.int64([2**60, 1]), [1, 2]), np.int64([[2**60, 1]])),
        (np.int8([[1], [2]]), np.int8([[1], [2]])),
        (["a", "b\0"], np.array(["a", "b\0"], object)),
        ((["a", "b"], [2, 1]), np.array([["a"], ["b"]], object)),
    ],
)
def test_named_input_with_at_most_one_tensor(tensors, expected):
    named = ss.NamedInput("x", tensors)
    found = named.activity()
    assert named.name == "x"
    assert (found.dtype, found.shape, found.tolist()) == (expected.dtype, expected.shape, expected.tolist())


def test_named_input_with_several_tensors_keeps_their_order():
    source = np.int64([5, 6])
    named = ss.NamedInput("x", [([1, 2], [2, 1]), source])
    source[0] = 0
    for found in (named.activity(), ss.NamedInput("y", named.activity()).activity()):
        assert isinstance(found, tuple)
        assert [tensor.tolist() for tensor in found] == [[[1], [2]], [5, 6]]
    assert [t.shape for t in ss.NamedInput("x", (([1], [1]), ([1, 2], [1, 2]))).activity()] == [(1,), (1, 2)]
    assert repr(named) == "NamedInput('x', float32[2, 1], int64[2])"


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (([1, 2, 3], [2, 2]), r"input 'x': 3 values do not fit the shape \[2, 2\]"),
        ([([1], [1]), ([1, 2, 3], [-1, 2])], "3 values do not fit"),
        (([1, 2], [-1, -1]), "not a shape"),
        (([1, 2], [-2, -1]), "not a shape"),
        (([], [0, -1]), "not a shape"),
        (([1, 2], [2.0]), "whole numbers"),
        ([[1, 2], [2, 1]], "a list inside a list"),
        ([1, "a"], "not a tensor"),
        ([1, None], "not a tensor"),
        ("text", "not a tensor"),
        ([2**24 + 1], "float32, which cannot hold 16777217"),
        ([1e39], "float32, which cannot hold"),
        ([10**400], "too large"),
    ],
)
def test_named_input_refuses(tensors, message):
    with pytest.raises(ss.ConfigError, match=message):
        ss.NamedInput("x", tensors)


def test_named_input_needs_a_name():
    with pytest.raises(ss.ConfigError, match="name must be text"):
        ss.NamedInput("", [1])
