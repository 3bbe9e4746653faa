"""A column of integer lists as flat numpy arrays, for the sequence kernels."""

from __future__ import annotations

import numbers
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, is_list, offsets_of
from sparkseq.arrays.rows import RowError
from sparkseq.errors import ConfigError, DataError

MOST_ITEMS = 2**31 - 1  # in one Arrow list array


class Sequences(NamedTuple):
    values: np.ndarray
    offsets: np.ndarray  # int64, from 0 to len(values)
    nulls: np.ndarray | None = None  # a null sequence has no values

    @classmethod
    def of(cls, batch: pa.RecordBatch, column: str) -> Sequences:
        return cls.of_array(batch[column], f"column {column!r}", batch)

    @classmethod
    def of_array(cls, lists: pa.Array, what: str, batch: pa.RecordBatch | None = None) -> Sequences:
        items, offsets = lists.flatten(), offsets_of(lengths_of(lists))
        if items.null_count:
            first = pc.index(items.is_null(), True).as_py()
            row = row_of(offsets, first)
            raise RowError(
                f"{what} has a null at index {first - offsets[row]:,} of a sequence, where an integer must "
                "be. Remove such items first, for example with the SQL function array_compact.",
                batch,
                row,
            )
        nulls = lists.is_null().to_numpy(zero_copy_only=False) if lists.null_count else None
        return cls(items.to_numpy(), offsets, nulls)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def starts_with(self, token: int | None) -> np.ndarray:
        return self._holds(token, self.offsets[:-1])

    def ends_with(self, token: int | None) -> np.ndarray:
        return self._holds(token, self.offsets[1:] - 1)

    def take(self, rows: np.ndarray) -> Sequences:
        """Whole rows, none of them null."""
        return Sequences(*Ragged(self.values, self.offsets).take(rows))

    def parts(self, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Sequences:
        """One sequence for each range of a row. Ranges may overlap."""
        values = self.values.take(ranges(self.offsets[rows] + starts, lengths))
        return Sequences(values, offsets_of(lengths), None if self.nulls is None else self.nulls[rows])

    def to_arrow(self) -> pa.ListArray:
        return list_array(pa.array(self.values), self.offsets, self.nulls)

    def _holds(self, token: int | None, places: np.ndarray) -> np.ndarray:
        if token is None or not len(self.values):
            return np.zeros(len(places), bool)
        return (self.values.take(places, mode="clip") == token) & (self.lengths > 0)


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


def item_type(kind: pa.DataType, what: str) -> pa.DataType:
    """The type of the integers in a list type."""
    if not is_list(kind) or not pa.types.is_integer(kind.value_type):
        raise ConfigError(f"{what} must be an array of integers, but is {kind}. Cast it first.")
    return kind.value_type


def column_item_type(schema: pa.Schema, column: str) -> pa.DataType:
    return item_type(schema.field(column).type, f"column {column!r}")


def check_fits(name: str, value: object, dtype: np.dtype | str) -> None:
    """Refuses an option that integers of this type cannot hold."""
    limits = np.iinfo(dtype)
    if not is_whole(value) or not limits.min <= int(value) <= limits.max:  # type: ignore[call-overload]
        raise ConfigError(
            f"{name} is {value!r}, but {limits.dtype} sequences hold whole numbers "
            f"from {limits.min:,} to {limits.max:,}. Choose one of those, or use a wider type."
        )


def is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def numpy_type(kind: pa.DataType) -> np.dtype:
    return pa.array([], kind).to_numpy(zero_copy_only=False).dtype
