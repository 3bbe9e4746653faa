"""What the rules measure, with one number for each document of a batch."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.kernels.documents.ngrams import Ngrams, number_pairs
from sparkseq.kernels.documents.words import DIGIT, LETTER, Words
from sparkseq.kernels.text.characters import UNSPACED

_OTHER_BREAKS = r"\r\n|[\r\v\f\x1c-\x1e\x85\x{2028}\x{2029}]"
# Common in English, and rare in other languages.
_TELLING_WORDS = "the and of to that with is for you it this are was from by have be or at we your".split()  # noqa: SIM905
_FEWEST_TO_JUDGE = 100  # characters


class Pieces:
    """The lines or the paragraphs of all documents, without white space at their ends."""

    def __init__(self, lists: pa.Array) -> None:
        self.texts = pc.utf8_rtrim_whitespace(lists.flatten())
        self.lengths = pc.utf8_length(self.texts).to_numpy()
        self.filled = self.lengths > 0
        self.rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).to_numpy())
        self._documents = len(lists)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, values, self._documents)

    def share(self, mask: np.ndarray) -> np.ndarray:
        """Of those that are not blank."""
        return ratio(self.total(mask & self.filled), self.total(self.filled))

    def starting(self, pattern: str) -> np.ndarray:
        return matches(self.texts, f"^(?:{pattern})")

    def ending(self, pattern: str) -> np.ndarray:
        return matches(self.texts, f"(?:{pattern})$")

    @cached_property
    def repeated(self) -> np.ndarray:
        """Which have come before in their document."""
        ids = number_pairs(self.rows, pc.dictionary_encode(self.texts).indices.to_numpy())
        return np.diff(np.maximum.accumulate(ids), prepend=-1) == 0

    @property
    def repeated_characters(self) -> np.ndarray:
        return self.total(self.lengths * self.repeated)


class Documents:
    """A null counts as empty, and every kind of line break as one line feed."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts = pc.replace_substring_regex(texts.fill_null(""), _OTHER_BREAKS, "\n")
        self.characters = pc.utf8_length(self.texts).to_numpy()

    def __len__(self) -> int:
        return len(self.texts)

    def occurrences(self, text: str) -> np.ndarray:
        return pc.count_substring(self.texts, text).to_numpy()

    @cached_property
    def lines(self) -> Pieces:
        return Pieces(pc.split_pattern(self.texts, "\n"))

    @cached_property
    def paragraphs(self) -> Pieces:
        marked = pc.replace_substring_regex(self.texts, r"\n\s*\n", "\r")  # no other is left in the text
        return Pieces(pc.split_pattern(marked, "\r"))

    def share_of_all_lines(self, mask: np.ndarray) -> np.ndarray:
        """Blank lines count too, but a line feed at the very end begins none."""
        lines = self.occurrences("\n") + 1 - matches(self.texts, r"\n$")
        return ratio(self.lines.total(mask), lines)

    @cached_property
    def _words(self) -> Words:
        return Words.of(self.texts)

    @cached_property
    def ngrams(self) -> Ngrams:
        return Ngrams(self._words, len(self))

    @cached_property
    def tokens(self) -> np.ndarray:
        return np.bincount(self._words.rows, minlength=len(self))

    @cached_property
    def words(self) -> np.ndarray:
        """The tokens that hold a letter or a digit."""
        return self._total(self._words.kinds & (LETTER | DIGIT) > 0)

    @property
    def word_length(self) -> np.ndarray:
        lengths = self._words.lengths * (self._words.kinds & (LETTER | DIGIT) > 0)
        return ratio(self._total(lengths), self.words)

    @property
    def tokens_with_letters(self) -> np.ndarray:
        return self._total(self._words.kinds & LETTER > 0)

    def distinct_of(self, words: list[str]) -> np.ndarray:
        """How many of these words each document has."""
        found, has = self._words.index_in(words), np.zeros((len(self), len(words)), bool)
        has[self._words.rows[found >= 0], found[found >= 0]] = True
        return has.sum(axis=1)

    @property
    def can_be_judged(self) -> np.ndarray:
        return self.characters >= _FEWEST_TO_JUDGE

    @property
    def looks_foreign(self) -> np.ndarray:
        """In English prose about a quarter of the words are telling ones."""
        spellings = [form for word in _TELLING_WORDS for form in (word, word.title(), word.upper())]
        return self._total(self._words.index_in(spellings) >= 0) < 0.06 * self.words

    @property
    def looks_unspaced(self) -> np.ndarray:
        return matches(self.texts, f"[{UNSPACED}]{{8}}") & (self.word_length > 7)

    def _total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._words.rows, values, len(self))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """0 where there is no whole."""
    return part / np.maximum(whole, 1)
