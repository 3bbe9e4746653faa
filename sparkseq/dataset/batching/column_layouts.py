"""What a layout is, and the two that keep the stored columns under their own names."""

from __future__ import annotations

import logging
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import is_list
from sparkseq.arrays.rows import with_columns
from sparkseq.arrays.sequence_column import (
    MASK_NAME,
    NO_LOSS,
    NULL_AT_NO_WORD,
    POSITIONS,
    SPECIAL_MASK,
    TELLING_NAME,
    SequenceColumn,
)
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.batching.grids import Grid, Padded, flat_windows, other_column, stored_pad
from sparkseq.dataset.batching.order import Side
from sparkseq.dataset.batching.selection import Selection
from sparkseq.errors import ConfigError

log = logging.getLogger("sparkseq")

Batch = dict[str, np.ndarray]
Arrays = dict[str, Padded]


@dataclass
class Layout(ABC):
    selection: Selection

    def __post_init__(self) -> None:
        self._sequences = self._choose()
        self.others = [name for name in self.selection.others if self._passes_on(name)]
        windows = [c.windows_column for c in self._sequences if self._has_windows(c)]
        stored = [name for column in self._sequences for name in (column.name, *column.companions)]
        self.columns = list(dict.fromkeys([*stored, *windows, *self.others]))
        for name in self.selection.marking_padding():
            if not self._heeds(name):
                log.warning(
                    "%r marks padding that another tool added, which this layout takes for text in the "
                    "masks, lengths and labels that it makes. Remove it in the pipeline, with compute.",
                    name,
                )

    def __call__(self, rows: pa.RecordBatch) -> Batch:
        batch = {name: array for name, (array, _) in self._arrange(rows).items()}
        for name in self.others:
            if name in batch:
                raise ConfigError(
                    f"the column {name!r} has the name of an array that this layout makes. "
                    "Leave it out with columns=, or rename it in the pipeline."
                )
            batch[name] = self._other(rows[name])
        return batch

    def filler(self, row: pa.RecordBatch) -> Batch:
        """A batch in the shape of this row that holds no token and adds no loss."""
        if not self._sequences:
            return self(row.slice(0, 0))
        pads = {name: pad for name, (_, pad) in self._arrange(row).items()}
        return {
            key: np.full_like(array, None if array.dtype == object else pads.get(key, 0))
            for key, array in self(row).items()
        }

    @property
    def sides(self) -> list[Side]:
        return [Side((column.name,), column.packed_length or 1) for column in self._sequences]

    @abstractmethod
    def _arrange(self, rows: pa.RecordBatch) -> Arrays: ...

    def _choose(self) -> list[SequenceColumn]:
        return self.selection.sequences

    def _heeds(self, mask: str) -> bool:
        return False

    def _passes_on(self, name: str) -> bool:
        return True

    def _has_windows(self, column: SequenceColumn) -> bool:
        return column.windows_column in self.selection.window_sizes

    def _other(self, array: pa.Array) -> np.ndarray:
        return other_column(array)

    def _pad(self, column: SequenceColumn, rows: pa.RecordBatch) -> int:
        if self.selection.pad_value is not None:
            return self.selection.pad_value
        pad = stored_pad(column, rows) if column.padded else None
        vocab = self.selection.vocab(column)
        return next(v for v in (pad, vocab.get("pad_id"), vocab.get("eos_id"), 0) if v is not None)

    def _windows(self, tokens: TokenRows, rows: pa.RecordBatch) -> np.ndarray:
        return flat_windows(tokens, rows, self.selection.window_sizes[tokens.column.windows_column])

    def _read(self, column: SequenceColumn, rows: pa.RecordBatch) -> tuple[TokenRows, Grid, int]:
        """With a padding that fits the type in which the column is stored."""
        tokens, pad = TokenRows.of(column, rows), self._pad(column, rows)
        limits = np.iinfo(tokens.ids.values.dtype)
        if not limits.min <= pad <= limits.max:
            raise ConfigError(f"pad_value {pad} does not fit {column.name}, which holds {limits.dtype}.")
        return tokens, Grid.of(tokens, rows), pad


class Plain(Layout):
    def __post_init__(self) -> None:
        super().__post_init__()
        own = [column for column in self._sequences if not column.vocab]
        self._own_pads = {c.name: int(c.name == SPECIAL_MASK) for c in own if MASK_NAME.search(c.name)}
        for column in own if (self.selection.pad_value or 0) >= 0 else ():
            is_named_so = re.search("label|tags|target", column.name, re.IGNORECASE)
            if is_named_so and NO_LOSS in self.selection.first_rows(column).values:
                self._own_pads[column.name] = NO_LOSS

    def _pad(self, column: SequenceColumn, rows: pa.RecordBatch) -> int:
        """A pad id in a mask or among labels would put loss on the padding."""
        if column.name not in self._own_pads:
            return super()._pad(column, rows)
        stored = stored_pad(column, rows) if column.padded else None
        return self._own_pads[column.name] if stored is None else stored

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        batch: Arrays = {}
        for column in self._sequences:
            tokens, grid, pad = self._read(column, rows)
            ids = tokens.ids.values
            batch[column.name] = grid.fill_positions(ids) if column.name == POSITIONS else grid.fill(ids, pad)
            batch[f"{column.stem}_mask"] = grid.mask, 0
            if (loss := tokens.loss) is not None:
                batch[column.loss_column] = grid.fill(loss, 0, np.int8)
            if column.packed:
                batch |= segment_arrays(column.stem, tokens, grid)
            if self._has_windows(column):
                batch[column.windows_column] = grid.fill(self._windows(tokens, rows), pad)
        return batch


class Unpadded(Layout):
    """Packed rows come apart again: there is one length, and one item of each other column, an example."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._padded_with: dict[str, SequenceColumn] = {}
        for column in (column for column in self._sequences if column.padded):
            for name in self.selection.as_long_as(column, {*self.others} - {*self._padded_with}):
                if TELLING_NAME.search(name) or name in NULL_AT_NO_WORD:
                    self._padded_with[name] = replace(column, followers=(name,))
                else:
                    log.warning(
                        "%r is as long as the padded %s, and keeps any padding that it has. Read it with "
                        "layout='plain', or leave pad out of the pipeline.",
                        *(name, column.name),
                    )

    def __call__(self, rows: pa.RecordBatch) -> Batch:
        real = {name: TokenRows.of(ids, rows).to_arrow()[name] for name, ids in self._padded_with.items()}
        return super().__call__(with_columns(rows, rows.schema, real) if real else rows)

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        batch: Arrays = {}
        for column in self._sequences:
            tokens = TokenRows.of(column, rows)
            batch[column.name] = tokens.ids.values.copy(), 0
            batch[f"{column.stem}_lengths"] = tokens.example_lengths, 0
            if (loss := tokens.loss) is not None:
                batch[column.loss_column] = loss.astype(np.int8), 0
            if self._has_windows(column):
                batch[column.windows_column] = self._windows(tokens, rows).copy(), 0
        return batch

    def filler(self, row: pa.RecordBatch) -> Batch:
        return self(row.slice(0, 0))

    def _other(self, array: pa.Array) -> np.ndarray:
        return other_column(array.flatten() if self.selection.packed and is_list(array.type) else array)


def segment_arrays(prefix: str, tokens: TokenRows, grid: Grid) -> Arrays:
    return {
        f"{prefix}_segment_ids": grid.fill(tokens.segment_ids, 0, np.int32),
        f"{prefix}_positions": grid.fill(tokens.positions, 0, np.int32),
    }
