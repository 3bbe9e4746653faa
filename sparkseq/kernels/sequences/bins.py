"""Which examples share a row. Each function gives every example the number of its row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sparkseq.arrays.ragged import enumerate_items, offsets_of

REPACKS = 3
GOOD_ENOUGH = 1.001  # times the least possible number of rows
POOR_WAVES = 4  # a filling ends after this many waves that each served under one open row in 20
SLOTS_FOR_WAVES = 2  # dealing leaves each row room for this many examples, to be chosen with care


def best_fit(sizes: Sequence[np.ndarray], capacities: Sequence[int]) -> np.ndarray:
    """Few rows, numbered in the order of their first examples.

    `sizes` holds the examples' lengths (int64) in each column, none above that column's capacity.
    """
    rows = _fill_rows(sizes, capacities)
    least = max(_rows_needed(sizes, capacities))
    for _ in range(REPACKS):
        used = np.bincount(rows) > 0
        if np.count_nonzero(used) <= least * GOOD_ENOUGH:
            break
        # Rows with gaps hold examples of all sizes, which often fit together better another way.
        full = [np.bincount(rows, size) == room for size, room in zip(sizes, capacities, strict=True)]
        loose = used & ~np.any(full, axis=0)
        again = np.flatnonzero(loose[rows])
        repacked = _fill_rows([size[again] for size in sizes], capacities)
        if repacked.max(initial=0) + 1 >= np.count_nonzero(loose):
            break
        rows[again] = repacked + len(used)
    return _by_first_example(rows)


def in_order(sizes: np.ndarray, capacity: int) -> np.ndarray:
    """Each row takes the next examples while they fit. One that is too long gets a row to itself."""
    offsets, count = offsets_of(sizes), len(sizes)
    # From an example that starts a row to the one that starts the next; each pass doubles the jump.
    jump = np.searchsorted(offsets, offsets + capacity, "right") - 1
    jump = np.minimum(np.maximum(jump, np.arange(1, count + 2)), count)
    firsts = np.zeros(1, np.int64)
    while firsts[-1] < count:
        firsts, jump = np.concatenate([firsts, jump[firsts]]), jump[jump]
    return np.searchsorted(firsts, np.arange(count), "right") - 1


def stable_order(*keys: np.ndarray) -> np.ndarray:
    """Sorts by the first key, then by the next. In short digits, which numpy sorts in linear time."""
    digits = []
    for key in reversed(keys):
        lowest = key.min(initial=0)
        bits = int(key.max(initial=0) - lowest).bit_length()
        digit = np.uint8 if bits <= 8 else np.uint16
        digits += [((key - lowest) >> shift).astype(digit) for shift in range(0, bits, 16)]
    return np.lexsort(digits) if digits else np.arange(len(keys[0]))


def _fill_rows(sizes: Sequence[np.ndarray], capacities: Sequence[int]) -> np.ndarray:
    rows, opened = np.full(len(sizes[0]), -1), 0
    waiting = np.flatnonzero(sum(sizes))
    while len(waiting):
        filling = _Filling([size[waiting] for size in sizes], capacities)
        found = filling.run()
        rows[waiting] = np.where(found < 0, -1, found + opened)
        waiting, opened = waiting[found < 0], opened + filling.count
    empty = np.flatnonzero(rows < 0)
    rows[empty] = np.arange(len(empty)) % max(opened, 1)
    return rows


class _Filling:
    """Opens the least possible number of rows with the largest examples, and fills all of them at once.

    In each wave, a row takes an example that closes it exactly, or else a long one that fits. The
    `main` column is the one that needs most rows, so its gaps are the waste. All others count as one
    `side`, which only has to fit.
    """

    def __init__(self, sizes: list[np.ndarray], capacities: Sequence[int]) -> None:
        needs = _rows_needed(sizes, capacities)
        self.count = max(needs)
        others = list(zip(sizes, capacities, strict=True))
        main, room = others.pop(needs.index(self.count))
        self._side_room = max((capacity for _, capacity in others), default=room)
        side = np.zeros_like(main)
        for size, capacity in others:
            side = np.maximum(side, -(-size * self._side_room // capacity))
        self._side_per_main = int(side.sum()) / int(main.sum())
        self._row_of = np.full(len(main), -1)

        # The examples that still wait, longest first.
        self._examples = stable_order(-main, -side)
        self._main, self._side = main[self._examples], side[self._examples]

        self._free, self._side_free = np.full(self.count, room), np.full(self.count, self._side_room)
        self._wanted = self._free.copy()  # the longest example that a row will try next
        bulk = self._main + self._side * room // self._side_room
        self._put(stable_order(-bulk)[: self.count], np.arange(self.count))

    def run(self) -> np.ndarray:
        """Each example's row, or -1 if it found none."""
        rows, poor = np.arange(self.count), 0
        while poor < POOR_WAVES and len(rows := self._still_open(rows)):
            before = len(self._examples)
            if not self._deal(rows):
                self._close(rows)
                self._add(self._still_open(rows))
            poor += (before - len(self._examples)) * 20 < len(rows)
        return self._row_of

    def _still_open(self, rows: np.ndarray) -> np.ndarray:
        if not len(self._examples):
            return rows[:0]
        return rows[(self._wanted[rows] >= self._main[-1]) & (self._side_free[rows] >= self._side.min())]

    def _deal(self, rows: np.ndarray) -> bool:
        """Does many waves in one, as long as any example would fit. False if that is not worth it."""
        slots = np.minimum(
            self._free[rows] // max(self._main[0], 1), self._side_free[rows] // max(self._side.max(), 1)
        )
        slots = np.maximum(slots - SLOTS_FOR_WAVES, 0)
        if slots.sum() < len(rows):
            return False
        owners, turns = enumerate_items(np.minimum(slots, len(self._examples)))
        targets = rows[owners[stable_order(turns)]][: len(self._examples)]
        self._put(np.arange(len(targets)), targets)
        return True

    def _close(self, rows: np.ndarray) -> None:
        """Gives rows an example of just the length that they have left."""
        rows = rows[self._free[rows] <= self._main[0]]
        rows = rows[stable_order(-self._free[rows], -self._side_free[rows])]
        free = self._free[rows]
        # Set far apart, so that rows that find none of their length do not push the next ones along.
        apart = -free * (len(self._examples) + len(rows))
        picks = _one_each(self._first_within(free, self._side_free[rows]) + apart) - apart
        found = (picks < len(self._examples)) & (self._main.take(picks, mode="clip") == free)
        self._put(picks[found], rows[found])

    def _add(self, rows: np.ndarray) -> None:
        """Gives rows the longest examples that leave a gap which a waiting example could close."""
        if not len(rows):
            return
        waiting, ascending = len(self._examples), -self._main
        short = np.searchsorted(ascending, -(self._free[rows] // 2))
        scattered = short + (rows * 40503 % 65536) * (waiting - short) // 65536
        gaps = np.append(self._main, 0)[scattered]
        wanted = np.minimum(self._wanted[rows], self._free[rows] - gaps)

        order = stable_order(-wanted, -self._side_free[rows])
        picks = _one_each(np.searchsorted(ascending, -wanted[order]))
        lengths = self._main[picks[picks < waiting]]
        rows = rows[order[: len(lengths)]]

        # Among the examples of its length, a row takes one that leaves enough side for those to come.
        to_come = ((self._free[rows] - lengths) * self._side_per_main).astype(np.int64)
        spare = self._side_free[rows] - to_come
        order = stable_order(-lengths, -spare)
        rows, picks = rows[order], _one_each(self._first_within(lengths, np.maximum(spare[order], 0)))
        rivals_after = np.searchsorted(-lengths, -lengths, "right") - np.arange(len(rows))
        picks = np.minimum(picks, np.searchsorted(ascending, -lengths, "right") - rivals_after)

        missed = self._side[picks] > self._side_free[rows]
        hopeful = 2 * lengths[missed] * self._side_free[rows[missed]] // self._side[picks[missed]]
        self._wanted[rows[missed]] = np.minimum(lengths[missed] - 1, hopeful)
        self._put(picks[~missed], rows[~missed])

    def _first_within(self, main: np.ndarray, side: np.ndarray) -> np.ndarray:
        scale = self._side_room + 1
        return np.searchsorted(-(self._main * scale + self._side), -(main * scale + side))

    def _put(self, picks: np.ndarray, rows: np.ndarray) -> None:
        self._row_of[self._examples[picks]] = rows
        self._free -= np.bincount(rows, self._main[picks], self.count).astype(np.int64)
        self._side_free -= np.bincount(rows, self._side[picks], self.count).astype(np.int64)
        self._wanted[rows] = self._free[rows]
        waits = np.ones(len(self._examples), bool)
        waits[picks] = False
        left = np.flatnonzero(waits)
        self._examples, self._main, self._side = self._examples[left], self._main[left], self._side[left]


def _one_each(choices: np.ndarray) -> np.ndarray:
    """Moves each of these ascending choices on to the first place that none before it has taken."""
    turns = np.arange(len(choices))
    return np.maximum.accumulate(choices - turns) + turns


def _rows_needed(sizes: Sequence[np.ndarray], capacities: Sequence[int]) -> list[int]:
    return [-(-int(size.sum()) // capacity) for size, capacity in zip(sizes, capacities, strict=True)]


def _by_first_example(rows: np.ndarray) -> np.ndarray:
    counts = np.bincount(rows)
    firsts = stable_order(rows)[offsets_of(counts[counts > 0])[:-1]]
    numbers = np.zeros(len(counts), np.int64)
    numbers[rows[np.sort(firsts)]] = np.arange(len(firsts))
    return numbers[rows]
