"""Text without case, punctuation, spacing and invisible characters."""

from __future__ import annotations

import functools
from itertools import pairwise

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import offsets_of, spans
from sparkseq.kernels.text.characters import SIGNIFICANT, Characters

_CHUNK_BYTES = 1 << 20
_ASCII_LOWER = bytes(range(256)).lower()


def loosen(texts: pa.Array) -> pa.Array:
    """UTF-8 bytes in and out. Nulls stay, and an invalid byte counts as U+FFFD."""
    noise = _ascii_noise()
    raw = texts.cast(pa.binary()).to_numpy(zero_copy_only=False)
    rows = [row and row.translate(_ASCII_LOWER, noise) for row in raw]
    others = [number for number, row in enumerate(rows) if row and not row.isascii()]
    sizes = np.array([len(rows[number]) for number in others], np.int64)
    for start, stop in spans(offsets_of(sizes), _CHUNK_BYTES):
        chosen = others[start:stop]
        for number, row in zip(chosen, _loosen_unicode([rows[n] for n in chosen]), strict=True):
            rows[number] = row
    return pa.array(rows, pa.binary())


def _loosen_unicode(rows: list[bytes]) -> list[bytes]:
    # Which small sigma a capital becomes depends on the spacing, so the two count as one.
    lowered = [row.decode(errors="replace").lower().replace("ς", "σ") for row in rows]
    characters = Characters.of(pa.array(lowered, pa.string()))
    kept = characters.keep(characters.matching(SIGNIFICANT))
    text = kept.codes.tobytes().decode("utf-32-le")
    return [text[start:stop].encode() for start, stop in pairwise(kept.offsets.tolist())]


@functools.cache
def _ascii_noise() -> bytes:
    every = Characters(np.arange(128, dtype=np.uint32), np.array([0, 128]))
    return bytes(np.flatnonzero(~every.matching(SIGNIFICANT)).tolist())
