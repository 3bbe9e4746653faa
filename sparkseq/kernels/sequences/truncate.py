"""Cuts sequences down to a length, or a pair down to a total."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import offsets_of, ranges
from sparkseq.arrays.rows import with_columns
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.kernels.base import Kernel, Tally


@dataclass(frozen=True)
class Cut:
    """How one column is cut, and the ids that survive at its ends."""

    length: int
    side: str = "right"
    bos_id: int | None = None
    eos_id: int | None = None

    def apply(self, tokens: TokenRows, kept: np.ndarray) -> TokenRows:
        ids, edges = tokens.ids, offsets_of(kept)
        places = ranges(ids.offsets[1:] - kept if self.side == "left" else ids.offsets[:-1], kept)
        # In this order, so that eos wins where only one token is left.
        has_bos, has_eos = ids.starts_with(self.bos_id), ids.ends_with(self.eos_id)
        places[edges[:-1][has_bos]] = ids.offsets[:-1][has_bos]
        places[edges[1:][has_eos] - 1] = ids.offsets[1:][has_eos] - 1
        return tokens.gather(places, kept)


@dataclass(frozen=True)
class TruncateKernel(Kernel):
    cuts: Mapping[SequenceColumn, Cut]
    total: int | None = None  # bounds the sum of two columns, which is also each cut's length
    trim: str | None = None

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            changed: dict[str, pa.Array] = {}
            for column, kept in self._kept({column: column.lengths(batch) for column in self.cuts}).items():
                tokens = TokenRows.of(column, batch)
                if lost := len(tokens.ids.values) - int(kept.sum()):
                    tally.tokens_cut += lost
                    changed |= self.cuts[column].apply(tokens, kept).to_arrow()
            yield with_columns(batch, batch.schema, changed)

    def _kept(self, lengths: dict[SequenceColumn, np.ndarray]) -> dict[SequenceColumn, np.ndarray]:
        if self.total is None:
            return {column: np.minimum(lengths[column], cut.length) for column, cut in self.cuts.items()}
        first, second = sorted(lengths, key=lambda column: column.name != self.trim)
        at_least = 1 if self.trim else (self.total + 1) // 2
        kept = np.minimum(lengths[first], np.maximum(self.total - lengths[second], at_least))
        return {first: kept, second: np.minimum(lengths[second], self.total - kept)}
