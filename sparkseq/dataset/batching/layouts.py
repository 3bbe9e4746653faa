"""Layouts: the arrays that a kind of model wants, made from stored rows at read time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, is_list, offsets_of, ranges
from sparkseq.arrays.sequence_column import SequenceColumn, tokenized
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.batching.grids import Grid, Padded, flat_windows, other_column, stored_pad
from sparkseq.dataset.batching.order import Side
from sparkseq.dataset.batching.selection import Selection
from sparkseq.errors import ConfigError

Batch = dict[str, np.ndarray]
Arrays = dict[str, Padded]
NO_LOSS = -100


@dataclass
class Layout(ABC):
    selection: Selection

    def __post_init__(self) -> None:
        self._sequences = self._choose()
        self.others = [name for name in self.selection.others if self._passes_on(name)]
        windows = [c.windows_column for c in self._sequences if self._has_windows(c)]
        stored = [name for column in self._sequences for name in (column.name, *column.companions)]
        self.columns = list(dict.fromkeys([*stored, *windows, *self.others]))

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
    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        batch = {}
        for column in self._sequences:
            tokens, grid, pad = self._read(column, rows)
            batch[column.name] = grid.fill(tokens.ids.values, pad)
            batch[f"{column.stem}_mask"] = grid.mask, 0
            if column.packed:
                batch |= _segments(column.stem, tokens, grid)
            if self._has_windows(column):
                batch[column.windows_column] = grid.fill(self._windows(tokens, rows), pad)
        return batch


class Unpadded(Layout):
    """Packed rows come apart again: there is one length, and one item of each other column, an example."""

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        batch = {}
        for column in self._sequences:
            tokens = TokenRows.of(column, rows)
            batch[column.name] = tokens.ids.values.copy(), 0
            batch[f"{column.stem}_lengths"] = tokens.example_lengths, 0
            if self._has_windows(column):
                batch[column.windows_column] = self._windows(tokens, rows).copy(), 0
        return batch

    def filler(self, row: pa.RecordBatch) -> Batch:
        return self(row.slice(0, 0))

    def _other(self, array: pa.Array) -> np.ndarray:
        return other_column(array.flatten() if self.selection.packed and is_list(array.type) else array)


class _ForModel(Layout):
    """Takes one sequence column or an encoder and a decoder, and other columns only when named."""

    def _choose(self) -> list[SequenceColumn]:
        columns = self.selection.sequences if self.selection.named else tokenized(self.selection.sequences)
        by_stem = {column.stem: column for column in columns}
        if {"encoder", "decoder"} <= by_stem.keys() and (len(columns) == 2 or not self.selection.named):
            return [by_stem["encoder"], by_stem["decoder"]]
        if len(columns) == 1 or (len(columns) == 2 and self.selection.named):
            return columns
        if not columns:
            raise ConfigError(
                "this layout needs a column of token ids, and there is none among those read. "
                "Add tokenize to the pipeline, or use layout='plain'."
            )
        raise ConfigError(
            f"this layout cannot tell which of {', '.join(column.name for column in columns)} to use. "
            "Pass columns=[TEXT] or columns=[SOURCE, TARGET]."
        )

    def _passes_on(self, name: str) -> bool:
        return self.selection.named

    def _has_windows(self, column: SequenceColumn) -> bool:
        return False


class HuggingFace(_ForModel):
    def _choose(self) -> list[SequenceColumn]:
        columns = super()._choose()
        if len(columns) == 2 and self.selection.shares_rows:
            raise ConfigError(
                "layout 'hf' would let packed pairs attend to each other, because encoder-decoder models "
                "in transformers take no segment ids. Write the dataset without pack and read it with "
                "max_tokens=, or use layout 't5x', 'plain' or 'causal'."
            )
        return columns

    @property
    def sides(self) -> list[Side]:
        return super().sides if len(self._sequences) == 1 else [Side((c.name,)) for c in self._sequences]

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        source, *targets = (TokenRows.of(column, rows) for column in self._sequences)
        grid, pad = Grid.of(source, rows), self._pad(source.column, rows)
        if not targets:
            return _language_model(source, grid, source.ids.values, pad)
        (target,) = targets
        # Models shift labels to the right to feed the decoder.
        target_grid = Grid.of(target, rows, may_be_left=False)
        if source.column.packed:
            grid, target_grid = Grid(source.ids.lengths), Grid(target.ids.lengths)
        return {
            "input_ids": grid.fill(source.ids.values, pad, np.int64),
            "attention_mask": (grid.mask.astype(np.int64), 0),
            "labels": target_grid.fill(target.ids.values, NO_LOSS, np.int64),
        }


class Causal(HuggingFace):
    def _choose(self) -> list[SequenceColumn]:
        columns = _ForModel._choose(self)
        if len({self.selection.vocab(column).get("sha256") for column in columns}) > 1:
            raise ConfigError(
                "layout 'causal' joins both sides into one sequence, but they have different vocabularies. "
                "Tokenize both with one, or use another layout."
            )
        return columns

    @property
    def sides(self) -> list[Side]:
        return super().sides if len(self._sequences) == 1 else [Side(tuple(c.name for c in self._sequences))]

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        if len(self._sequences) == 1:
            return super()._arrange(rows)
        source, target = (TokenRows.of(column, rows) for column in self._sequences)
        prompt, answer = self._examples(source, without="eos"), self._examples(target, without="bos")
        edges = prompt.offsets + answer.offsets
        values, labels = np.empty(edges[-1], np.int64), np.full(edges[-1], NO_LOSS)
        values[ranges(edges[:-1], prompt.lengths)] = prompt.values
        answers = ranges(edges[:-1] + prompt.lengths, answer.lengths)
        values[answers] = labels[answers] = answer.values
        joined = TokenRows(source.column, Ragged(values, edges))
        if source.segments is not None:
            joined = joined.packed(np.arange(len(edges) - 1), source.segments.offsets)
        grid = Grid(joined.ids.lengths, left=source.column.padded == "left")
        return _language_model(joined, grid, labels, self._pad(source.column, rows))

    def _examples(self, tokens: TokenRows, without: str) -> Ragged:
        """Each less its final eos or its first bos."""
        examples = Ragged(tokens.ids.values, offsets_of(tokens.example_lengths))
        token = (
            self.selection.vocab(tokens.column)[f"{without}_id"] if getattr(tokens.column, without) else None
        )
        found = examples.ends_with(token) if without == "eos" else examples.starts_with(token)
        places = examples.offsets[1:] - 1 if without == "eos" else examples.offsets[:-1]
        return Ragged(np.delete(examples.values, places[found]), offsets_of(examples.lengths - found))


class T5X(_ForModel):
    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        *sources, (target, grid, pad) = (self._read(column, rows) for column in self._sequences)
        batch = {}
        for source, source_grid, source_pad in sources:
            batch["encoder_input_tokens"] = source_grid.fill(source.ids.values, source_pad)
            batch |= _segments("encoder", source, source_grid)
        shifted = np.roll(target.ids.values, 1)
        shifted[target.positions == 0] = 0
        return {
            **batch,
            "decoder_input_tokens": grid.fill(shifted, pad),
            "decoder_target_tokens": grid.fill(target.ids.values, pad),
            "decoder_loss_weights": (grid.mask.astype(np.int32), 0),
            **_segments("decoder", target, grid),
        }


LAYOUTS: dict[str, type[Layout]] = {
    "plain": Plain,
    "ragged": Unpadded,
    "hf": HuggingFace,
    "causal": Causal,
    "t5x": T5X,
}


def _segments(prefix: str, tokens: TokenRows, grid: Grid) -> Arrays:
    return {
        f"{prefix}_segment_ids": grid.fill(tokens.segment_ids, 0, np.int32),
        f"{prefix}_positions": grid.fill(tokens.positions, 0, np.int32),
    }


def _language_model(tokens: TokenRows, grid: Grid, labels: np.ndarray, pad: int) -> Arrays:
    batch = {"input_ids": grid.fill(tokens.ids.values, pad, np.int64)}
    labels = labels.astype(np.int64)
    if tokens.segments is None:
        batch["attention_mask"] = grid.mask.astype(np.int64), 0
    else:
        batch["position_ids"] = grid.fill(tokens.positions, 0, np.int64)
    if tokens.segments is not None or grid.left:
        # Nothing predicts an example's first token: what lies before it is padding or another example.
        labels[tokens.positions == 0] = NO_LOSS
    return {**batch, "labels": grid.fill(labels, NO_LOSS)}
