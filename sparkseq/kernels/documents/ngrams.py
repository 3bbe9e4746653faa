"""How much of each document lies in word n-grams that it repeats."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import offsets_of
from sparkseq.kernels.documents.words import Words


class Repeats(NamedTuple):
    """The places of the n-grams that occur more than once in their document, in order."""

    places: np.ndarray
    ids: np.ndarray  # equal for the same n-gram in the same document
    counts: np.ndarray


class Ngrams:
    """An n-gram can repeat only where both (n-1)-grams in it do, so each n looks at fewer places."""

    def __init__(self, words: Words, documents: int) -> None:
        self._words, self._documents = words, documents
        self._characters_before = offsets_of(words.lengths)
        self._repeats = [_repeats(np.arange(len(words.ids)), words.rows, words.ids)]

    def top_characters(self, n: int) -> np.ndarray:
        """The characters, with spaces, in all occurrences of each document's commonest n-gram.

        The first wins a tie, also where none occurs twice.
        """
        firsts = np.searchsorted(self._words.rows, np.arange(self._documents + 1))
        place, times = firsts[:-1].copy(), (np.diff(firsts) >= n).astype(np.int64)
        places, _, counts = self._of_length(n)
        rows = self._words.rows[places]
        order = np.lexsort((-counts, rows))
        best = order[np.diff(rows[order], prepend=-1) > 0]
        place[rows[best]], times[rows[best]] = places[best], counts[best]
        return times * (self._characters(place, n) + n - 1)

    def repeated_characters(self, n: int) -> np.ndarray:
        """The characters, without spaces, in n-grams that came before. None is counted twice."""
        places, ids, _ = self._of_length(n)
        seen, again, free = set(), [], 0
        for place, gram in zip(places.tolist(), ids.tolist(), strict=True):
            if place < free:
                continue
            if gram in seen:
                again.append(place)
                free = place + n
            else:
                seen.add(gram)
        found = np.array(again, np.int64)
        return np.bincount(self._words.rows[found], self._characters(found, n), self._documents)

    def _characters(self, places: np.ndarray, n: int) -> np.ndarray:
        return self._characters_before.take(places + n, mode="clip") - self._characters_before[places]

    def _of_length(self, n: int) -> Repeats:
        while len(self._repeats) < n:
            places, ids, _ = self._repeats[-1]
            rows = self._words.rows[places]
            pairs = np.flatnonzero((np.diff(places) == 1) & (np.diff(rows) == 0))
            self._repeats.append(_repeats(places[pairs], ids[pairs], ids[pairs + 1]))
        return self._repeats[n - 1]


def number_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers that are equal where both arrays are. They count up from 0 in the order of first sight."""
    keys = first.astype(np.int64) << 32 | second
    return pc.dictionary_encode(pa.array(keys)).indices.to_numpy()


def _repeats(places: np.ndarray, first: np.ndarray, second: np.ndarray) -> Repeats:
    ids = number_pairs(first, second)
    counts = np.bincount(ids)[ids]
    again = np.flatnonzero(counts > 1)
    return Repeats(places[again], ids[again], counts[again])
