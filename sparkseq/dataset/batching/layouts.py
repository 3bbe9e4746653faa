"""Layouts: the arrays that a kind of model wants, made from stored rows at read time."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, offsets_of, ranges
from sparkseq.arrays.sequence_column import NO_LOSS, SequenceColumn, preference, tokenized
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.batching.column_layouts import Arrays, Batch, Layout, Plain, Unpadded, segment_arrays
from sparkseq.dataset.batching.grids import Grid, Padded, items_beside
from sparkseq.dataset.batching.order import Side
from sparkseq.errors import ConfigError, DataError

__all__ = ["LAYOUTS", "NO_LOSS", "Batch"]

# As TRL, transformers and Megatron call them.
_LOSS_MASKS = ("completion_mask", "assistant_masks", "loss_mask")
# Columns of the user's that are taken in place of those made here.
_GIVEN = ("labels", "attention_mask", *_LOSS_MASKS)


class _ForModel(Layout):
    """Takes one sequence column or an encoder and a decoder, and other columns only when named."""

    def _choose(self) -> list[SequenceColumn]:
        columns = self.selection.sequences if self.selection.named else tokenized(self.selection.sequences)
        if preference(columns):
            raise ConfigError(
                "these are preferences, and this layout has room for one answer. Use layout='plain', or "
                "to_hf for TRL's DPOTrainer. To train on the chosen answers, pass "
                "columns=['prompt', 'chosen']."
            )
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
    def __post_init__(self) -> None:
        self._given: list[SequenceColumn] = []
        super().__post_init__()
        given = [name for column in self._given for name in (column.name, *column.companions)]
        self.others = [name for name in self.others if name not in given]
        self.columns = list(dict.fromkeys([*self.columns, *given]))

    def _choose(self) -> list[SequenceColumn]:
        columns = self._with_given() or super()._choose()
        if len(columns) == 2 and self.selection.shares_rows:
            raise ConfigError(
                "layout 'hf' would let packed pairs attend to each other, because encoder-decoder models "
                "in transformers take no segment ids. Write the dataset without pack and read it with "
                "max_tokens=, or use layout 't5x', 'plain' or 'causal'."
            )
        return columns

    def _with_given(self) -> list[SequenceColumn] | None:
        """The columns to use if the user has stored labels or masks for them."""
        by_name = {column.name: column for column in self.selection.sequences}
        ids = [column for column in by_name.values() if column.name not in _GIVEN]
        ids = ids if self.selection.named else tokenized(ids)
        ids = [column for column in ids if column.name == "input_ids" and not self.selection.named] or ids
        if len(ids) != 1:
            return None
        self._given = [found for name in _GIVEN if (found := self.selection.beside(ids[0], name))]
        labels = by_name.get("labels")
        if labels and labels not in self._given and (self.selection.named or ids[0].name == "input_ids"):
            return [ids[0], labels]  # a decoder's
        return ids if self._given else None

    @property
    def sides(self) -> list[Side]:
        return super().sides if len(self._sequences) == 1 else [Side((c.name,)) for c in self._sequences]

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        source, *targets = (TokenRows.of(column, rows) for column in self._sequences)
        grid, pad = Grid.of(source, rows), self._pad(source.column, rows)
        given = {column.name: items_beside(source, rows, column) for column in self._given}
        if given.get("labels", 0) is None and not source.column.packed and not grid.left:
            # A decoder's after all: those of the first rows were as long as their inputs by chance.
            targets = [TokenRows.of(self._given[0], rows)]
            del given["labels"]
        for name in (name for name, items in given.items() if items is None):
            raise DataError(
                f"{name} has an item for each token of {source.column.name} in some rows and not in others. "
                "Mend it in the pipeline, or leave it out with columns=."
            )
        attended, labels = given.get("attention_mask"), given.get("labels")
        if not targets:
            if labels is None:
                labels = _labels(source) if attended is None else np.where(attended, _labels(source), NO_LOSS)
            for name in _LOSS_MASKS:
                if (mask := given.get(name)) is not None:
                    labels = np.where(mask, labels, NO_LOSS)
            return _language_model(source, grid, labels, pad, attended)
        (target,) = targets
        # Models shift labels to the right to feed the decoder.
        target_grid = Grid.of(target, rows, may_be_left=False)
        if source.column.packed:
            grid, target_grid = Grid(source.ids.lengths), Grid(target.ids.lengths)
        return {
            "input_ids": grid.fill(source.ids.values, pad, np.int64),
            "attention_mask": _attention(grid, attended),
            "labels": target_grid.fill(_labels(target), NO_LOSS, np.int64),
        }


class Causal(HuggingFace):
    def _choose(self) -> list[SequenceColumn]:
        texts = [column for column in self.selection.sequences if column.name not in _LOSS_MASKS]
        is_named_pair = self.selection.named and len(texts) == 2
        columns = (None if is_named_pair else self._with_given()) or _ForModel._choose(self)
        if len({self.selection.vocab(column).get("sha256") for column in columns}) > 1:
            raise ConfigError(
                "layout 'causal' joins both sides into one sequence, but they have different vocabularies. "
                "Tokenize both with one, or use another layout."
            )
        if len(columns) == 2 and self._given:
            raise ConfigError(
                "layout 'causal' cannot join a source that has a mask of its own to a target. "
                "Use layout='hf', or pass columns=[SOURCE, TARGET]."
            )
        return columns

    @property
    def sides(self) -> list[Side]:
        if len(self._sequences) == 1:
            return super().sides
        return [Side(tuple(column.name for column in self._sequences), self._least_width)]

    @property
    def _least_width(self) -> int:
        first = self._sequences[0]
        return (first.packed_total and first.packed_length) or 1

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        if len(self._sequences) == 1:
            return super()._arrange(rows)
        source, target = (TokenRows.of(column, rows) for column in self._sequences)
        prompt, answer = self._examples(source, without="eos"), self._examples(target, without="bos")
        edges = prompt.ids.offsets + answer.ids.offsets
        values, labels = np.empty(edges[-1], np.int64), np.full(edges[-1], NO_LOSS)
        values[ranges(edges[:-1], prompt.ids.lengths)] = prompt.ids.values
        answers = ranges(edges[:-1] + prompt.ids.lengths, answer.ids.lengths)
        values[answers], labels[answers] = answer.ids.values, _labels(answer)
        joined = TokenRows(source.column, Ragged(values, edges))
        if source.segments is not None:
            joined = joined.packed(np.arange(len(edges) - 1), source.segments.offsets)
        grid = Grid(joined.ids.lengths, self._least_width, source.column.padded == "left")
        return _language_model(joined, grid, labels, self._pad(source.column, rows))

    def _examples(self, tokens: TokenRows, without: str) -> TokenRows:
        """One to a row, each less its final eos or its first bos."""
        ids = (
            tokens.ids
            if tokens.segments is None
            else Ragged(tokens.ids.values, offsets_of(tokens.example_lengths))
        )
        token = (
            self.selection.vocab(tokens.column).get(f"{without}_id")
            if getattr(tokens.column, without)
            else None
        )
        found = ids.ends_with(token) if without == "eos" else ids.starts_with(token)
        examples = TokenRows(tokens.column, ids, None, tokens.per_token)
        if not found.any():
            return examples
        return examples.parts(np.arange(len(found)), found * (without == "bos"), ids.lengths - found)


class T5X(_ForModel):
    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        *sources, (target, grid, pad) = (self._read(column, rows) for column in self._sequences)
        batch = {}
        for source, source_grid, source_pad in sources:
            batch["encoder_input_tokens"] = source_grid.fill(source.ids.values, source_pad)
            batch |= segment_arrays("encoder", source, source_grid)
        shifted = np.roll(target.ids.values, 1)
        shifted[target.positions == 0] = 0
        return {
            **batch,
            "decoder_input_tokens": grid.fill(shifted, pad),
            "decoder_target_tokens": grid.fill(target.ids.values, pad),
            "decoder_loss_weights": grid.fill(
                np.array(1) if target.loss is None else target.loss, 0, np.int32
            ),
            **segment_arrays("decoder", target, grid),
        }


LAYOUTS: dict[str, type[Layout]] = {
    "plain": Plain,
    "ragged": Unpadded,
    "hf": HuggingFace,
    "causal": Causal,
    "t5x": T5X,
}


def _labels(tokens: TokenRows) -> np.ndarray:
    loss = tokens.loss
    return tokens.ids.values if loss is None else np.where(loss, tokens.ids.values, NO_LOSS)


def _attention(grid: Grid, attended: np.ndarray | None) -> Padded:
    return (grid.mask.astype(np.int64), 0) if attended is None else grid.fill(attended, 0, np.int64)


def _language_model(
    tokens: TokenRows, grid: Grid, labels: np.ndarray, pad: int, attended: np.ndarray | None = None
) -> Arrays:
    batch = {"input_ids": grid.fill(tokens.ids.values, pad, np.int64)}
    labels = labels.astype(np.int64)
    if tokens.segments is None:
        batch["attention_mask"] = _attention(grid, attended)
    else:
        # Attention kernels start a sequence at each 0, so a row's padding counts up as one more.
        places = np.arange(grid.mask.shape[1])
        positions = places - tokens.ids.lengths[:, None]
        positions[grid.mask] = tokens.positions
        batch["position_ids"] = positions, places
    if tokens.segments is not None or grid.left:
        # Nothing predicts an example's first token: what lies before it is padding or another example.
        labels[tokens.positions == 0] = NO_LOSS
    return {**batch, "labels": grid.fill(labels, NO_LOSS)}
