"""The ids of the units seen so far, within a bound."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, text_buffers
from sparkseq.vocab.spm.fast.int_table import IntTable
from sparkseq.vocab.spm.fast.unigram import Solved

MOST_UNITS = 600_000
MOST_BYTES = 24 << 20  # of text and ids; the table and each unit's numbers can take 60 MB more

_FACTORS = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93], np.uint64)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class Cache:
    """When full it starts afresh: frequent units are back after one batch."""

    def __init__(self, solve: Callable[[pa.Array], Solved]) -> None:
        self._solve = solve
        self._clear()

    def _clear(self) -> None:
        self._slots = IntTable(np.empty(0, np.uint64), np.empty(0, np.int32))
        nothing = Solved(Ragged.from_lists([]), np.empty(0, np.float32), np.empty(0, np.float32))
        self._solved, self._units = nothing, pa.array([], pa.large_binary())

    def find(self, units: pa.Array) -> tuple[Solved, np.ndarray]:
        """All that is known, and each unit's place in it."""
        encoded = units.dictionary_encode()
        distinct = encoded.dictionary
        hashes = _hashes(distinct)
        slots = self._slots.find(hashes)
        # A hash only suggests a slot. A unit that differs from the one there is solved again.
        hits = np.flatnonzero(slots >= 0)
        is_same = pc.equal(self._units.take(slots[hits]), distinct.take(hits)).to_numpy(zero_copy_only=False)
        slots[hits[~is_same]] = -1

        missing = np.flatnonzero(slots < 0)
        slots[missing] = len(self._units) + np.arange(len(missing))
        solved = (
            self._add(distinct.take(missing), hashes[missing], slots[missing])
            if len(missing)
            else self._solved
        )
        return solved, slots.take(encoded.indices.to_numpy())

    def _add(self, new_units: pa.Array, hashes: np.ndarray, slots: np.ndarray) -> Solved:
        old, new = self._solved, self._solve(new_units)
        solved = Solved(
            Ragged.concat([old.ids, new.ids]),
            np.concatenate([old.limits, new.limits]),
            np.concatenate([old.depths, new.depths]),
        )
        size = self._units.nbytes + new_units.nbytes + solved.ids.values.nbytes
        if len(solved.limits) > MOST_UNITS or size > MOST_BYTES:
            self._clear()
        else:
            # The table comes last, so that an interrupt leaves no slot that points at nothing.
            self._solved, self._units = solved, pa.concat_arrays([self._units, new_units])
            self._slots = self._slots.plus(hashes, slots)
        return solved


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
