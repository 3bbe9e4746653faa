"""Runs kernels on small batches, and checks what must hold for all of them."""

import pickle

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import BRANCH, ORIGIN, POSITION
from sparkseq.kernels.base import Tally

A, B = SequenceColumn("a_ids"), SequenceColumn("b_ids")
INTEGER_TYPES = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]

integer_types = st.sampled_from(INTEGER_TYPES)
batch_sizes = st.integers(1, 8)


def integers_of(kind):
    top = 2 ** (kind.bit_width - 1)
    return st.sampled_from([-top, top - 1]) | st.integers(-3, 9)


def sequences_of(kind, longest=12, **sizes):
    return st.lists(st.none() | st.lists(integers_of(kind), max_size=longest), **sizes)


@st.composite
def typed_sequences(draw):
    kind = draw(integer_types)
    return kind, draw(sequences_of(kind, max_size=12))


def awkward_lists(rows, kind=None):
    """A slice of a longer array, whose null rows cover values of their own, as Arrow allows."""
    stored = [[7, 7], *([7] if row is None else row for row in rows), [7]]
    full = pa.array(stored, pa.list_(kind or pa.int32()))
    valid = np.packbits([True, *(row is not None for row in rows), True], bitorder="little")
    buffers = [pa.py_buffer(valid), full.buffers()[1]]
    return pa.Array.from_buffers(full.type, len(full), buffers, children=[full.values])[1:-1]


def batch_of(kind=None, **columns):
    """Columns named `..._ids` hold integers of `kind`. Row i is at position i, and has the origin 100 + i."""
    arrays = {
        name: awkward_lists(values, kind) if name.endswith("_ids") else values
        for name, values in columns.items()
    }
    count = len(next(iter(arrays.values())))
    if isinstance(arrays.get("split"), str):
        arrays["split"] = pa.array([arrays["split"]] * count, pa.string())
    hidden = {
        POSITION: pa.array(range(count), pa.int64()),
        BRANCH: pa.array([""] * count, pa.string()),
        ORIGIN: pa.array(range(100, 100 + count), pa.int64()),
    }
    return pa.RecordBatch.from_pydict({**hidden, **arrays})


def run_batches(kernel, batch, batch_size=None):
    tally, step = Tally(), batch_size or max(len(batch), 1)
    given = (batch[start : start + step] for start in range(0, max(len(batch), 1), step))
    batches = list(pickle.loads(pickle.dumps(kernel)).run(given, tally))
    for result in batches:
        assert result.schema == kernel.schema(batch.schema)
        result.validate(full=True)
        assert [array.type for array in result.columns] == result.schema.types
    assert len(batch) - tally.dropped.total() + tally.added - tally.merged == sum(map(len, batches))
    return batches, tally


def run(kernel, batch, batch_size=None):
    """The rows as dicts, and the tally. The ledger balances, and identities rise as they did before."""
    batches, tally = run_batches(kernel, batch, batch_size)
    rows = [row for result in batches for row in result.to_pylist()]
    identities = [(row[POSITION], row[BRANCH]) for row in rows]
    assert identities == sorted(set(identities))
    return rows, tally


def values(rows, column):
    return [row[column] for row in rows]
