"""The one place where a sequence column is cut, joined and padded, together with its companions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, lengths_of, list_array, offsets_of, ranges, row_of
from sparkseq.arrays.rows import RowError
from sparkseq.arrays.sequence_column import NULL_AT_NO_WORD, SequenceColumn
from sparkseq.errors import ConfigError, DataError


@dataclass(frozen=True)
class TokenRows:
    """The real tokens of one column in a batch, without stored padding."""

    column: SequenceColumn
    ids: Ragged
    segments: Ragged | None = None  # of packed rows: the length of each example
    per_token: Mapping[str, pa.Array] = field(default_factory=dict)  # flat, in step with `ids.values`

    @classmethod
    def of(cls, column: SequenceColumn, batch: pa.RecordBatch) -> TokenRows:
        segments = Ragged.of(batch, column.segments_column) if column.packed else None
        ids = Ragged.of(batch, column.name)
        per_token = {name: _items(batch, name, column.name, ids.lengths) for name in column.per_token}
        rows = cls(column, ids, segments, per_token)
        rows = rows.gather(column.real(batch), column.lengths(batch)) if column.padded else rows
        if segments is not None and segments.values.sum() != len(rows.ids.values):
            raise DataError(
                f"{column.segments_column!r} does not add up to the tokens of {column.name!r}. A step after "
                "pack has changed one of them: move it before pack."
            )
        return rows

    @property
    def example_lengths(self) -> np.ndarray:
        return self.ids.lengths if self.segments is None else self.segments.values.astype(np.int64)

    @property
    def loss(self) -> np.ndarray | None:
        """Whether each token is trained on. None if the column has no mask."""
        if not self.column.loss:
            return None
        return self.per_token[self.column.loss_column].to_numpy(zero_copy_only=False) == 1

    def without_loss(self) -> np.ndarray:
        """Which rows teach nothing. An example's first token does not count, as nothing predicts it."""
        if (loss := self.loss) is None:
            return np.zeros(len(self.ids.lengths), bool)
        lengths = self.example_lengths
        loss[offsets_of(lengths)[:-1][lengths > 0]] = False
        return np.diff(offsets_of(loss)[self.ids.offsets]) == 0

    @cached_property
    def positions(self) -> np.ndarray:
        """Of each token within its example."""
        lengths = self.example_lengths
        return ranges(np.zeros_like(lengths), lengths)

    @property
    def segment_ids(self) -> np.ndarray:
        """Of each token's example within its row, from 1."""
        counts = np.ones_like(self.ids.lengths) if self.segments is None else self.segments.lengths
        return np.repeat(ranges(np.ones_like(counts), counts), self.example_lengths)

    def gather(self, places: np.ndarray, lengths: np.ndarray, rows: Any = ...) -> TokenRows:
        """Rows of these lengths, from the tokens at these places. `rows` says which row each comes from."""
        nulls = None if self.ids.nulls is None else self.ids.nulls[rows]
        ids = Ragged(self.ids.values.take(places), offsets_of(lengths), nulls)
        return TokenRows(self.column, ids, self.segments, self._beside(places))

    def parts(self, rows: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> TokenRows:
        """One row for each range of a row. Ranges may overlap."""
        return self.gather(ranges(self.ids.offsets[rows] + starts, lengths), lengths, rows)

    def packed(self, rows: np.ndarray, edges: np.ndarray) -> TokenRows:
        """These rows, joined into one between each two edges."""
        ids = self.ids.take(rows)
        per_token = self._beside(ranges(self.ids.offsets[rows], ids.lengths)) if self.per_token else {}
        segments = Ragged(ids.lengths.astype(np.int32), edges)
        return TokenRows(self.column, Ragged(ids.values, ids.offsets[edges]), segments, per_token)

    def padded(self, length: int, side: str, value: int | None) -> dict[str, pa.Array]:
        """The columns to store, with every row but a null brought up to this length.

        Without a value, the padding counts up from 0.
        """
        lengths, nulls = self.ids.lengths, self.ids.nulls
        offsets = offsets_of(np.full(len(lengths), length) * (True if nulls is None else ~nulls))
        values = np.full(offsets[-1], value or 0, self.ids.values.dtype)
        if value is None:
            room = np.diff(offsets) - lengths
            values[ranges(offsets[:-1] + lengths * (side != "left"), room)] = ranges(
                np.zeros_like(room), room
            )
        real = ranges(offsets[1:] - lengths if side == "left" else offsets[:-1], lengths)
        values[real] = self.ids.values
        per_token = {name: _spread(items, real, len(values), name) for name, items in self.per_token.items()}
        columns = replace(self, ids=Ragged(values, offsets, nulls), per_token=per_token).to_arrow()
        return {**columns, self.column.length_column: pa.array(lengths.astype(np.int32), mask=nulls)}

    def to_arrow(self) -> dict[str, pa.Array]:
        items = {self.column.name: pa.array(self.ids.values), **self.per_token}
        columns = {name: list_array(flat, self.ids.offsets, self.ids.nulls) for name, flat in items.items()}
        if self.segments is not None:
            columns[self.column.segments_column] = self.segments.to_arrow()
            for name in self.column.followers:  # as every column of the user's, an item for each example
                examples = list_array(items[name], offsets_of(self.segments.values))
                columns[name] = list_array(examples, self.segments.offsets)
        return columns

    def _beside(self, places: np.ndarray) -> dict[str, pa.Array]:
        return {name: items.take(places) for name, items in self.per_token.items()}


def count_loss(column: SequenceColumn, batch: pa.RecordBatch) -> int:
    """Also checks the mask, which a step of the user's may have changed."""
    tokens = TokenRows.of(column, batch)
    mask = tokens.per_token[column.loss_column].to_numpy(zero_copy_only=False)
    if (odd := (mask != 0) & (mask != 1)).any():
        raise RowError(
            f"the loss mask {column.loss_column!r} holds {mask[odd][0]}, where 0 or 1 must be. "
            "Keep weights in a column of another name.",
            batch,
            row_of(tokens.ids.offsets, int(odd.argmax())),
        )
    return int(np.count_nonzero(mask))


def _items(batch: pa.RecordBatch, name: str, ids: str, lengths: np.ndarray) -> pa.Array:
    if batch.schema.get_field_index(name) < 0:
        raise ConfigError(f"a step left out {name!r}, which belongs to {ids!r}. Keep it.")
    found = lengths_of(batch[name])
    if (differs := found != lengths).any():
        row = int(differs.argmax())
        raise RowError(
            f"column {name!r} must have an item for each token of {ids!r}, but has {found[row]:,} for "
            f"{lengths[row]:,}. A step that changes one of them must change the other alike.",
            batch,
            row,
        )
    return batch[name].flatten()


def _spread(items: pa.Array, places: np.ndarray, count: int, name: str) -> pa.Array:
    """The items at these places among so many, and 0, false, an empty text or else null at the others."""
    kind = items.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    is_zero = is_number and name not in NULL_AT_NO_WORD
    blank = pa.array([0]).cast(kind) if is_zero else pa.array(["" if kind == pa.string() else None], kind)
    sources = np.full(count, len(items))
    sources[places] = np.arange(len(items))
    return pa.concat_arrays([items, blank]).take(sources)
