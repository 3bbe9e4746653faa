"""Rows of unequal length as two flat arrays: values and offsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.rows import RowError
from sparkseq.errors import DataError

MOST_ITEMS = 2**31 - 1  # in one Arrow list array


class Ragged(NamedTuple):
    values: np.ndarray
    offsets: np.ndarray  # int64, from 0 to len(values)
    nulls: np.ndarray | None = None  # a null row has no values

    @classmethod
    def of(cls, batch: pa.RecordBatch, column: str) -> Ragged:
        return cls.from_arrow(batch[column], f"column {column!r}", batch)

    @classmethod
    def from_arrow(cls, lists: pa.Array, what: str, batch: pa.RecordBatch | None = None) -> Ragged:
        if type(lists) is pa.ListArray and len(lists) and not lists.null_count:
            # A call into pyarrow.compute costs more than padding one of the reader's small batches.
            stored = lists.offsets.to_numpy()
            start, stop = stored.item(0), stored.item(-1)
            items, offsets = (
                lists.values.slice(start, stop - start),
                np.subtract(stored, start, dtype=np.int64),
            )
        else:
            items, offsets = lists.flatten(), offsets_of(lengths_of(lists))
        if items.null_count:
            first = pc.index(items.is_null(), True).as_py()
            row = row_of(offsets, first)
            raise RowError(
                f"{what} has a null at index {first - offsets[row]:,} of a sequence, where an integer must "
                "be. With compute, fill such items in by transform(..., n -> coalesce(n, -1)), or -100 "
                "for labels. If no other list goes with this one, array_compact removes them.",
                batch,
                row,
            )
        nulls = lists.is_null().to_numpy(zero_copy_only=False) if lists.null_count else None
        return cls(items.to_numpy(), offsets, nulls)

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Ragged:
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, offsets[-1]), offsets)

    @classmethod
    def from_buffers(cls, rows: Sequence[np.ndarray]) -> Ragged:
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return cls(np.frombuffer(b"".join(rows), np.int32), offsets)  # type: ignore[arg-type]

    @classmethod
    def concat(cls, parts: Sequence[Ragged]) -> Ragged:
        if len(parts) < 2:
            return parts[0] if parts else cls.from_lists([])
        starts = offsets_of(np.array([len(part.values) for part in parts]))
        offsets = [part.offsets[:-1] + start for part, start in zip(parts, starts, strict=False)]
        return cls(np.concatenate([part.values for part in parts]), np.concatenate([*offsets, starts[-1:]]))

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def starts_with(self, token: int | None) -> np.ndarray:
        return self._holds(token, self.offsets[:-1])

    def ends_with(self, token: int | None) -> np.ndarray:
        return self._holds(token, self.offsets[1:] - 1)

    def to_arrow(self) -> pa.ListArray:
        return list_array(pa.array(self.values), self.offsets, self.nulls)

    def take(self, rows: np.ndarray) -> Ragged:
        # Arrow is fastest at this when it sees each row as one binary value.
        width = self.values.itemsize
        data, offsets = text_buffers(byte_slices(self.values, self.offsets * width).take(rows))
        offsets //= width
        return Ragged(data.view(self.values.dtype), offsets)

    def replace(self, rows: np.ndarray, others: Ragged) -> Ragged:
        """With `others` in place of these rows, which are in rising order."""
        if not len(rows):
            return self
        lengths = self.lengths
        lengths[rows] = others.lengths
        starts, stops = (
            [0, *self.offsets[rows + 1].tolist()],
            [*self.offsets[rows].tolist(), len(self.values)],
        )
        parts = [self.values] * (2 * len(rows) + 1)
        parts[::2] = [self.values[start:stop] for start, stop in zip(starts, stops, strict=True)]
        parts[1::2] = [others.values[start:stop] for start, stop in pairwise(others.offsets.tolist())]
        return Ragged(np.concatenate(parts), offsets_of(lengths))

    def framed(self, first: int | None, last: int | None, rows: np.ndarray) -> Ragged:
        """With an id before and an id after each row where `rows` is true."""
        added = (first is not None) + (last is not None)
        if not added:
            return self
        offsets = self.offsets + offsets_of(rows * added)
        values = np.empty(offsets[-1], np.int32)
        is_old = np.ones(len(values), bool)
        for value, places in ((first, offsets[:-1][rows]), (last, offsets[1:][rows] - 1)):
            if value is not None:
                values[places] = value
                is_old[places] = False
        values[is_old] = self.values
        return Ragged(values, offsets)

    def _holds(self, token: int | None, places: np.ndarray) -> np.ndarray:
        if token is None or not len(self.values):
            return np.zeros(len(places), bool)
        return (self.values.take(places, mode="clip") == token) & (self.lengths > 0)


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    """`batch.take`, which would move a list of integers item by item."""

    def taken(column: pa.Array) -> pa.Array:
        is_plain = type(column) is pa.ListArray and pa.types.is_integer(column.type.value_type)
        if not is_plain or column.null_count or column.values.null_count:
            return column.take(rows)
        return Ragged.from_arrow(column, "a column").take(rows).to_arrow().cast(column.type)

    return pa.RecordBatch.from_arrays(list(map(taken, batch.columns)), schema=batch.schema)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def lengths_of(lists: pa.Array) -> np.ndarray:
    """A null list counts as an empty one."""
    if isinstance(lists, pa.ListArray) and len(lists) and not lists.null_count:
        offsets = lists.offsets.to_numpy()  # several times quicker on the reader's small batches
        return np.subtract(offsets[1:], offsets[:-1], dtype=np.int64)
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def list_array(items: pa.Array, offsets: np.ndarray, nulls: np.ndarray | None = None) -> pa.ListArray:
    check_room(len(items))
    mask = None if nulls is None else np.append(nulls, False)
    return pa.ListArray.from_arrays(pa.array(offsets.astype(np.int32, copy=False), mask=mask), items)


def check_room(items: int) -> None:
    if items > MOST_ITEMS:
        raise DataError(
            f"the result would hold {items:,} values, more than an Arrow array can. "
            "Cut long sequences up first, with window."
        )


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers from each start up to start + length, end to end."""
    offsets = offsets_of(lengths)
    places = np.repeat(starts - offsets[:-1], lengths)
    places += np.arange(offsets[-1])
    return places


def enumerate_items(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows that have so many items each: every item's row, and its number within that row."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - offsets_of(counts)[rows]


def row_of(offsets: np.ndarray, item: int) -> int:
    return int(np.searchsorted(offsets, item, "right")) - 1


def text_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a large_string or large_binary array, and its offsets into them, from 0."""
    if not len(texts):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, texts.offset * 8)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def byte_slices(data: np.ndarray, offsets: np.ndarray) -> pa.Array:
    """A large_binary array over these bytes, without a copy."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def spans(offsets: np.ndarray, limit: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of rows that each hold at most `limit` items, or else one row."""
    start, rows = 0, len(offsets) - 1
    while start < rows:
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + limit, "right")) - 1)
        yield start, stop
        start = stop


def is_well_formed(array: pa.Array) -> bool:
    """False if a value is one that its type rules out, such as text that is not UTF-8."""
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
