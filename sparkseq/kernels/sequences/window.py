"""One row for each window of a long sequence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import enumerate_items
from sparkseq.arrays.rows import RowError, with_columns
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.sizes import bounded, row_bytes
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.columns import BRANCH, TRAIN
from sparkseq.kernels.base import Kernel, Tally, in_splits
from sparkseq.kernels.filter import drop_for_reasons
from sparkseq.kernels.sequences.branches import extend_branches


@dataclass(frozen=True)
class WindowKernel(Kernel):
    regroups: ClassVar[bool] = True

    columns: tuple[SequenceColumn, ...]  # cut at the same places
    size: int
    stride: int
    drop_short_in: tuple[str, ...] = ()  # splits
    splits: tuple[str, ...] = (TRAIN,)  # in which a window with no loss token is dropped

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            too_short = in_splits(batch, self.drop_short_in) & (self._lengths(batch) < self.size)
            yield from self._cut(tally.drop(batch, too_short, "too_short"), tally)

    def _lengths(self, batch: pa.RecordBatch) -> np.ndarray:
        first, *others = self.columns
        lengths = first.lengths(batch)
        for column in others:
            found = column.lengths(batch)
            if (found != lengths).any():
                row = int((found != lengths).argmax())
                raise RowError(
                    f"column {first.name!r} has {lengths[row]:,} tokens but {column.name!r} has "
                    f"{found[row]:,}, so they cannot be cut at the same places. Name only one in 'columns'.",
                    batch,
                    row,
                )
        return lengths

    def _cut(self, batch: pa.RecordBatch, tally: Tally) -> Iterator[pa.RecordBatch]:
        tokens = [TokenRows.of(column, batch) for column in self.columns]
        lengths = tokens[0].ids.lengths
        later, tails = np.divmod(np.maximum(lengths - self.size, 0), self.stride)
        only_full = in_splits(batch, self.drop_short_in)
        sources, numbers = enumerate_items(1 + later + ((tails > 0) & ~only_full))
        tally.added += len(sources) - batch.num_rows
        tally.tokens_cut += int(tails[only_full].sum()) * len(tokens)

        starts = numbers * self.stride
        kept = np.minimum(lengths[sources] - starts, self.size)
        token_bytes = sum(each.ids.values.itemsize for each in tokens)
        cut = {name for column in self.columns for name in (column.name, *column.per_token)}
        for part in bounded(row_bytes(batch, without=cut)[sources] + kept * token_bytes):
            rows = sources[part]
            columns = {name: batch[name].take(rows) for name in batch.schema.names if name not in cut}
            columns[BRANCH] = extend_branches(columns[BRANCH], numbers[part])
            no_loss = np.zeros(len(rows), bool)
            for each in tokens:
                windows = each.parts(rows, starts[part], kept[part])
                columns |= windows.to_arrow()
                no_loss |= windows.without_loss()
            result = with_columns(batch, batch.schema, columns)
            yield drop_for_reasons(result, {"no_loss": no_loss}, self.splits, tally)
