"""Rows of unequal length as two flat arrays: values and offsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Ragged(NamedTuple):
    values: np.ndarray  # int32 ids, or uint32 code points
    offsets: np.ndarray  # int64, from 0 to len(values)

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
        return np.diff(self.offsets)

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


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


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
