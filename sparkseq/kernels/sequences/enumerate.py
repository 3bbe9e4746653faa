"""One window for each token: the token and those that follow it in its own sequence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from sparkseq.arrays.integers import check_fits, column_item_type, is_whole, item_type, numpy_type
from sparkseq.arrays.ragged import Ragged, check_room, list_array
from sparkseq.arrays.rows import with_columns, with_field
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.sizes import bounded_slices
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.errors import ConfigError, DataError
from sparkseq.kernels.base import Kernel, Tally

MOST_WIN_SIZE = 1 << 20


def sequence_enumerate(values: Any, lengths: Any, win_size: int, pad_value: int = 0) -> np.ndarray:
    """The windows of flat integer `values`, which `lengths` cuts into sequences.

    Row i of the result, whose shape is `[len(values), win_size]`, holds value i and the next
    `win_size - 1` values of its sequence, then `pad_value`. The values keep their type.

    >>> sequence_enumerate([1, 2, 3, 4, 5], [3, 2], 2).tolist()
    [[1, 2], [2, 3], [3, 0], [4, 5], [5, 0]]
    """
    values, lengths = _flat_integers("values", values), _flat_integers("lengths", lengths)
    check_window(win_size, pad_value, values.dtype)
    if len(lengths) and lengths.min() < 0:
        raise DataError(f"lengths cannot be negative, but one is {lengths.min()}.")
    total = int(lengths.sum(dtype=np.float64))  # an integer sum could wrap round to the right number
    if total != len(values):
        raise DataError(
            f"the lengths sum to {total:,}, but there are {len(values):,} values. "
            "Give the length of each sequence, not its offset."
        )
    return _windows(values, lengths.astype(np.int64), int(win_size), int(pad_value))


def enumerate_lists(array: pa.Array | pa.ChunkedArray, win_size: int, pad_value: int = 0) -> pa.ListArray:
    """For each list of integers, the list of its windows. A null stays a null."""
    check_window(win_size, pad_value, numpy_type(item_type(array.type, "the column")))
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    sequences = Ragged.from_arrow(array, "the column")
    return _window_lists(sequences, sequences.lengths, int(win_size), int(pad_value))


@dataclass(frozen=True)
class EnumerateKernel(Kernel):
    inflates: ClassVar[bool] = True

    columns: tuple[SequenceColumn, ...]
    win_size: int
    pad_value: int

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        for column in self.columns:
            kind = column_item_type(incoming, column.name)
            check_window(self.win_size, self.pad_value, numpy_type(kind))
            incoming = with_field(incoming, column.windows_column, pa.list_(pa.list_(kind)))
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            schema = self.schema(batch.schema)
            growth = sum(
                column.lengths(batch)
                * (4 + self.win_size * batch[column.name].type.value_type.bit_width // 8)
                for column in self.columns
            )
            for part in bounded_slices(batch, growth):
                windows = {}
                for column in self.columns:
                    tokens = TokenRows.of(column, part)
                    windows[column.windows_column] = _window_lists(
                        tokens.ids, tokens.example_lengths, self.win_size, self.pad_value
                    )
                yield with_columns(part, schema, windows)


def _window_lists(sequences: Ragged, lengths: np.ndarray, win_size: int, pad_value: int) -> pa.ListArray:
    check_room(len(sequences.values) * win_size)
    flat = _windows(sequences.values, lengths, win_size, pad_value).reshape(-1)
    windows = list_array(pa.array(flat), np.arange(0, len(flat) + 1, win_size, dtype=np.int32))
    return list_array(windows, sequences.offsets, sequences.nulls)


def _windows(values: np.ndarray, lengths: np.ndarray, win_size: int, pad_value: int) -> np.ndarray:
    windows = np.empty((len(values), win_size), values.dtype)
    inside = max(len(values) - win_size + 1, 0)
    _slide(values, windows[:inside])
    _slide(np.concatenate([values[inside:], np.zeros(win_size, values.dtype)]), windows[inside:])

    # Only the last windows of a sequence reach into the next one.
    ends = np.cumsum(lengths)
    for real in range(1, min(win_size - 1, int(lengths.max(initial=0))) + 1):
        long_enough = lengths >= real
        ends, lengths = ends[long_enough], lengths[long_enough]
        windows[ends - real, real:] = pad_value
    return windows


def _slide(values: np.ndarray, windows: np.ndarray) -> None:
    """Copies each window as one opaque item, which is much faster than value by value."""
    if len(windows):
        window = np.dtype((np.void, windows.shape[1] * values.itemsize))
        windows.view(window)[:, 0] = np.ndarray(len(windows), window, values, strides=(values.itemsize,))


def check_window(win_size: object, pad_value: object, dtype: np.dtype | str) -> None:
    if not is_whole(win_size) or win_size < 1:  # type: ignore[operator]
        raise ConfigError(f"win_size must be a whole number of at least 1, but is {win_size!r}.")
    if win_size > MOST_WIN_SIZE:  # type: ignore[operator]
        raise ConfigError(
            f"win_size must be at most {MOST_WIN_SIZE:,}, but is {win_size:,}. Every token gets a window of "
            "that size. To cut a sequence into long pieces, use the window op."
        )
    check_fits("pad_value", pad_value, dtype)


def _flat_integers(name: str, given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:  # rows of different lengths
        array = np.empty((0, 0))
    if array.ndim != 1:
        raise ConfigError(f"{name} must be flat: one list or one-dimensional array of integers.")
    if not len(array) and not isinstance(given, np.ndarray) and array.dtype.kind == "f":
        return array.astype(np.int64)
    if array.dtype.kind not in "iu":
        raise ConfigError(
            f"{name} must be integers of at most 64 bits, but are {array.dtype}. Cast them first."
        )
    return np.ascontiguousarray(array)
