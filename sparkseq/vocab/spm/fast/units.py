"""Two ways to cut rows where no piece can cross: at spaces, and between characters that share no piece."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, byte_slices, text_buffers
from sparkseq.vocab.spm.fast.normalizer import SPACE, Normalizer, as_rows, as_text
from sparkseq.vocab.spm.model_file import ModelFile

LONG_WORD_BYTES = 48
MOST_IN_LONG_WORDS = 0.03  # the share of bytes above which text counts as unspaced
BLOCK = 1 << 16  # characters whose temporary arrays stay in the processor's cache

_PAIR_BITS = 20
_PAIR_FACTOR = np.uint32(0x9E3779B1)


class CutText(NamedTuple):
    units: pa.Array  # large_binary, over the bytes of the rows themselves
    offsets: np.ndarray  # of the rows in `units`


class Words:
    """Raw UTF-8 words, each with the space before it. Only new words need to be normalized."""

    def __init__(self, model: ModelFile, normalizer: Normalizer) -> None:
        self._normalizer = normalizer
        mark = "▁".encode()
        self._is_exact = normalizer.is_wordwise and not any(mark in piece[1:] for piece in model.pieces)

    def cut(self, texts: pa.Array) -> CutText | None:
        """None where this would be inexact, or where the text has too few spaces for words to recur."""
        if not self._is_exact:
            return None
        if not self._normalizer.reads_mark_as_space and pc.any(pc.match_substring(texts, "▁")).as_py():
            return None
        data, offsets = text_buffers(texts)
        is_start = np.empty(len(data) + 1, bool)
        np.equal(data, SPACE, out=is_start[:-1])
        is_start[offsets] = True
        starts = np.flatnonzero(is_start)
        sizes = np.diff(starts)
        if sizes[sizes > LONG_WORD_BYTES].sum() > MOST_IN_LONG_WORDS * len(data):
            return None
        return CutText(byte_slices(data, starts), np.searchsorted(starts, offsets))

    def normal_form(self, unit: bytes) -> str:
        return self._normalizer.library(unit.decode())


class Runs:
    """Normalized UTF-32 runs, in which each two neighbours are also neighbours in some piece.

    This suits any script and any normalization, at the cost of more work for each character.
    """

    def __init__(self, model: ModelFile) -> None:
        pieces = as_rows([piece.decode() for piece in model.pieces])
        # A collision of hashes only loses a cut.
        self._may_cut = np.ones(1 << _PAIR_BITS, bool)
        self._may_cut[np.delete(_pair_hashes(pieces.values), pieces.offsets[1:-1] - 1)] = False

    def cut(self, normal_forms: Ragged) -> CutText:
        points, offsets = normal_forms.values, normal_forms.offsets
        is_start = np.empty(len(points) + 1, bool)
        for start in range(0, len(points), BLOCK):
            pairs = _pair_hashes(points[start : start + BLOCK + 1])
            is_start[start + 1 : start + 1 + len(pairs)] = self._may_cut.take(pairs)
        is_start[offsets] = True
        starts = np.flatnonzero(is_start)
        rows = np.searchsorted(starts, offsets)
        starts *= points.itemsize
        return CutText(byte_slices(points, starts), rows)

    def normal_forms(self, units: pa.Array) -> Ragged:
        data, offsets = text_buffers(units)
        return Ragged(data.view(np.uint32), offsets // 4)

    def normal_form(self, unit: bytes) -> str:
        return as_text(np.frombuffer(unit, np.uint32))


def _pair_hashes(points: np.ndarray) -> np.ndarray:
    hashes = points[:-1] * _PAIR_FACTOR
    hashes >>= np.uint32(32 - _PAIR_BITS)
    hashes += points[1:]
    hashes &= np.uint32((1 << _PAIR_BITS) - 1)
    return hashes
