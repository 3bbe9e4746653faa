"""Layouts: the arrays that a kind of model wants, made from stored rows at read time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.lists import ranges
from sparkseq.arrays.ragged import is_list
from sparkseq.dataset.batching.grids import TokenGrid, flat_windows, other_column, stored_pad
from sparkseq.dataset.batching.order import Side
from sparkseq.dataset.batching.selection import Selection
from sparkseq.dataset.format.sequences import SequenceColumn, tokenized
from sparkseq.errors import ConfigError

Batch = dict[str, np.ndarray]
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
        batch = self._arrange(rows)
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
        pads = self._pads(row)
        return {
            key: np.full_like(array, None if array.dtype == object else pads.get(key, 0))
            for key, array in self(row).items()
        }

    @property
    def sides(self) -> list[Side]:
        return [Side((column.name,), column.entry.get("packed_length", 1)) for column in self._sequences]

    @abstractmethod
    def _arrange(self, rows: pa.RecordBatch) -> Batch: ...

    @abstractmethod
    def _pads(self, rows: pa.RecordBatch) -> dict[str, int]:
        """The padding of each array that is not padded with 0."""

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
        pad = stored_pad(column, rows) if "padded" in column.entry else None
        vocab = self.selection.vocab(column)
        return next(v for v in (pad, vocab.get("pad_id"), vocab.get("eos_id"), 0) if v is not None)

    def _windows(self, column: SequenceColumn, rows: pa.RecordBatch, tokens: TokenGrid) -> np.ndarray:
        return flat_windows(column, rows, tokens, self.selection.window_sizes[column.windows_column])


class Plain(Layout):
    def _arrange(self, rows: pa.RecordBatch) -> Batch:
        batch = {}
        for column in self._sequences:
            tokens, pad = TokenGrid.of(column, rows), self._pad(column, rows)
            batch[column.name] = tokens.grid(tokens.values, _fitting(pad, tokens.values, column))
            batch[f"{column.stem}_mask"] = tokens.mask
            if column.packed:
                batch.update(_segments(column.stem, tokens))
            if self._has_windows(column):
                batch[column.windows_column] = tokens.grid(self._windows(column, rows, tokens), pad)
        return batch

    def _pads(self, rows: pa.RecordBatch) -> dict[str, int]:
        return {key: self._pad(c, rows) for c in self._sequences for key in (c.name, c.windows_column)}


class Unpadded(Layout):
    """Packed rows come apart again: there is one length, and one item of each other column, an example."""

    def _arrange(self, rows: pa.RecordBatch) -> Batch:
        batch = {}
        for column in self._sequences:
            tokens = TokenGrid.of(column, rows)
            batch[column.name] = tokens.values.copy()
            batch[f"{column.stem}_lengths"] = tokens.segment_lengths
            if self._has_windows(column):
                batch[column.windows_column] = self._windows(column, rows, tokens).copy()
        return batch

    def filler(self, row: pa.RecordBatch) -> Batch:
        return self(row.slice(0, 0))

    def _pads(self, rows: pa.RecordBatch) -> dict[str, int]:
        return {}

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

    def _arrange(self, rows: pa.RecordBatch) -> Batch:
        source, *targets = (TokenGrid.of(column, rows) for column in self._sequences)
        pad = self._pad(self._sequences[0], rows)
        if not targets:
            return _language_model(source, source.values, pad)
        (target,) = targets
        target.left = False  # models shift labels to the right to feed the decoder
        if self._sequences[0].packed:
            source.least_width = target.least_width = 1
        return {
            "input_ids": source.grid(source.values, pad, np.int64),
            "attention_mask": source.mask.astype(np.int64),
            "labels": target.grid(target.values, NO_LOSS, np.int64),
        }

    def _pads(self, rows: pa.RecordBatch) -> dict[str, int]:
        return {"input_ids": self._pad(self._sequences[0], rows), "labels": NO_LOSS}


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

    def _arrange(self, rows: pa.RecordBatch) -> Batch:
        if len(self._sequences) == 1:
            return super()._arrange(rows)
        first, second = self._sequences
        source, target = TokenGrid.of(first, rows), TokenGrid.of(second, rows)
        prompt, prompt_lengths = self._without("eos", first, source)
        answer, answer_lengths = self._without("bos", second, target)
        segment_lengths = prompt_lengths + answer_lengths
        edges = np.concatenate([[0], np.cumsum(segment_lengths)])
        values = np.empty(edges[-1], np.int64)
        labels = np.full(edges[-1], NO_LOSS)
        values[ranges(edges[:-1], prompt_lengths)] = prompt
        answers = ranges(edges[:-1] + prompt_lengths, answer_lengths)
        values[answers] = labels[answers] = answer
        counts = source.segment_counts
        lengths = segment_lengths if counts is None else np.diff(edges[np.cumsum(counts)], prepend=0)
        joined = TokenGrid(values, lengths, segment_lengths, counts, left=source.left)
        return _language_model(joined, labels, self._pad(first, rows))

    def _without(self, role: str, column: SequenceColumn, tokens: TokenGrid) -> tuple[np.ndarray, np.ndarray]:
        """The tokens and example lengths, less each example's final eos or first bos."""
        lengths = tokens.segment_lengths.copy()
        if not column.entry.get(role):
            return tokens.values, lengths
        filled = np.flatnonzero(lengths)
        places = np.cumsum(lengths)[filled] - (1 if role == "eos" else lengths[filled])
        found = tokens.values[places] == self.selection.vocab(column)[f"{role}_id"]
        lengths[filled[found]] -= 1
        return np.delete(tokens.values, places[found]), lengths


