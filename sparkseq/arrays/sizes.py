"""Cutting batches by size, at places that depend on the values alone and not on Arrow's buffers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import lengths_of, offsets_of, spans
from sparkseq.columns import FIELDS, is_hidden

BATCH_BYTES = 8 << 20  # what a batch should hold at most, unless one row alone is larger
HIDDEN_BYTES = 32
KERNEL_INPUT_BYTES = 4 << 20


def row_bytes(batch: pa.RecordBatch, without: Collection[str] = ()) -> np.ndarray:
    """About how much memory each row takes, leaving out some columns."""
    sizes = np.full(batch.num_rows, HIDDEN_BYTES, np.int64)
    for name in batch.schema.names:
        if (name == FIELDS or not is_hidden(name)) and name not in without:
            sizes += value_bytes(batch[name])
    return sizes


def value_bytes(array: pa.Array) -> np.ndarray:
    kind = array.type
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        return pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64) + 4
    if pa.types.is_struct(kind):
        return sum(map(value_bytes, array.flatten()), np.zeros(len(array), np.int64))
    if pa.types.is_map(kind):
        array = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    elif not pa.types.is_list(kind):
        return np.full(len(array), _width(kind), np.int64)
    lengths = lengths_of(array)
    if pa.types.is_primitive(array.type.value_type):
        return lengths * _width(array.type.value_type) + 4
    return np.diff(offsets_of(value_bytes(array.flatten()))[offsets_of(lengths)]) + 4


def bounded(sizes: np.ndarray) -> Iterator[slice]:
    """Runs of rows that each fill at most one batch, or else are one row."""
    return (slice(*span) for span in spans(offsets_of(sizes), BATCH_BYTES))


def bounded_slices(batch: pa.RecordBatch, growth: np.ndarray | int) -> Iterator[pa.RecordBatch]:
    """The batch in parts that stay small when each row grows by so many bytes."""
    return (batch[rows] for rows in bounded(row_bytes(batch) + growth))


def even_batches(
    batches: Iterable[pa.RecordBatch], size: int = KERNEL_INPUT_BYTES
) -> Iterator[pa.RecordBatch]:
    """Each batch ends with the row that brings it to `size` bytes."""
    pending: list[pa.RecordBatch] = []
    room = size
    for batch in batches:
        filled, start = np.cumsum(row_bytes(batch)), 0
        while (stop := int(np.searchsorted(filled, room)) + 1) <= len(filled):
            whole, pending = joined([*pending, batch.slice(start, stop - start)]), []
            yield whole
            start, room = stop, int(filled[stop - 1]) + size
        if start < len(filled):
            pending.append(batch.slice(start))
        room -= int(filled[-1]) if len(filled) else 0
    if pending:
        yield joined(pending)


def joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return (
        batches[0] if len(batches) == 1 else pa.Table.from_batches(batches).combine_chunks().to_batches()[0]
    )


def _width(kind: pa.DataType) -> int:
    return max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) else 16
