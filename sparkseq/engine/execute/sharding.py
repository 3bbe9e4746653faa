"""Which shard each row goes to, and in what order. Both depend on the data and the seed alone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.columns import POSITION, TRAIN
from sparkseq.engine.execute.frame import Extent
from sparkseq.errors import SparkseqError
from sparkseq.kernels.base import in_splits
from sparkseq.kernels.spark_hashes import row_hashes

# Enough shards to keep a few cores busy, each large enough to pack well and small enough to sort in memory.
_USUAL_SHARDS, _SMALLEST, _LARGEST = 8, 8 << 20, 64 << 20
_MOST_SHARDS = 1 << 21  # for each split
_ROUTED_ROW_BYTES = 40


@dataclass(frozen=True)
class PlannedShard:
    split: str | None  # None: rows of all splits
    index: int
    shuffled: bool


class ShardPlan:
    def __init__(
        self,
        extents: Mapping[str, Extent] | Extent,
        *,
        seed: int | None = None,
        shard_bytes: int | None = None,
    ) -> None:
        """One Extent in place of a mapping keeps all splits together. A `seed` shuffles `train`."""
        self.seed = seed
        self._groups: list[tuple[str | None, Extent, range]] = []
        groups = [(None, extents)] if isinstance(extents, Extent) else sorted(extents.items())
        self.count = 0
        for split, extent in groups or [(TRAIN, Extent())]:
            size = shard_bytes or min(max(math.ceil(extent.bytes / _USUAL_SHARDS), _SMALLEST), _LARGEST)
            count = max(1, min(math.ceil(extent.bytes / size), extent.rows, _MOST_SHARDS))
            self._groups.append((split, extent, range(self.count, self.count + count)))
            self.count += count

    @property
    def counts(self) -> dict[str | None, int]:
        return {split: len(numbers) for split, _, numbers in self._groups}

    def shard(self, number: int) -> PlannedShard:
        split, _, numbers = next(group for group in self._groups if number in group[2])
        return PlannedShard(split, number - numbers.start, self._shuffles(split))

    def places(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Each row's shard, by its number, and its rank there. Rows of equal rank go in source order."""
        positions = batch[POSITION].to_numpy()
        shards, ranks = np.full(len(batch), -1), positions.copy()
        for split, extent, numbers in self._groups:
            rows = slice(None) if split is None else in_splits(batch, [split])
            if self._shuffles(split):
                index = row_hashes(f"shard/{self.seed}", batch)[rows] % len(numbers)
                ranks[rows] = (row_hashes(f"order/{self.seed}", batch)[rows] >> 24) & ((1 << 40) - 1)
            else:
                width = math.ceil((extent.last - extent.first + 1) / len(numbers))
                index = ((positions[rows] - extent.first) // width).clip(0, len(numbers) - 1)
            shards[rows] = numbers.start + index
        if (shards < 0).any():
            raise SparkseqError("a row is in a split that no step announced; please report this fault.")
        return shards, ranks

    def _shuffles(self, split: str | None) -> bool:
        return split == TRAIN and self.seed is not None


class RoutePlan(ShardPlan):
    """Brings narrow rows side by side that agree in a column of hashes, none of which is negative."""

    def __init__(self, column: str, rows: int) -> None:
        super().__init__(Extent(rows, rows * _ROUTED_ROW_BYTES))
        self._column = column

    def places(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        routes = batch[self._column].to_numpy()
        return routes % self.count, routes
