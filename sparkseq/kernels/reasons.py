"""What `Step.drop` does with conditions, for filters that are kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from sparkseq.kernels.base import Tally, in_splits


def drop_for_reasons(
    batch: pa.RecordBatch, reasons: Mapping[str, np.ndarray], splits: Sequence[str], tally: Tally
) -> pa.RecordBatch:
    """Drops each row of these splits for the first reason whose mask holds it."""
    droppable, kept = in_splits(batch, splits), np.ones(batch.num_rows, bool)
    for reason, mask in reasons.items():
        faulty = mask & droppable
        batch = tally.drop(batch, faulty[kept], reason)
        kept &= ~faulty
    return batch
