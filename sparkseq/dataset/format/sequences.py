"""The sequence columns of a dataset, and their true contents without stored padding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.lists import lengths_of, ranges
from sparkseq.columns import segments_column, stem
from sparkseq.errors import DataError


@dataclass(frozen=True)
class SequenceColumn:
    """A column of integer lists, as its entry in the manifest describes it."""

    name: str
    entry: dict[str, Any]

    @property
    def stem(self) -> str:
        return stem(self.name)

    @property
    def packed(self) -> bool:
        return "packed_length" in self.entry

    @property
    def segments_column(self) -> str:
        return segments_column(self.name)

    @property
    def length_column(self) -> str:
        return f"{self.stem}_length"

    @property
    def windows_column(self) -> str:
        return f"{self.stem}_windows"

    @property
    def companions(self) -> list[str]:
        """The stored columns without which this one cannot be understood."""
        return [self.segments_column] * self.packed + [self.length_column] * ("padded" in self.entry)

    def lengths(self, batch: pa.RecordBatch) -> np.ndarray:
        """The number of real tokens in each row."""
        if "padded" in self.entry:
            return batch[self.length_column].fill_null(0).to_numpy().astype(np.int64)
        return lengths_of(batch[self.name])

    def real(self, batch: pa.RecordBatch) -> np.ndarray:
        """The indices of the real tokens among the flat values of a padded column."""
        stored, true = lengths_of(batch[self.name]), self.lengths(batch)
        return ranges(np.cumsum(stored) - (true if self.entry["padded"] == "left" else stored), true)

    def tokens(self, batch: pa.RecordBatch) -> pa.Array:
        """All real tokens, end to end."""
        values = list_items(batch[self.name])
        return values.take(self.real(batch)) if "padded" in self.entry else values

    def example_lengths(self, batch: pa.RecordBatch) -> np.ndarray:
        """The length of each example: one for each row, or for each segment of packed rows."""
        if self.packed:
            return list_items(batch[self.segments_column]).to_numpy().astype(np.int64)
        return self.lengths(batch)


def sequence_columns(columns: dict[str, dict[str, Any]]) -> list[SequenceColumn]:
    found = [SequenceColumn(name, entry) for name, entry in columns.items() if entry.get("sequence")]
    # Packing turns every other column into a list, which does not make it a sequence.
    return [column for column in found if column.packed] or found


def tokenized(columns: list[SequenceColumn]) -> list[SequenceColumn]:
    """Those that hold token ids. Without any, the other integer lists stand in for them."""
    return [column for column in columns if "vocab" in column.entry] or columns


def list_items(lists: pa.Array) -> pa.Array:
    if _has_plain_offsets(lists):
        offsets = lists.offsets.to_numpy()
        return lists.values.slice(offsets[0], offsets[-1] - offsets[0])
    return lists.flatten()


def _has_plain_offsets(lists: pa.Array) -> bool:
    """Reading them spares a call into pyarrow.compute, which costs more than padding a small batch."""
    return type(lists) is pa.ListArray and len(lists) > 0 and not lists.null_count


def whole_numbers(values: pa.Array, column: str) -> np.ndarray:
    if values.null_count:
        raise DataError(
            f"column {column!r} has a null inside a sequence, which an array of integers cannot hold. "
            "Remove the nulls in the pipeline, or read the data with rows()."
        )
    return values.to_numpy()
