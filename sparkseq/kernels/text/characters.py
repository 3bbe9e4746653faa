"""A text column as one array of code points, so that rules about characters run in numpy."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Where `str.split` splits, as the inside of a character class that Java and RE2 read alike.
SPACES = r"\t-\r\x1c-\x20\x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
# The scripts that are written without spaces, as the inside of an RE2 class.
UNSPACED = "".join(
    rf"\p{{{script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
)
# What is left when text is compared loosely.
SIGNIFICANT = r"[^\p{P}\p{Z}\p{Cc}\p{Cf}]"


@dataclass(frozen=True)
class Characters:
    codes: np.ndarray  # uint32
    offsets: np.ndarray  # row i is codes[offsets[i]:offsets[i + 1]]

    @classmethod
    def of(cls, texts: pa.Array) -> Characters:
        """A null counts as empty."""
        texts = texts.fill_null("")
        whole = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")[0].as_py()
        offsets = np.concatenate([[0], np.cumsum(pc.utf8_length(texts).to_numpy(), dtype=np.int64)])
        return cls(np.frombuffer(whole.encode("utf-32-le"), "<u4"), offsets)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def text(self, row: int) -> str:
        return self.codes[self.offsets[row] : self.offsets[row + 1]].tobytes().decode("utf-32-le")

    def matching(self, character_class: str) -> np.ndarray:
        """For each character, whether it is in this RE2 class. Each distinct one is tested once."""
        codes, letters = self._alphabet
        table = np.zeros(codes.max(initial=0) + 1, bool)
        table[codes] = pc.match_substring_regex(letters, character_class).to_numpy(zero_copy_only=False)
        return table.take(self.codes)

    def keep(self, mask: np.ndarray) -> Characters:
        return Characters(self.codes[mask], np.concatenate([[0], np.cumsum(self.count(mask))]))

    def count(self, mask: np.ndarray) -> np.ndarray:
        """For each row, how many of its characters the mask holds."""
        counts = np.zeros(len(self.offsets) - 1, np.int64)
        filled = self.lengths > 0
        counts[filled] = np.add.reduceat(mask, self.offsets[:-1][filled], dtype=np.int32)
        return counts

    def rows_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, positions, side="right") - 1

    def count_words(self) -> np.ndarray:
        inside = self.matching(f"[^{SPACES}]")
        after_gap = np.concatenate([[True], ~inside])
        after_gap[self.offsets] = True
        return self.count(inside & after_gap[:-1])

    @functools.cached_property
    def _alphabet(self) -> tuple[np.ndarray, pa.Array]:
        codes = np.flatnonzero(np.bincount(self.codes))
        return codes, pa.array([chr(code) for code in codes.tolist()], pa.string())


def run_starts(mask: np.ndarray, length: int) -> np.ndarray:
    """The positions from which the mask is true `length` times in a row."""
    covered = 1
    while covered < length and mask.any():
        shift = min(covered, length - covered)
        mask = mask[:-shift] & mask[shift:]
        covered += shift
    return np.flatnonzero(mask)
