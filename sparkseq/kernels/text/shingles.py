"""Texts as the 64-bit hashes of their word n-grams."""

from __future__ import annotations

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, offsets_of, ranges
from sparkseq.kernels.text.characters import SIGNIFICANT, Characters

CHUNK_BYTES = 1 << 18  # to take at once, so that the many passes stay in the processor's cache

# Each character of these scripts is a word, as they put no space between words.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# Soft hyphens and joiners stand inside a word. Of the invisible characters, only U+200B ends one.
_INSIDE_WORDS = r"[^\P{Cf}\x{200b}]"
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 1 << 64)


def shingles(texts: pa.Array, ngram: int) -> Ragged:
    """A text of fewer than `ngram` words is one shingle, and one without words has none."""
    words = _words(texts)
    counts = np.where(words.lengths >= ngram, words.lengths - (ngram - 1), words.lengths > 0)
    starts = ranges(words.offsets[:-1], counts)
    stops = starts + np.repeat(np.minimum(words.lengths, ngram), counts)
    return Ragged(_hash_runs(words.values, starts, stops), offsets_of(counts))


def scrambled(values: np.ndarray) -> np.ndarray:
    """Makes each bit of a uint64 depend on all the others, with the finalizer of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _words(texts: pa.Array) -> Ragged:
    """Each word's hash, whatever its case and the punctuation around it."""
    characters = Characters.of(pc.utf8_lower(texts))
    if (invisible := characters.matching(_INSIDE_WORDS)).any():
        characters = characters.keep(~invisible)
    inside = characters.matching(SIGNIFICANT)
    spaced = inside & ~characters.matching(_UNSPACED)
    joins_previous = np.zeros(len(inside) + 1, bool)
    joins_previous[1:-1] = spaced[1:] & spaced[:-1]
    joins_previous[characters.offsets] = False
    starts = np.flatnonzero(inside & ~joins_previous[:-1])
    stops = np.flatnonzero(inside & ~joins_previous[1:]) + 1
    codes = characters.codes.copy()
    codes[codes == ord("ς")] = ord("σ")  # a capital sigma stands for both
    return Ragged(_hash_runs(codes, starts, stops), np.searchsorted(starts, characters.offsets))


def _hash_runs(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """A polynomial hash of each `values[start:stop]`, from one running sum over them all."""
    sums = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(_powers(_BASE, len(values)) * values, out=sums[1:])
    return scrambled((sums[stops] - sums[starts]) * _powers(_INVERSE, len(values))[starts])


def _powers(base: int, count: int) -> np.ndarray:
    return (
        _usual_powers(base)[:count] if count <= CHUNK_BYTES else np.cumprod(np.full(count, base, np.uint64))
    )


@functools.cache
def _usual_powers(base: int) -> np.ndarray:
    return np.cumprod(np.full(CHUNK_BYTES, base, np.uint64))
