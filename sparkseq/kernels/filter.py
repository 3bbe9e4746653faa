"""What `Step.drop` does with Spark's conditions, for conditions that Python computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.kernels.base import Kernel, Tally, in_splits


@dataclass(frozen=True)
class FilterKernel(Kernel):
    """Drops each row of these splits for the first reason whose mask holds it."""

    reasons: Callable[[pa.RecordBatch], Mapping[str, np.ndarray | pa.Array]]
    splits: tuple[str, ...]

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        return (drop_for_reasons(batch, self.reasons(batch), self.splits, tally) for batch in batches)


def drop_for_reasons(
    batch: pa.RecordBatch, reasons: Mapping[str, np.ndarray], splits: tuple[str, ...], tally: Tally
) -> pa.RecordBatch:
    droppable, kept = in_splits(batch, splits), np.ones(batch.num_rows, bool)
    for reason, mask in reasons.items():
        faulty = droppable & (mask if isinstance(mask, np.ndarray) else np.array(mask.fill_null(False)))
        batch = tally.drop(batch, faulty[kept], reason)
        kept &= ~faulty
    return batch
