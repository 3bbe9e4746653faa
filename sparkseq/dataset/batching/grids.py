"""Stored columns as numpy arrays, flat or padded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkseq.arrays.lists import lengths_of, ranges
from sparkseq.arrays.ragged import is_list
from sparkseq.dataset.format.sequences import SequenceColumn, whole_numbers
from sparkseq.errors import DataError


@dataclass
class TokenGrid:
    """The real tokens of a batch end to end, and the grid that they are laid out in."""

    values: np.ndarray
    lengths: np.ndarray  # of rows
    segment_lengths: np.ndarray  # of examples
    segment_counts: np.ndarray | None  # examples in each row, if packed
    least_width: int = 1
    left: bool = False

    @classmethod
    def of(cls, column: SequenceColumn, batch: pa.RecordBatch) -> TokenGrid:
        values, lengths = whole_numbers(column.tokens(batch), column.name), column.lengths(batch)
        width = column.entry.get("packed_length", 1)
        if "padded" in column.entry:
            width = int(lengths_of(batch[column.name]).max(initial=1))
        left = column.entry.get("padded") == "left"
        if not column.packed:
            return cls(values, lengths, lengths, None, width, left)
        counts = lengths_of(batch[column.segments_column])
        return cls(values, lengths, column.example_lengths(batch), counts, width, left)

    @cached_property
    def mask(self) -> np.ndarray:
        places = np.arange(self.lengths.max(initial=self.least_width))
        return (places[::-1] if self.left else places) < self.lengths[:, None]

    @cached_property
    def positions(self) -> np.ndarray:
        """Of each token within its example."""
        return ranges(np.zeros_like(self.segment_lengths), self.segment_lengths)

    @property
    def segment_ids(self) -> np.ndarray:
        """Of each token's example within its row, from 1."""
        counts = np.ones_like(self.lengths) if self.segment_counts is None else self.segment_counts
        return np.repeat(ranges(np.ones_like(counts), counts), self.segment_lengths)

    def grid(self, values: np.ndarray, pad: int, dtype: np.dtype | type | None = None) -> np.ndarray:
        """One item for each token, as [row, place, ...]."""
        grid = np.full(self.mask.shape + values.shape[1:], pad, dtype or values.dtype)
        grid[self.mask] = values
        return grid


def stored_pad(column: SequenceColumn, batch: pa.RecordBatch) -> int | None:
    """The value that the `pad` op used, if these rows show it."""
    short = np.flatnonzero(column.lengths(batch) < lengths_of(batch[column.name]))
    if not len(short):
        return None
    return batch[column.name][int(short[0])].values[0 if column.entry["padded"] == "left" else -1].as_py()


def each_window(stored: pa.Array) -> pa.Array:
    """One list for each token, whether the rows were packed before or after they got windows."""
    while is_list(stored.type.value_type):
        stored = stored.flatten()
    return stored


def flat_windows(column: SequenceColumn, batch: pa.RecordBatch, tokens: TokenGrid, size: int) -> np.ndarray:
    """[token, size]"""
    name = column.windows_column
    windows = each_window(batch[name])
    if len(windows) != len(tokens.values) and "padded" in column.entry:
        real = column.real(batch)
        windows = windows.take(real) if len(windows) == len(batch[column.name].flatten()) else windows
    values = whole_numbers(windows.flatten(), name)
    if len(values) != len(tokens.values) * size:
        raise DataError(
            f"{name} does not hold one window of {size} for each token of {column.name}. "
            "Make sequence_enumerate the last step that changes the sequence, or leave it out of columns=."
        )
    return values.reshape(len(tokens.values), size)


def is_tensor(kind: pa.DataType) -> bool:
    fields = {field.name: field.type for field in kind} if pa.types.is_struct(kind) else {}
    return fields.keys() == {"values", "shape"} and all(map(is_list, fields.values()))


def other_column(array: pa.Array) -> np.ndarray:
    """Numbers as themselves; anything else, and numbers among nulls, as an array of objects."""
    kind = array.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if is_number and not array.null_count:
        return array.to_numpy(zero_copy_only=False, writable=True)
    items = [_tensor(item) for item in array] if is_tensor(kind) else array.to_pylist()
    return np.fromiter(items, object, len(items))


def _tensor(item: pa.StructScalar) -> np.ndarray | None:
    if not item.is_valid or not item["values"].is_valid:
        return None
    return other_column(item["values"].values).reshape(item["shape"].as_py())
