"""Stored columns as numpy arrays, flat or padded."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, is_list, lengths_of
from sparkseq.arrays.sequence_column import MASK_NAME, SequenceColumn
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.errors import DataError

Padded = tuple[np.ndarray, int | np.ndarray]  # an array, and what it holds where there is no token


class Grid:
    """The places that a batch's tokens take in a padded array."""

    def __init__(self, lengths: np.ndarray, least_width: int = 1, left: bool = False) -> None:
        places = np.arange(lengths.max(initial=least_width))
        self.mask = (places[::-1] if left else places) < lengths[:, None]
        self.left = left

    @classmethod
    def of(cls, tokens: TokenRows, batch: pa.RecordBatch, may_be_left: bool = True) -> Grid:
        """As wide as the rows were packed or padded."""
        column = tokens.column
        width = lengths_of(batch[column.name]).max(initial=1) if column.padded else column.packed_length
        return cls(tokens.ids.lengths, width or 1, may_be_left and column.padded == "left")

    def fill(self, values: np.ndarray, pad: int, dtype: np.dtype | type | None = None) -> Padded:
        """From one item for each token, to [row, place, ...]."""
        grid = np.full(self.mask.shape + values.shape[1:], pad, dtype or values.dtype)
        grid[self.mask] = values
        return grid, pad

    def fill_positions(self, values: np.ndarray, dtype: np.dtype | type | None = None) -> Padded:
        """Attention kernels start a sequence at each 0, so a row's padding counts up as one more."""
        grid = (np.cumsum(~self.mask, axis=1) - 1).astype(dtype or values.dtype)
        grid[self.mask] = values
        return grid, np.arange(grid.shape[1])


def items_beside(tokens: TokenRows, rows: pa.RecordBatch, other: SequenceColumn) -> np.ndarray | None:
    """The integers of a user's column, end to end. None unless it has one for each token of each example."""
    batch, lists = rows, rows[other.name]
    if tokens.column.packed and is_list(lists.type) and is_list(lists.type.value_type):
        batch = pa.RecordBatch.from_arrays([lists := lists.flatten()], [other.name])
    if not is_list(lists.type):
        return None
    column, kind = tokens.column, lists.type.value_type
    if pa.types.is_integer(kind):
        stored = TokenRows.of(other, batch)
        items, lengths = stored.ids.values, stored.example_lengths
    elif MASK_NAME.search(other.name) and (pa.types.is_boolean(kind) or pa.types.is_floating(kind)):
        items, lengths = lists.flatten().to_numpy(zero_copy_only=False), lengths_of(lists)
        if not ((items == 0) | (items == 1)).all():  # weights, for which labels have no room
            return None
        items = items.astype(np.int8)
    else:
        return None
    if np.array_equal(lengths, tokens.example_lengths):
        return items
    # A list that was made after pad or pack covers the whole row.
    if (column.padded or column.packed) and np.array_equal(lengths, lengths_of(rows[column.name])):
        return items[column.real(rows)] if column.padded else items
    return None


def stored_pad(column: SequenceColumn, batch: pa.RecordBatch) -> int | None:
    """The value that the `pad` op used, if these rows show it."""
    short = np.flatnonzero(column.lengths(batch) < lengths_of(batch[column.name]))
    if not len(short):
        return None
    return batch[column.name][int(short[0])].values[0 if column.padded == "left" else -1].as_py()


def each_window(stored: pa.Array) -> pa.Array:
    """One list for each token, whether the rows were packed before or after they got windows."""
    while is_list(stored.type.value_type):
        stored = stored.flatten()
    return stored


def flat_windows(tokens: TokenRows, batch: pa.RecordBatch, size: int) -> np.ndarray:
    """[token, size]"""
    column, count, name = tokens.column, len(tokens.ids.values), tokens.column.windows_column
    windows = each_window(batch[name])
    if len(windows) != count and column.padded:
        real = column.real(batch)
        windows = windows.take(real) if len(windows) == len(batch[column.name].flatten()) else windows
    values = Ragged.from_arrow(windows, f"column {name!r}").values
    if len(values) != count * size:
        raise DataError(
            f"{name} does not hold one window of {size} for each token of {column.name}. "
            "Make sequence_enumerate the last step that changes the sequence, or leave it out of columns=."
        )
    return values.reshape(count, size)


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
