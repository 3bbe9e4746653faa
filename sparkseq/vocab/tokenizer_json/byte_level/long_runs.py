"""Byte-pair merges for one run at a time, which suits runs that are long or few."""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from itertools import pairwise

import numpy as np

WINDOW = 1 << 16  # the most bytes that are merged at a time, as each takes some hundred bytes of memory


class LongRuns:
    """`sides` has the two ids that each merge joins, and `merged` the id that it makes."""

    def __init__(self, sides: np.ndarray, merged: np.ndarray) -> None:
        self._ranks = dict(zip(zip(*sides.T.tolist(), strict=True), range(len(sides)), strict=True))
        self._merged = merged.tolist()

    def merge(self, byte_ids: np.ndarray, out: np.ndarray) -> None:
        """Writes each piece's id at the place of its first byte, and -1 elsewhere.

        A sequence of pieces is BPE's result if each two neighbours are its result for their own
        text. So two windows can be joined at a piece that both have in the same place.
        """
        start = 0
        out[:WINDOW] = self._merge(byte_ids[:WINDOW].tolist())
        while start + WINDOW < len(out):
            step = int(np.flatnonzero(out[start : start + WINDOW * 7 // 8] >= 0)[-1])
            start += step
            following = self._merge(byte_ids[start : start + WINDOW].tolist())
            if not step or following[0] != out[start]:
                out[:] = self._merge(byte_ids.tolist())
                return
            out[start : start + WINDOW] = following

    def _merge(self, ids: list[int]) -> list[int]:
        rank_of, size = self._ranks.get, len(ids)
        waiting = [(rank, at) for at, rank in enumerate(map(rank_of, pairwise(ids))) if rank is not None]
        heapify(waiting)
        ids.append(-1)  # the neighbour of both ends
        before, after = list(range(-1, size)), list(range(1, size + 2))
        while waiting:
            rank, at = heappop(waiting)
            right = after[at]
            if rank_of((ids[at], ids[right])) == rank:  # or else an earlier merge took one of the two
                ids[at], ids[right] = self._merged[rank], -1
                after[at], before[after[right]] = after[right], at
                for left, right in ((before[at], at), (at, after[at])):
                    if (new := rank_of((ids[left], ids[right]))) is not None:
                        heappush(waiting, (new, left))
        return ids[:-1]
