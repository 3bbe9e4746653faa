"""Which characters are letters, numbers and white space, in the eyes of the installed library.

Regex engines and their versions disagree on that, so no table of Python's or Arrow's is used.
"""

from __future__ import annotations

import sys

import numpy as np

from sparkseq.vocab.tokenizer_json.byte_level.alphabet import ALPHABET
from sparkseq.vocab.tokenizer_json.library import LibraryTokenizer
from sparkseq.vocab.tokenizer_json.spec import Spec

# A DIGIT is a number that does not take the space before it.
OTHER, LETTER, BLANK, NUMBER, DIGIT, _UNSEEN = range(6)

# A character is of the first kind whose example it forms one word with.
_EXAMPLES = {LETTER: "a", BLANK: "\t", OTHER: "!", NUMBER: " "}


class CharacterKinds:
    """Asks the library about each character when it first comes up."""

    def __init__(self, pre_tokenizer: Spec) -> None:
        # In this tokenizer an example merges with any byte after it, unless a word ends between them.
        pairs = [(ALPHABET[ord(example)], byte) for example in _EXAMPLES.values() for byte in ALPHABET]
        pieces = [*ALPHABET, *map("".join, pairs)]
        vocab = {piece: token for token, piece in enumerate(pieces)}
        model = {"type": "BPE", "vocab": vocab, "merges": [*map(" ".join, pairs)]}
        self._probe = LibraryTokenizer.of_parts(model, pre_tokenizer)
        self._kinds = np.full(sys.maxunicode + 1, _UNSEEN, np.uint8)
        self._ascii_digit = self._of_points(np.array([ord("0")]))[0]

    def of(self, data: np.ndarray, continues: np.ndarray) -> np.ndarray:
        """For each byte of UTF-8 text, the kind of its character. `continues` is false for first bytes."""
        # All engines agree on ASCII, and this arithmetic takes half the time of a look-up.
        kinds = ((data | 0x20) - np.uint8(ord("a")) < 26).view(np.uint8) * np.uint8(LETTER)
        kinds |= ((data == ord(" ")) | (data - np.uint8(ord("\t")) < 5)).view(np.uint8) * np.uint8(BLANK)
        kinds |= (data - np.uint8(ord("0")) < 10).view(np.uint8) * self._ascii_digit
        if continues.any():
            points = np.frombuffer(data[data >= 0x80].tobytes().decode().encode("utf-32-le"), "<u4")
            kinds[np.flatnonzero(data >= 0xC0)] = self._of_points(points)
            for _ in range(3):
                kinds[1:] |= kinds[:-1] * continues[1:].view(np.uint8)
        return kinds

    def _of_points(self, points: np.ndarray) -> np.ndarray:
        kinds = self._kinds.take(points)
        if kinds.max() < _UNSEEN:
            return kinds
        self._learn(np.unique(points[kinds == _UNSEEN]))
        return self._kinds.take(points)

    def _learn(self, points: np.ndarray) -> None:
        for kind, example in _EXAMPLES.items():
            ids = self._probe.encode([example + chr(point) for point in points.tolist()])
            is_one_word = ids.values[ids.offsets[:-1]] >= len(ALPHABET)
            self._kinds[points[is_one_word]] = kind
            points = points[~is_one_word]
            if not len(points):
                return
        self._kinds[points] = DIGIT
