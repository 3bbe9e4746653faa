"""The ids of the units seen so far, within a bound."""

from __future__ import annotations

from collections.abc import Callable
from itertools import repeat

import numpy as np
import pyarrow as pa

from sparkseq.vocab.fast.unigram import Solved
from sparkseq.vocab.ragged import Ragged

MOST_UNITS = 400_000
MOST_BYTES = 32 << 20  # of units and ids; with the cost of each entry, a full cache takes about 80 MB


class Cache:
    """When full it starts afresh: frequent units are back after one batch."""

    def __init__(self, solve: Callable[[pa.Array], Solved]) -> None:
        self._solve = solve
        self._clear()

    def _clear(self) -> None:
        self._slots: dict[bytes, int] = {}
        self._bytes = 0
        self.solved = Solved(Ragged.from_lists([]), np.empty(0, np.float32), np.empty(0, np.float32))

    def find(self, units: pa.Array) -> tuple[np.ndarray, int]:
        """Each unit's place in `solved`, until the next call, and how many bytes had to be solved."""
        if len(self._slots) > MOST_UNITS or self._bytes > MOST_BYTES:
            self._clear()
        encoded = units.dictionary_encode()
        keys = encoded.dictionary.to_numpy(zero_copy_only=False)
        slots = np.fromiter(map(self._slots.get, keys, repeat(-1)), np.int64, len(keys))
        missing = np.flatnonzero(slots < 0)
        new = encoded.dictionary.take(missing)
        if len(new):
            slots[missing] = self._add(new)
            self._slots.update(zip(keys[missing], slots[missing].tolist(), strict=True))
        return slots.take(encoded.indices.to_numpy()), new.nbytes - 8 * len(new)

    def _add(self, units: pa.Array) -> np.ndarray:
        old, new = self.solved, self._solve(units)
        self._bytes += units.nbytes + new.ids.values.nbytes
        self.solved = Solved(
            Ragged.concat([old.ids, new.ids]),
            np.concatenate([old.limits, new.limits]),
            np.concatenate([old.depths, new.depths]),
        )
        return np.arange(len(old.limits), len(self.solved.limits))
