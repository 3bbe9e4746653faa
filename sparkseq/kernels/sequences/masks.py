from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.token_rows import count_loss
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
