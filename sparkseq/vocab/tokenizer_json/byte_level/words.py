"""Where the usual byte-level pre-tokenizers start a word, found for all bytes at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparkseq.arrays.ragged import spans
from sparkseq.vocab.tokenizer_json.byte_level.characters import BLANK, DIGIT, LETTER, OTHER, CharacterKinds
from sparkseq.vocab.tokenizer_json.spec import Spec

BLOCK = 1 << 18  # bytes whose temporary arrays stay in the processor's cache

_SPACE, _APOSTROPHE, _LOWER_CASE_BIT = ord(" "), ord("'"), 0x20
_TRAILING_BREAK = 255  # a further kind of character: a line break that belongs to the sign before it

_CONTRACTION_SIZES = np.zeros((256, 256), np.int8)  # by the two bytes after an apostrophe
_CONTRACTION_SIZES[list(b"stmd")] = 1
_CONTRACTION_SIZES[list(b"rvl"), list(b"eel")] = 2


class _Text(NamedTuple):
    data: np.ndarray
    continues: np.ndarray  # false for the first byte of a character
    kinds: np.ndarray
    is_edge: np.ndarray  # true where a row starts or ends, so it has one more item than the others


class WordFinder:
    """`most_digits` is that of Llama 3's or Qwen's pattern. None stands for GPT-2's pattern."""

    def __init__(self, pre_tokenizer: Spec, most_digits: int | None) -> None:
        self._kinds, self._most_digits = CharacterKinds(pre_tokenizer), most_digits

    def __call__(self, data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """For each byte, and for the end, whether a word starts there."""
        is_start = np.zeros(len(data) + 1, bool)
        is_start[offsets] = True
        for first, last in spans(offsets, BLOCK):
            start, stop = offsets[first], offsets[last]
            is_start[start : stop + 1] = self._starts(data[start:stop], is_start[start : stop + 1])
        return is_start

    def _starts(self, data: np.ndarray, is_edge: np.ndarray) -> np.ndarray:
        continues = (data & 0xC0) == 0x80
        text = _Text(data, continues, self._kinds.of(data, continues), is_edge)
        return _gpt2_starts(text) if self._most_digits is None else _llama_starts(text, self._most_digits)


def _gpt2_starts(text: _Text) -> np.ndarray:
    """A word is a run of one kind, with the space before it."""
    data, continues, kinds, is_edge = text
    is_digit = kinds == DIGIT  # each is set apart before the pattern is applied, as in SmolLM2
    is_edge[1:-1] |= (is_digit[1:] | is_digit[:-1]) & ~continues[1:]
    is_start = _run_starts(text)
    is_last_blank = _last_blanks(text)
    _mark_characters(text, is_last_blank, is_start)
    is_start[1:-1] &= ~(is_last_blank & (data[:-1] == _SPACE))
    _mark_contractions(text, is_start, 0)
    return is_start


def _llama_starts(text: _Text, most_digits: int) -> np.ndarray:
    """Letters also take any one blank or sign before them, and line breaks end a word."""
    data, continues, kinds, is_edge = text
    is_break = (data == ord("\n")) | (data == ord("\r"))
    breaks = np.flatnonzero(is_break)
    heads = breaks[_run_heads(is_edge[breaks] | ~is_break[breaks - 1])]
    is_trailing = (kinds[heads - 1] == OTHER) & ~is_edge[heads]
    kinds[breaks[is_trailing]] = _TRAILING_BREAK
    is_start = _run_starts(text)
    is_start[heads[is_trailing]] = False

    breaks = breaks[~is_trailing]
    if len(breaks):  # a break is the last of its white space if another run starts before the next break
        is_start[breaks + 1] = np.logical_or.reduceat(is_start, breaks + 1)

    is_last_blank = _last_blanks(text) & ~is_break[:-1]
    _mark_characters(text, is_last_blank, is_start)
    before_letter = (kinds[1:] == LETTER) & ~is_edge[1:-1]
    is_start[1:-1] &= ~(is_last_blank & (before_letter | ((data[:-1] == _SPACE) & (kinds[1:] == OTHER))))
    signs = np.flatnonzero((kinds[:-1] == OTHER) & before_letter)
    is_start[signs + 1] = ~is_start[_first_bytes(text, signs)]
    _mark_contractions(text, is_start, _LOWER_CASE_BIT)

    digits = np.flatnonzero((kinds == DIGIT) & ~continues)
    is_start[digits] = (np.arange(len(digits)) - _run_heads(is_start[digits])) % most_digits == 0
    return is_start


def _run_starts(text: _Text) -> np.ndarray:
    is_start = text.is_edge.copy()
    is_start[1:-1] |= text.kinds[1:] != text.kinds[:-1]
    return is_start


def _run_heads(is_head: np.ndarray) -> np.ndarray:
    """For each item, the index of the nearest head at or before it."""
    return np.maximum.accumulate(np.arange(len(is_head)) * is_head)


def _last_blanks(text: _Text) -> np.ndarray:
    """For each byte but the last, whether it ends white space that other text follows."""
    is_blank = text.kinds == BLANK
    return is_blank[:-1] & ~(is_blank[1:] | text.is_edge[1:-1])


def _first_bytes(text: _Text, places: np.ndarray) -> np.ndarray:
    for _ in range(3):
        places = places - text.continues[places]
    return places


def _mark_characters(text: _Text, is_last_byte: np.ndarray, is_start: np.ndarray) -> None:
    is_start[:-2] |= is_last_byte & ~text.continues[:-1]
    is_start[_first_bytes(text, np.flatnonzero(is_last_byte & text.continues[:-1]))] = True


def _mark_contractions(text: _Text, is_start: np.ndarray, case_bit: int) -> None:
    places = np.flatnonzero(text.data == _APOSTROPHE)
    places = places[is_start[places] & ~text.is_edge[places + 1]]
    second = text.data.take(places + 2, mode="clip") * ~text.is_edge[places + 2]
    sizes = _CONTRACTION_SIZES[text.data[places + 1] | case_bit, second | case_bit]
    places, sizes = places[sizes > 0], sizes[sizes > 0]
    is_start[places + 1] = False
    is_start[places + 1 + sizes] = True
