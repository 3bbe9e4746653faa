import pickle
import uuid

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparkseq as ss
from sparkseq.columns import BRANCH, POSITION
from sparkseq.kernels.base import Tally
from sparkseq.kernels.map import MapKernel

CALLS = []


def returning(numbers, result):
    return result


def recording(numbers):
    CALLS.append(numbers)
    return numbers


def dividing(numbers):
    return [1 / (number - 5) for number in numbers]


def one_at_a_time(numbers):
    (number,) = numbers
    return [number]


class Counting:
    def __init__(self, start=0):
        CALLS.append(1 / start)

    def __call__(self, numbers):
        return numbers


def kernel_of(function, kind="double", batch_size=4, block=8, **args):
    return MapKernel(pickle.dumps((function, args)), uuid.uuid4().hex, ("n",), "out", kind, batch_size, block)


def run(kernel, positions=(0, 1), batch_rows=None):
    rows = pa.table({POSITION: positions, BRANCH: [""] * len(positions), "n": positions})
    return [
        v
        for batch in kernel.run(iter(rows.to_batches(batch_rows)), Tally())
        for v in batch["out"].to_pylist()
    ]


@given(st.lists(st.integers(0, 40), min_size=1).map(sorted), st.integers(1, 9), st.integers(1, 5))
def test_the_calls_do_not_depend_on_the_edges_of_batches(positions, batch_rows, size):
    CALLS.clear()
    assert run(kernel_of(recording, batch_size=size), positions, batch_rows) == positions
    blocks = [[each for each in positions if each // 8 == block] for block in range(6)]
    assert [block[at : at + size] for block in blocks for at in range(0, len(block), size)] == CALLS


@pytest.mark.parametrize(
    ("kind", "result", "expected"),
    [
        ("double", np.array([0.5, 1], np.float32), [0.5, 1]),
        ("double", (np.float16(0.5), None), [0.5, None]),
        ("double", [1, 0.5], [1, 0.5]),
        ("bigint", pa.array([1, 2]), [1, 2]),
        ("string", [None, None], [None, None]),
        ("boolean", np.array([True, False]), [True, False]),
        ("array<float>", np.eye(2), [[1, 0], [0, 1]]),
        ("array<string>", [[], None], [[], None]),
    ],
)
def test_results_in_many_forms(kind, result, expected):
    assert run(kernel_of(returning, kind, result=result)) == expected


@pytest.mark.parametrize(
    ("kind", "result", "message"),
    [
        ("double", 0.5, "must return a list"),
        ("string", "a", "must return a list"),
        ("double", [], "returned 0 values for 1 row"),
        ("double", ["1.5"], "'1.5', which is no double"),
        ("double", np.ones((1, 1)), r"\[1.0\], which is no double"),
        ("bigint", [1.5], "no bigint"),
        ("int", [2**40], "no int"),
        ("bigint", [2**70], "no bigint"),
        ("boolean", [0.3], "no boolean"),
        ("string", [3], "no string"),
        ("string", ["\ud800"], "no string"),
        ("array<string>", ["ab"], "no array<string>"),
    ],
)
def test_a_result_of_another_kind_is_refused(kind, result, message):
    with pytest.raises(ss.DataError, match=message):
        run(kernel_of(returning, kind, result=result), [0])


def test_an_exception_is_traced_to_its_row_or_else_to_its_batch():
    with pytest.raises(ss.DataError, match=r"ZeroDivisionError at .*test_map.py:\d+: division") as caught:
        run(kernel_of(dividing), range(8))
    assert caught.value.example["values"] == {"n": 5}
    with pytest.raises(ss.DataError, match=r"on the 2 rows from here on.*ValueError.*lower 'batch_size'"):
        run(kernel_of(one_at_a_time))


def test_a_class_is_built_once_for_all_tasks_of_a_run():
    CALLS.clear()
    kernel = kernel_of(Counting, start=2)
    for task in (kernel, pickle.loads(pickle.dumps(kernel)), kernel_of(Counting, start=2)):
        run(task, range(20))
    assert CALLS == [0.5, 0.5]
    with pytest.raises(
        ss.SparkseqError, match="loading the function on an executor raised ZeroDivisionError"
    ):
        run(kernel_of(Counting))
