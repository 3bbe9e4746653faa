"""Cuts sequences down to a length, or a pair down to a total."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, offsets_of, ranges
from sparkseq.arrays.rows import with_columns
from sparkseq.arrays.sequence_column import SequenceColumn, preference
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.columns import TRAIN
from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.kernels.filter import drop_for_reasons


@dataclass(frozen=True)
class Cut:
    """How one column is cut, and the ids that survive at its ends."""

    length: int
    side: str = "right"
    bos_id: int | None = None
    eos_id: int | None = None
    end_id: int | None = None  # the vocabulary's bos or eos, for the end that is cut

    def loses_end(self, ids: Ragged, kept: np.ndarray) -> np.ndarray:
        """Which rows have that id among the tokens that go, where `apply` does not keep it."""
        is_left = self.side == "left"
        is_open = (kept < ids.lengths) & ~(
            ids.starts_with(self.bos_id) if is_left else ids.ends_with(self.eos_id)
        )
        if self.end_id is None or not is_open.any():
            return np.zeros_like(is_open)
        starts, stops, before = ids.offsets[:-1], ids.offsets[1:], offsets_of(ids.values == self.end_id)
        starts, stops = (starts, stops - kept) if is_left else (starts + kept, stops)
        return is_open & (before[stops] > before[starts])

    def apply(self, tokens: TokenRows, kept: np.ndarray) -> TokenRows:
        ids, edges = tokens.ids, offsets_of(kept)
        places = ranges(ids.offsets[1:] - kept if self.side == "left" else ids.offsets[:-1], kept)
        # In this order, so that eos wins where only one token is left.
        has_bos, has_eos = ids.starts_with(self.bos_id) & (kept > 0), ids.ends_with(self.eos_id) & (kept > 0)
        places[edges[:-1][has_bos]] = ids.offsets[:-1][has_bos]
        places[edges[1:][has_eos] - 1] = ids.offsets[1:][has_eos] - 1
        return tokens.gather(places, kept)


@dataclass(frozen=True)
class TruncateKernel(Kernel):
    cuts: Mapping[SequenceColumn, Cut]
    total: int | None = None  # bounds a pair, or a prompt with each answer. It is also each cut's length.
    trim: str | None = None
    answers: tuple[str, ...] = ()  # of a preference, whether they are cut or not
    splits: tuple[str, ...] = (TRAIN,)  # in which a row that has nothing left to teach is dropped

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            changed: dict[str, pa.Array] = {}
            no_loss = np.zeros(batch.num_rows, bool)
            for column, kept in self._kept({column: column.lengths(batch) for column in self.cuts}).items():
                tokens = TokenRows.of(column, batch)
                if lost := len(tokens.ids.values) - int(kept.sum()):
                    tally.tokens_cut += lost
                    tally.warn(_lost_end(column), int(self.cuts[column].loses_end(tokens.ids, kept).sum()))
                    ends = int(column.bos) + int(column.eos)
                    is_emptied = (kept <= ends) & (tokens.ids.lengths > ends)
                    tally.warn(_no_text(column), int(is_emptied.sum()))
                    tokens = self.cuts[column].apply(tokens, kept)
                    changed |= tokens.to_arrow()
                no_loss |= tokens.without_loss()
            batch = with_columns(batch, batch.schema, changed)
            reasons = {"no_loss": no_loss}
            if self.answers:
                reasons["equal_answers"] = _equal(*(Ragged.of(batch, name) for name in self.answers))
            yield drop_for_reasons(batch, reasons, self.splits, tally)

    def _kept(self, lengths: dict[SequenceColumn, np.ndarray]) -> dict[SequenceColumn, np.ndarray]:
        if self.total is None:
            return {column: np.minimum(lengths[column], cut.length) for column, cut in self.cuts.items()}
        first, *others = preference(lengths) or lengths
        rest = np.max([lengths[column] for column in others], axis=0)
        if self.answers and self.cuts[first].side == "right":
            share = self.total  # a prompt and its answer are one text, which loses its end
        elif self.trim is None:
            share = (self.total + 1) // 2
        else:
            share = 1 if self.trim == first.name else self.total - 1
        kept = np.minimum(lengths[first], np.maximum(self.total - rest, share))
        return {first: kept, **{column: np.minimum(lengths[column], self.total - kept) for column in others}}


def _lost_end(column: SequenceColumn) -> Finding:
    return Finding(
        "eos_cut",
        f"a bos or an eos was cut off {column.name!r}. One is kept only if tokenize added it, and it is "
        "still the outermost token. Add other tokens after this step.",
    )


def _no_text(column: SequenceColumn) -> Finding:
    return Finding(
        "tokens_cut",
        f"all the text of {column.name!r} was cut, and at most its bos and eos are left. Raise the limit, or "
        "drop such rows first with filter_length.",
    )


def _equal(one: Ragged, other: Ragged) -> np.ndarray:
    equal = one.lengths == other.lengths
    rows = np.flatnonzero(equal)
    one, other = one.take(rows), other.take(rows)
    equal[rows] = np.diff(offsets_of(one.values != other.values)[one.offsets]) == 0
    return equal
