"""Deals an epoch's batches to ranks: a contiguous range each, and equally many steps."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from sparkseq.dataset.batching.order import Order


class _Stretch(NamedTuple):
    """Whole batches, or some rows of one batch."""

    batches: range
    rows: range | None = None


class Deal:
    """What is left of an epoch, spread over `world_size` ranks. Every rank works out the same deal."""

    def __init__(self, order: Order, runs: list[_Stretch], world_size: int, drop_last: bool) -> None:
        self._order = order
        self._world_size = world_size
        self._drop_last = drop_last
        self._hold(runs)
        if drop_last:
            self.steps = self._starts[-1] // world_size
        else:
            self.steps = -(-self._starts[-1] // world_size)
            self._split_tail(self.steps * world_size - self._starts[-1])

    @classmethod
    def of_epoch(
        cls, order: Order, batches: int, taken: Iterable[tuple[int, int]], world_size: int, drop_last: bool
    ) -> Deal:
        """`taken` lists the world size and the steps of each earlier part of this epoch."""
        runs = [_Stretch(range(batches))]
        for earlier_size, steps in taken:
            runs = cls(order, runs, earlier_size, drop_last)._left_after(steps)
        return cls(order, runs, world_size, drop_last)

    @property
    def is_all_dropped(self) -> bool:
        return not self.steps and bool(self._starts[-1])

    def piece(self, rank: int, step: int) -> tuple[int, range] | None:
        """A batch and which of its rows, or None where the rank needs filler."""
        share = self._share(rank)
        return self._piece(share[step]) if step < len(share) else None

    def _share(self, rank: int) -> range:
        each, spare = (self.steps, 0) if self._drop_last else divmod(self._starts[-1], self._world_size)
        start = rank * each + min(rank, spare)
        return range(start, start + each + (rank < spare))

    def _left_after(self, steps: int) -> list[_Stretch]:
        shares = [self._share(rank) for rank in range(self._world_size)]
        left = [run for share in shares for run in self._between(share.start + steps, share.stop)]
        return left + self._between(shares[-1].stop, self._starts[-1])

    def _split_tail(self, missing: int) -> None:
        """Makes `missing` more pieces out of the last batches, as far as their rows allow."""
        if not missing or self._order.rows == len(self._order):
            return
        pieces: dict[int, tuple[int, range]] = {}
        possible = 0
        for position in reversed(range(self._starts[-1])):
            if possible >= missing and position < self._starts[-1] - self._world_size:
                break
            batch, rows = self._piece(position)
            if len(rows) > 1:
                pieces[position] = batch, rows
                possible += len(rows) - 1

        parts = dict.fromkeys(pieces, 1)
        largest = [(-float(len(rows)), -position) for position, (_, rows) in pieces.items()]
        heapq.heapify(largest)
        for _ in range(min(missing, possible)):
            position = -largest[0][1]
            parts[position] += 1
            heapq.heapreplace(largest, (-len(pieces[position][1]) / parts[position], -position))

        runs, done = [], 0
        for position, (batch, rows) in sorted(pieces.items()):
            edges = [len(rows) * part // parts[position] for part in range(parts[position] + 1)]
            runs += self._between(done, position)
            runs += [_Stretch(range(batch, batch + 1), rows[a:b]) for a, b in pairwise(edges)]
            done = position + 1
        self._hold(runs + self._between(done, self._starts[-1]))

    def _hold(self, runs: list[_Stretch]) -> None:
        self._runs = runs
        self._starts = [0, *accumulate(len(run.batches) for run in runs)]

    def _piece(self, position: int) -> tuple[int, range]:
        index = bisect_right(self._starts, position) - 1
        batches, rows = self._runs[index]
        batch = batches[position - self._starts[index]]
        return batch, rows or range(self._order.size(batch))

    def _between(self, start: int, stop: int) -> list[_Stretch]:
        runs = []
        while start < stop:
            index = bisect_right(self._starts, start) - 1
            run, offset = self._runs[index], self._starts[index]
            runs.append(_Stretch(run.batches[start - offset : stop - offset], run.rows))
            start += len(runs[-1].batches)
        return runs
