"""Cuts documents into words and punctuation marks, much as a Penn Treebank tokenizer does, but in numpy.

The rules' thresholds are in use with such tokens: `well-known (it's said).` has nine.
"""

from __future__ import annotations

import functools
import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import offsets_of
from sparkseq.kernels.text.characters import Characters

# Kinds of character, as bits. A BREAK is a token of its own at a word's edge; other signs cling to it.
LETTER, DIGIT, CAPITAL, SPACE, BREAK = 1, 2, 4, 8, 16
_ALPHANUMERIC = LETTER | DIGIT
_CLINGING = "-/@\\"
_BREAKING_SYMBOLS = "<>=`´"


@dataclass(frozen=True)
class Words:
    """The tokens of all documents of a batch, in order."""

    rows: np.ndarray  # the document of each
    lengths: np.ndarray
    kinds: np.ndarray  # the bits of all its characters
    ids: np.ndarray  # equal for equal tokens
    spellings: pa.Array  # by id, in UTF-32

    @classmethod
    def of(cls, texts: pa.Array) -> Words:
        # With a space after each document, no token and no look at a neighbour reaches into the next.
        characters = Characters.of(pc.binary_join_element_wise(texts, " ", ""))
        codes = characters.codes
        kinds = _kinds_of(codes)
        visible = kinds != SPACE
        starts = _starts(codes, kinds, visible)
        edges = np.append(np.flatnonzero(starts[visible]), np.count_nonzero(visible))
        buffers = [None, pa.py_buffer(edges * 4), pa.py_buffer(codes[visible])]
        encoded = pc.dictionary_encode(pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers))
        ids, lengths = encoded.indices.to_numpy(), np.diff(edges)
        rows = np.repeat(np.arange(len(texts)), characters.count(starts))
        return cls(rows, lengths, _kinds_of_spellings(encoded.dictionary)[ids], ids, encoded.dictionary)

    def index_in(self, words: list[str]) -> np.ndarray:
        """For each token, its place among these words, or -1."""
        wanted = pa.array([word.encode("utf-32-le") for word in words], pa.large_binary())
        return pc.index_in(self.spellings, wanted).fill_null(-1).to_numpy()[self.ids]


def _starts(codes: np.ndarray, kinds: np.ndarray, visible: np.ndarray) -> np.ndarray:
    starts = visible & ~np.roll(visible, 1)
    # Only the few characters that are neither letters, digits nor spaces need a closer look.
    at = np.flatnonzero(kinds & (_ALPHANUMERIC | SPACE) == 0)
    if not len(at):
        return starts
    code, before, after = codes[at], kinds[at - 1], kinds[at + 1]

    def among(signs: str) -> np.ndarray:
        return np.isin(code, [ord(sign) for sign in signs])

    opens_run = np.diff(at, prepend=-2) > 1
    run = np.cumsum(opens_run) - 1
    inner = ((before[opens_run] & _ALPHANUMERIC > 0) & (after[np.roll(opens_run, -1)] & _ALPHANUMERIC > 0))[
        run
    ]
    is_dot = among(".")
    follows_dot, precedes_dot = is_dot & (codes[at - 1] == ord(".")), is_dot & (codes[at + 1] == ord("."))
    ends_initial = is_dot & (before & CAPITAL > 0) & (kinds.take(at - 2, mode="wrap") & LETTER == 0)
    before_letter = (before & _ALPHANUMERIC > 0) & (after & LETTER > 0)
    parts_words = (
        (before_letter & among("-–—~:<>=/"))
        | (among("-+*^") & (before == DIGIT) & (after == DIGIT))
        | (among(",") & (before & after & LETTER > 0))
        | (is_dot & (before == LETTER) & (after & CAPITAL > 0))
    )
    in_link = _in_links(codes, at, starts)
    at_edge = ~inner & (kinds[at] == BREAK) & ~ends_initial
    alone = at_edge | (parts_words & ~in_link) | follows_dot | precedes_dot | among("…")
    starts[at[alone & ~follows_dot]] = True
    starts[at[alone & ~precedes_dot] + 1] = True
    # The ending of "it's" or "we'll", but not the rest of "O'Brien".
    ends_soon = (kinds.take(at + 2, mode="wrap") & kinds.take(at + 3, mode="wrap") & LETTER) == 0
    starts[at[among("'’") & before_letter & ends_soon]] = True
    return starts & visible


def _in_links(codes: np.ndarray, at: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Which of these places lie between the same two spaces as a `://`."""
    slashes = at[(codes[at] == ord("/")) & (codes[at - 1] == ord(":")) & (codes[at + 1] == ord("/"))]
    firsts = np.flatnonzero(starts)
    return np.isin(np.searchsorted(firsts, at, "right"), np.searchsorted(firsts, slashes, "right"))


def _kinds_of_spellings(spellings: pa.Array) -> np.ndarray:
    if not len(spellings):
        return np.zeros(0, np.uint8)
    offsets = offsets_of(pc.binary_length(spellings).to_numpy() // 4)
    codes = np.frombuffer(spellings.buffers()[2], "<u4", offsets[-1])
    return np.bitwise_or.reduceat(_kinds_of(codes), offsets[:-1])


def _kinds_of(codes: np.ndarray) -> np.ndarray:
    present = [*range(128), *np.unique(codes[codes >= 128]).tolist()]
    table = np.zeros(present[-1] + 1, np.uint8)
    table[present] = [_kind(chr(code)) for code in present]
    return table.take(codes)


@functools.cache
def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return SPACE
    if category[0] in "LM":
        return LETTER | CAPITAL * character.isupper()
    if category[0] == "N":
        return DIGIT
    breaks = category[0] == "P" or category in ("Sc", "So") or character in _BREAKING_SYMBOLS
    return BREAK * (breaks and character not in _CLINGING)
