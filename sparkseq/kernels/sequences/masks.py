from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import is_list, lengths_of, offsets_of
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.token_rows import count_loss
from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally


@dataclass(frozen=True)
class CheckMasksKernel(Kernel):
    """Stops at a loss mask that does not fit its ids."""

    columns: tuple[SequenceColumn, ...]

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for column in self.columns:
                count_loss(column, batch)
            yield batch


@dataclass(frozen=True)
class WarnOfNoLoss(Kernel):
    """Counts the rows in which the user's own labels or mask leave nothing to learn."""

    name: str
    ignored: int

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        finding = Finding(
            "no_loss",
            f"{self.name!r} is {self.ignored} for every token that is left, so a batch of such rows has a "
            "loss of NaN. They are kept. Raise the limit, or drop them with where.",
        )
        for batch in batches:
            items, edges = batch[self.name], np.arange(len(batch) + 1)
            while is_list(items.type):  # twice in a packed row
                items, edges = items.flatten(), offsets_of(lengths_of(items))[edges]
            teaches = items.to_numpy(zero_copy_only=False) != self.ignored
            is_idle = (np.diff(offsets_of(teaches)[edges]) == 0) & (np.diff(edges) > 0)
            tally.warn(finding, int(is_idle.sum()))
            yield batch
