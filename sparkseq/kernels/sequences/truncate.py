"""Cuts sequences down to a length, or a pair down to a total."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.lists import Sequences, lengths_of
from sparkseq.arrays.rows import with_columns
from sparkseq.kernels.base import Kernel, Tally


@dataclass(frozen=True)
class Cut:
    """How one column is cut, and the ids that survive at its ends."""

    length: int
    side: str = "right"
    bos_id: int | None = None
    eos_id: int | None = None

    def apply(self, sequences: Sequences, kept: np.ndarray) -> Sequences:
        lost = sequences.lengths - kept
        result = sequences.parts(np.arange(len(kept)), lost * (self.side == "left"), kept)
        # In this order, so that eos wins where only one token is left.
        if self.bos_id is not None:
            result.values[result.offsets[:-1][sequences.starts_with(self.bos_id)]] = self.bos_id
        if self.eos_id is not None:
            result.values[result.offsets[1:][sequences.ends_with(self.eos_id)] - 1] = self.eos_id
        return result


@dataclass(frozen=True)
class TruncateKernel(Kernel):
    cuts: Mapping[str, Cut]
    total: int | None = None  # bounds the sum of two columns, which is also each cut's length
    trim: str | None = None

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            lengths = {column: lengths_of(batch[column]) for column in self.cuts}
            changed = {}
            for column, kept in self._kept(lengths).items():
                sequences = Sequences.of(batch, column)
                if lost := len(sequences.values) - int(kept.sum()):
                    tally.tokens_cut += lost
                    changed[column] = self.cuts[column].apply(sequences, kept).to_arrow()
            yield with_columns(batch, batch.schema, changed)

    def _kept(self, lengths: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self.total is None:
            return {column: np.minimum(lengths[column], cut.length) for column, cut in self.cuts.items()}
        first, second = sorted(lengths, key=lambda column: column != self.trim)
        at_least = 1 if self.trim else (self.total + 1) // 2
        kept = np.minimum(lengths[first], np.maximum(self.total - lengths[second], at_least))
        return {first: kept, second: np.minimum(lengths[second], self.total - kept)}
