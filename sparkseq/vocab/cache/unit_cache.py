"""The ids of the units seen so far, within a bound. A unit is a word, or a part of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, byte_slices, text_buffers
from sparkseq.vocab.cache.int_table import IntTable

MOST_UNITS = 600_000
MOST_BYTES = 24 << 20  # of text and ids; the table and each unit's numbers can take 60 MB more

_FACTORS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93], np.uint64)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class UnitCache:
    """When full it starts afresh: frequent units are back after one batch.

    `solve` gives the ids of new units, followed by `numbers` arrays with a float for each unit.
    """

    def __init__(self, solve: Callable[[pa.Array], Sequence[Any]], numbers: int = 0) -> None:
        self._solve, self._number_count = solve, numbers
        self._clear()

    def _clear(self) -> None:
        self._slots, self._count = IntTable(np.empty(0, np.uint64), np.empty(0, np.int32)), 0
        self._texts = Ragged(np.empty(0, np.uint8), np.zeros(1, np.int64))
        self._ids = Ragged.from_lists([])
        self._numbers = [np.empty(0, np.float32)] * self._number_count

    def encode(self, units: pa.Array, offsets: np.ndarray) -> Ragged:
        """The ids of rows that begin at these `offsets` in `units`."""
        (known,), slots = self.find(units)
        by_unit = known.take(slots)
        return Ragged(by_unit.values, by_unit.offsets[offsets])

    def find(self, units: pa.Array) -> tuple[Sequence[Any], np.ndarray]:
        """All that is known, in the form that `solve` gives, and each unit's place in it."""
        encoded = units.dictionary_encode()
        distinct = encoded.dictionary
        hashes = _hashes(distinct)
        slots = self._slots.find(hashes)
        # A hash only suggests a slot. A unit that differs from the one there is solved again.
        hits = np.flatnonzero(slots >= 0)
        suggested = byte_slices(self._texts.values, self._texts.offsets[: self._count + 1]).take(slots[hits])
        slots[hits[~pc.equal(suggested, distinct.take(hits)).to_numpy(zero_copy_only=False)]] = -1

        missing = np.flatnonzero(slots < 0)
        if len(missing):
            slots[missing] = self._count + np.arange(len(missing))
            self._add(distinct.take(missing))
        count = self._count
        ids = Ragged(self._ids.values[: self._ids.offsets[count]], self._ids.offsets[: count + 1])
        known = ids, *(numbers[:count] for numbers in self._numbers)
        if count > MOST_UNITS or self._texts.offsets[count] + ids.values.nbytes > MOST_BYTES:
            self._clear()
        else:
            # The table comes last, so that an interrupt leaves no slot that points at nothing.
            self._slots = self._slots.plus(hashes[missing], slots[missing])
        return known, slots.take(encoded.indices.to_numpy())

    def _add(self, units: pa.Array) -> None:
        (ids, *numbers), count = self._solve(units), self._count
        self._texts = _with_rows(self._texts, count, Ragged(*text_buffers(units)))
        self._ids = _with_rows(self._ids, count, ids)
        self._numbers = [
            _with_items(old, count, new) for old, new in zip(self._numbers, numbers, strict=True)
        ]
        self._count += len(units)


def _with_rows(rows: Ragged, count: int, new: Ragged) -> Ragged:
    end = int(rows.offsets[count])
    return Ragged(
        _with_items(rows.values, end, new.values), _with_items(rows.offsets, count, new.offsets + end)
    )


def _with_items(items: np.ndarray, count: int, new: np.ndarray) -> np.ndarray:
    """With `new` after the first `count` items. Spare room saves copying them all for each batch."""
    end = count + len(new)
    if end > len(items):
        old, items = items, np.empty(2 * end, items.dtype)
        items[:count] = old[:count]
    items[count:end] = new
    return items


def _hashes(units: pa.Array) -> np.ndarray:
    """Non-zero, from each unit's size and its first, middle and last eight bytes."""
    data, offsets = text_buffers(units)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    eights = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
    sizes = np.diff(offsets)
    masks, spare = _MASKS[np.minimum(sizes, 8)], np.maximum(sizes - 8, 0)
    hashes = sizes.astype(np.uint64)
    for factor, skipped in zip(_FACTORS, (0, spare >> 1, spare), strict=True):
        hashes += eights[offsets[:-1] + skipped] & masks
        hashes *= factor
        hashes ^= hashes >> np.uint64(32)
    return hashes | np.uint64(1)
