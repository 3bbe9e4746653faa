"""Layouts: the arrays that a kind of model wants, made from stored rows at read time."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, offsets_of, ranges
from sparkseq.arrays.sequence_column import NO_LOSS, SequenceColumn
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.batching.column_layouts import Arrays, Batch, Layout, Plain, Unpadded, segment_arrays
from sparkseq.dataset.batching.for_model import ATTENTION, LABELS, ForModel
from sparkseq.dataset.batching.grids import Grid, Padded, items_beside
from sparkseq.dataset.batching.order import Side
from sparkseq.errors import ConfigError, DataError

__all__ = ["LAYOUTS", "NO_LOSS", "Batch"]

log = logging.getLogger("sparkseq")


class HuggingFace(ForModel):
    _named_labels_are_a_target = False
    _has_warned = False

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

    def _heeds(self, mask: str) -> bool:
        return mask in self._given

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        source, *targets = (TokenRows.of(column, rows) for column in self._sequences)
        grid, pad = Grid.of(source, rows), self._pad(source.column, rows)
        attended, stored = self._items(ATTENTION, source, rows), self._given.get(LABELS)
        may_be_a_decoders = stored and not (targets or source.column.packed or grid.left)
        if stored and may_be_a_decoders and items_beside(source, rows, stored) is None:
            # A decoder's after all: those of the first rows were as long as their inputs by chance.
            targets = [TokenRows.of(stored, rows)]
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "%s are as long as the ids in the first rows only. Others count as a decoder's.", LABELS
                )
        if not targets:
            return _language_model(source, grid, self._labels(source, rows, attended), pad, attended)
        (target,) = targets
        # Models shift labels to the right to feed the decoder.
        target_grid = Grid.of(target, rows, may_be_left=False)
        if source.column.packed:
            grid, target_grid = Grid(source.ids.lengths), Grid(target.ids.lengths)
        return {
            "input_ids": grid.fill(source.ids.values, pad, np.int64),
            "attention_mask": _attention(grid, attended),
            "labels": target_grid.fill(self._labels(target, rows), NO_LOSS, np.int64),
        }


class Causal(HuggingFace):
    _named_labels_are_a_target = True

    def _choose(self) -> list[SequenceColumn]:
        columns = ForModel._choose(self)
        if len({self.selection.vocab(column).get("sha256") for column in columns}) > 1:
            raise ConfigError(
                "layout 'causal' joins both sides into one sequence, but they have different vocabularies. "
                "Tokenize both with one, or use another layout."
            )
        if len(columns) == 2 and ATTENTION in self._given:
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
        target = replace(target, per_token={LABELS: pa.array(self._labels(target, rows))})
        prompt, answer = self._examples(source, without="eos"), self._examples(target, without="bos")
        answer = _without_padding(answer)
        edges = prompt.ids.offsets + answer.ids.offsets
        values, labels = np.empty(edges[-1], np.int64), np.full(edges[-1], NO_LOSS)
        values[ranges(edges[:-1], prompt.ids.lengths)] = prompt.ids.values
        answers = ranges(edges[:-1] + prompt.ids.lengths, answer.ids.lengths)
        values[answers], labels[answers] = answer.ids.values, answer.per_token[LABELS].to_numpy()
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
        if token is not None and not found.all() and not self._has_warned:
            self._warn_if_inside(ids.take(np.flatnonzero(~found)), token, without)
        examples = TokenRows(tokens.column, ids, None, tokens.per_token)
        if not found.any():
            return examples
        return examples.parts(np.arange(len(found)), found * (without == "bos"), ids.lengths - found)

    def _warn_if_inside(self, ids: Ragged, token: int, role: str) -> None:
        if token in ids.values:
            self._has_warned = True
            log.warning(
                f"a step put tokens beyond the {role} of one side, so it stays between the prompt and the "
                f"answer. Add a separator with format, or give tokenize add_{role}: false for that side."
            )


class T5X(ForModel):
    def _choose(self) -> list[SequenceColumn]:
        columns = super()._choose()
        if len(columns) == 2:
            self._given.pop(ATTENTION, None)  # an encoder has no place for it here
        self.warn_of_numbered_mask()
        return columns

    def _arrange(self, rows: pa.RecordBatch) -> Arrays:
        *sources, (target, grid, pad) = (self._read(column, rows) for column in self._sequences)
        batch = {}
        for source, source_grid, source_pad in sources:
            batch["encoder_input_tokens"] = source_grid.fill(source.ids.values, source_pad)
            batch |= segment_arrays("encoder", source, source_grid)
        labels = self._labels(target, rows, self._items(ATTENTION, target, rows))
        has_loss, ids = labels != NO_LOSS, target.ids.values
        ids = np.where(ids == NO_LOSS, pad, ids).astype(ids.dtype)  # where the target is stored labels
        shifted = np.roll(ids, 1)
        shifted[target.positions == 0] = 0
        return {
            **batch,
            "decoder_input_tokens": grid.fill(shifted, pad),
            "decoder_target_tokens": grid.fill(np.where(has_loss, labels, ids), pad, ids.dtype),
            "decoder_loss_weights": grid.fill(has_loss, 0, np.int32),
            **segment_arrays("decoder", target, grid),
        }


LAYOUTS: dict[str, type[Layout]] = {
    "plain": Plain,
    "ragged": Unpadded,
    "hf": HuggingFace,
    "causal": Causal,
    "t5x": T5X,
}


def _without_padding(answer: TokenRows) -> TokenRows:
    """Stored labels stand in for a target's ids, and are often padded with NO_LOSS."""
    is_id = answer.ids.values != NO_LOSS
    if is_id.all():
        return answer
    lengths = np.diff(offsets_of(is_id)[answer.ids.offsets])
    answer = answer.parts(np.arange(len(lengths)), np.zeros_like(lengths), lengths)
    if (answer.ids.values == NO_LOSS).any():
        raise DataError(
            f"layout 'causal' puts {answer.column.name} after the source, but some have {NO_LOSS} before an "
            "id, in the place of a token. Store the target's ids too, or use layout='hf'."
        )
    return answer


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
        batch["position_ids"] = grid.fill_positions(tokens.positions, np.int64)
    if tokens.segments is not None or grid.left:
        # Nothing predicts an example's first token: what lies before it is padding or another example.
        labels[tokens.positions == 0] = NO_LOSS
    return {**batch, "labels": grid.fill(labels, NO_LOSS)}
