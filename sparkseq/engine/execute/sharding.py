"""Which shard each row goes to, and in what order. Both depend on the data and the seed alone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sparkseq.columns import BRANCH, HIDDEN_PREFIX, POSITION, TRAIN
from sparkseq.engine.execute.frame import Extent, Frame
from sparkseq.engine.spark.sql import Column, DataFrame, F, lookup, row_hash

# The shard's number above the row's rank in it: Spark sorts fastest on a first key that rarely ties.
SORT_KEY = HIDDEN_PREFIX + "sort"
RANK_BITS = 40

# Enough shards to keep a few cores busy, each large enough to pack well and small enough to sort in memory.
_USUAL_SHARDS, _SMALLEST, _LARGEST = 8, 8 << 20, 64 << 20
_MOST_SHARDS = 1 << 21  # for each split, so that a shard's number fits above RANK_BITS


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
        self._groups: list[tuple[str | None, Extent, int]] = []
        self.shards: list[PlannedShard] = []
        groups = [(None, extents)] if isinstance(extents, Extent) else sorted(extents.items())
        for split, extent in groups or [(TRAIN, Extent())]:
            size = shard_bytes or min(max(math.ceil(extent.bytes / _USUAL_SHARDS), _SMALLEST), _LARGEST)
            count = max(1, min(math.ceil(extent.bytes / size), extent.rows, _MOST_SHARDS))
            self._groups.append((split, extent, count))
            self.shards += [PlannedShard(split, index, self._shuffles(split)) for index in range(count)]

    def arrange(self, frame: Frame) -> DataFrame:
        """The rows with SORT_KEY: a shard to a task, in order."""
        key: Column = F.lit(None).cast("bigint")
        first_shard = 0
        for split, extent, count in self._groups:
            index, rank = self._shuffled(count) if self._shuffles(split) else _in_order(extent, count)
            own = F.shiftleft((index + first_shard).cast("bigint"), RANK_BITS) + rank
            key = own if split is None else F.when(frame.split == split, own).otherwise(key)
            first_shard += count
        slot = lookup(_one_key_per_partition(first_shard), F.shiftright(F.col(SORT_KEY), RANK_BITS))
        keyed = frame.df.withColumn(SORT_KEY, key)
        return keyed.repartition(first_shard, slot).sortWithinPartitions(SORT_KEY, POSITION, BRANCH)

    def _shuffles(self, split: str | None) -> bool:
        return split == TRAIN and self.seed is not None

    def _shuffled(self, count: int) -> tuple[Column, Column]:
        rank = F.shiftrightunsigned(row_hash(f"order/{self.seed}"), 64 - RANK_BITS)
        return F.pmod(row_hash(f"shard/{self.seed}"), F.lit(count)), rank


def _in_order(extent: Extent, count: int) -> tuple[Column, Column]:
    width = math.ceil((extent.last - extent.first + 1) / count)
    offset = F.greatest(F.col(POSITION) - extent.first, F.lit(0))
    index = F.least(F.floor(offset / width), F.lit(count - 1))
    return index, F.least(offset - index * width, F.lit((1 << RANK_BITS) - 1))


def _one_key_per_partition(count: int) -> list[int]:
    """Keys that Spark's hash sends to partitions 0, 1, 2... This only evens out the tasks."""
    keys = np.zeros(count, np.int64)
    tried, missing = 0, np.ones(count, bool)
    while missing.any():
        candidates = np.arange(tried, tried + 4 * count + 64)
        partitions = spark_hash(candidates) % count
        fresh = missing[partitions]
        keys[partitions[fresh]] = candidates[fresh]
        missing[partitions] = False
        tried += len(candidates)
    return keys.tolist()


def spark_hash(values: np.ndarray) -> np.ndarray:
    """Spark's `hash` of bigints: 32-bit MurmurHash3 with seed 42."""

    def rotated(x: np.ndarray, bits: int) -> np.ndarray:
        return (x << np.uint32(bits)) | (x >> np.uint32(32 - bits))

    state = np.full(len(values), 42, np.uint32)
    for half in (values.astype(np.uint32), (values >> 32).astype(np.uint32)):
        mixed = rotated(half * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
        state = rotated(state ^ mixed, 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(8)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ (state >> np.uint32(shift))) * np.uint32(factor)
    return state.astype(np.int32).astype(np.int64)
