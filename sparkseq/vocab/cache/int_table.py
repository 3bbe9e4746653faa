"""A hash table that takes whole arrays of keys at once."""

from __future__ import annotations

import numpy as np

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class IntTable:
    """Non-zero uint64 keys to int32 values, by linear probing. It is never more than a third full."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        bits = (4 * len(keys) + 1).bit_length()
        self._shift, self._mask, self._count = np.uint64(64 - bits), (1 << bits) - 1, 0
        self._keys = np.zeros(1 << bits, np.uint64)
        self._values = np.full(1 << bits, -1, np.int32)
        self._insert(keys, values)

    def plus(self, keys: np.ndarray, values: np.ndarray) -> IntTable:
        """This table with more keys, or a larger one. A key that comes twice keeps one of its values."""
        if 3 * (self._count + len(keys)) > len(self._keys):
            used = np.flatnonzero(self._keys)
            return IntTable(np.append(self._keys[used], keys), np.append(self._values[used], values))
        self._insert(keys, values)
        return self

    def _insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._count += len(keys)
        slots = self._home(keys)
        while len(keys):
            is_free = self._keys[slots] == 0
            self._keys[slots[is_free]] = keys[is_free]  # of several that want one slot, one gets it
            won = self._keys[slots] == keys
            self._values[slots[won]] = values[won]
            keys, values, slots = keys[~won], values[~won], (slots[~won] + 1) & self._mask

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's value, or -1."""
        slots = self._home(keys)
        values = self._values.take(slots)
        searching = np.flatnonzero((self._keys.take(slots) != keys) & (values >= 0))
        keys, slots = keys.take(searching), slots.take(searching)
        while len(searching):
            slots = (slots + 1) & self._mask
            values[searching] = found = self._values.take(slots)
            left = np.flatnonzero((self._keys.take(slots) != keys) & (found >= 0))
            searching, keys, slots = searching.take(left), keys.take(left), slots.take(left)
        return values

    def _home(self, keys: np.ndarray) -> np.ndarray:
        slots = keys * _SPREAD
        slots >>= self._shift
        return slots.view(np.int64)