class T5X(_ForModel):
    def _arrange(self, rows: pa.RecordBatch) -> Batch:
        *sources, last = self._sequences
        batch = {}
        for column in sources:
            source = TokenGrid.of(column, rows)
            pad = _fitting(self._pad(column, rows), source.values, column)
            batch = {"encoder_input_tokens": source.grid(source.values, pad), **_segments("encoder", source)}
        target = TokenGrid.of(last, rows)
        pad = _fitting(self._pad(last, rows), target.values, last)
        shifted = np.roll(target.values, 1)
        shifted[target.positions == 0] = 0
        return {
            **batch,
            "decoder_input_tokens": target.grid(shifted, pad),
            "decoder_target_tokens": target.grid(target.values, pad),
            "decoder_loss_weights": target.mask.astype(np.int32),
            **_segments("decoder", target),
        }

    def _pads(self, rows: pa.RecordBatch) -> dict[str, int]:
        source, target = self._pad(self._sequences[0], rows), self._pad(self._sequences[-1], rows)
        return {
            "encoder_input_tokens": source,
            "decoder_input_tokens": target,
            "decoder_target_tokens": target,
        }


LAYOUTS: dict[str, type[Layout]] = {
    "plain": Plain,
    "ragged": Unpadded,
    "hf": HuggingFace,
    "causal": Causal,
    "t5x": T5X,
}


def _segments(prefix: str, tokens: TokenGrid) -> Batch:
    return {
        f"{prefix}_segment_ids": tokens.grid(tokens.segment_ids, 0, np.int32),
        f"{prefix}_positions": tokens.grid(tokens.positions, 0, np.int32),
    }


def _language_model(tokens: TokenGrid, labels: np.ndarray, pad: int) -> Batch:
    batch = {"input_ids": tokens.grid(tokens.values, pad, np.int64)}
    labels = labels.astype(np.int64)
    if tokens.segment_counts is None:
        batch["attention_mask"] = tokens.mask.astype(np.int64)
    else:
        batch["position_ids"] = tokens.grid(tokens.positions, 0, np.int64)
    if tokens.segment_counts is not None or tokens.left:
        # Nothing predicts an example's first token: what lies before it is padding or another example.
        labels[tokens.positions == 0] = NO_LOSS
    return {**batch, "labels": tokens.grid(labels, NO_LOSS)}


def _fitting(pad: int, values: np.ndarray, column: SequenceColumn) -> int:
    limits = np.iinfo(values.dtype)
    if not limits.min <= pad <= limits.max:
        raise ConfigError(f"pad_value {pad} does not fit {column.name}, which holds {values.dtype}.")
    return pad
