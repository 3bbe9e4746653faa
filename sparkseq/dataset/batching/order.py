"""An epoch as one numbered sequence of batches, which does not depend on ranks or workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa

from sparkseq.dataset.batching.pools import Pool, Pools, concatenate, permutation
from sparkseq.dataset.read.shard_reader import Shards
from sparkseq.errors import ConfigError

# Saved states depend on these: a change needs a new STATE_VERSION.
_BANDS_PER_DOUBLING = 12
_BUDGET_PER_GROUP = 256  # so that a pool has rows enough for well over a hundred batches


@dataclass(frozen=True)
class Side:
    """What makes up the width of one padded array of a batch."""

    columns: tuple[str, ...]
    least: int = 1


class Order(ABC):
    """Holds one pool's rows at a time, so batches are best read in ascending order."""

    def __init__(self, pools: Pools, columns: list[str], seed: tuple[int, int] | None) -> None:
        self._pools = pools
        self._columns = columns
        self._seed = seed
        self._held: tuple[tuple[int, int], pa.RecordBatch] | None = None
        self.rows = sum(pools.bundle_rows)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def size(self, batch: int) -> int:
        """The rows of a batch, found without reading any."""

    @abstractmethod
    def read(self, batch: int, start: int, stop: int) -> pa.RecordBatch:
        """The rows from `start` to `stop` of a batch."""

    @abstractmethod
    def _row_order(self, place: tuple[int, int], pool: Pool) -> np.ndarray | None: ...

    def _rows_of(self, place: tuple[int, int]) -> pa.RecordBatch:
        if self._held is None or self._held[0] != place:
            self._held = None
            pool = self._pools.of_bundle(place[0])[place[1]]
            rows, order = pool.read(self._columns), self._row_order(place, pool)
            self._held = place, rows if order is None else rows.take(order)
        return self._held[1]


class FixedSizeOrder(Order):
    """Every batch but the last is full, so a batch may lie across two pools."""

    def __init__(
        self, shards: Shards, columns: list[str], seed: tuple[int, int] | None, batch_size: int
    ) -> None:
        super().__init__(Pools(shards, seed), columns, seed)
        self._batch_size = batch_size
        self._bundle_starts = [0, *accumulate(self._pools.bundle_rows)]
        self._pool_starts: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return -(-self.rows // self._batch_size)

    def size(self, batch: int) -> int:
        return min(self._batch_size, self.rows - batch * self._batch_size)

    def read(self, batch: int, start: int, stop: int) -> pa.RecordBatch:
        position, end = batch * self._batch_size + start, batch * self._batch_size + stop
        parts = []
        while position < end:
            bundle, offset = _locate(self._bundle_starts, position)
            if bundle not in self._pool_starts:
                self._pool_starts = {bundle: [0, *accumulate(p.rows for p in self._pools.of_bundle(bundle))]}
            pool, offset = _locate(self._pool_starts[bundle], offset)
            parts.append(self._rows_of((bundle, pool)).slice(offset, end - position))
            position += parts[-1].num_rows
        return concatenate(parts)

    def _row_order(self, place: tuple[int, int], pool: Pool) -> np.ndarray | None:
        return None if self._seed is None else permutation(pool.rows, self._seed, "rows", *place)


class TokenBudget:
    """Cuts pools into batches of like rows. Counts them once: a pool keeps its rows in every epoch."""

    def __init__(self, shards: Shards, seed: int | None, sides: list[Side], max_tokens: int) -> None:
        self._shards = shards
        self._seed = None if seed is None else (seed,)
        self._sides = sides
        self._max_tokens = max_tokens
        pools = self.pools()
        self.counts: list[list[int]] = []
        widest = 0
        for bundle in range(len(pools.bundle_rows)):
            self.counts.append([])
            for pool in pools.of_bundle(bundle):
                widths = self.widths(pool)
                widest = max(widest, int(widths.max()))
                self.counts[-1].append(len(self.cut(widths)[1]) - 1)
        if widest > max_tokens:
            raise ConfigError(
                f"max_tokens is {max_tokens:,}, but the longest row needs {widest:,}. Raise max_tokens, "
                "or shorten the rows with filter_length, truncate or window."
            )

    def pools(self) -> Pools:
        return Pools(self._shards, self._seed, self._max_tokens // _BUDGET_PER_GROUP)

    def widths(self, pool: Pool) -> np.ndarray:
        """[side, row]"""
        lengths = [np.sum([pool.stored_lengths(c) for c in side.columns], axis=0) for side in self._sides]
        return np.maximum(lengths, np.array([[side.least] for side in self._sides]))

    def cut(self, widths: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """An order of the rows, and where its batches begin and end. Equal rows keep their order."""
        order = _alike_together(widths)
        widest = widths.max(axis=0)[order]
        edges = [0]
        while (start := edges[-1]) < len(widest):
            running = np.maximum.accumulate(widest[start : start + self._max_tokens // widest[start]])
            fitting = np.count_nonzero(running * np.arange(1, len(running) + 1) <= self._max_tokens)
            edges.append(start + max(1, int(fitting)))
        return order, edges


class TokenBudgetOrder(Order):
    def __init__(self, budget: TokenBudget, columns: list[str], seed: tuple[int, int] | None) -> None:
        super().__init__(budget.pools(), columns, seed)
        self._budget = budget
        self._places = [
            (int(bundle), int(pool))
            for bundle in permutation(len(budget.counts), seed, "bundles")
            for pool in permutation(len(budget.counts[bundle]), seed, "pools", bundle)
        ]
        self._starts = [0, *accumulate(budget.counts[bundle][pool] for bundle, pool in self._places)]
        self._plans: dict[tuple[int, int], tuple[np.ndarray, list[list[int]]]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def size(self, batch: int) -> int:
        _, first, end = self._find(batch)
        return end - first

    def read(self, batch: int, start: int, stop: int) -> pa.RecordBatch:
        place, first, _ = self._find(batch)
        return self._rows_of(place).slice(first + start, stop - start)

    def _find(self, batch: int) -> tuple[tuple[int, int], int, int]:
        index, offset = _locate(self._starts, batch)
        place = self._places[index]
        if place not in self._plans:
            pool = self._pools.of_bundle(place[0])[place[1]]
            mixed = permutation(pool.rows, self._seed, "rows", *place)
            order, edges = self._budget.cut(self._budget.widths(pool)[:, mixed])
            spans = [edges[i : i + 2] for i in permutation(len(edges) - 1, self._seed, "batches", *place)]
            self._plans = {place: (mixed[order], spans)}
        first, end = self._plans[place][1][offset]
        return place, first, end

    def _row_order(self, place: tuple[int, int], pool: Pool) -> np.ndarray:
        return self._plans[place][0]


def _alike_together(widths: np.ndarray) -> np.ndarray:
    """Sorts rows so that neighbours are of like width on every side."""
    if len(widths) == 1:
        return np.argsort(widths[0], kind="stable")
    # Narrow bands of the widest side, each walked from source-heavy rows to target-heavy ones or back.
    widest = widths.max(axis=0)
    fractions, exponents = np.frexp(widest)
    bands = exponents * _BANDS_PER_DOUBLING + (fractions * 2 * _BANDS_PER_DOUBLING).astype(np.int64)
    lean = widths[0] - widths[1:].max(axis=0)
    return np.lexsort((widest, np.where(bands % 2, -lean, lean), bands))


def _locate(starts: list[int], position: int) -> tuple[int, int]:
    index = bisect_right(starts, position) - 1
    return index, position - starts[index]
