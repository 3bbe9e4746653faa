"""Spark's own hash functions in numpy, for Python that must place rows as SQL would."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import text_buffers
from sparkseq.columns import BRANCH, POSITION

_SEED = 42
_P1, _P2, _P3, _P4, _P5 = np.array(
    [0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5],
    np.uint64,
)[:, None]  # arrays, since numpy warns when scalars overflow


def row_hashes(purpose: str, batch: pa.RecordBatch) -> np.ndarray:
    """What `row_hash` gives in SQL, as int64."""
    start = _xxhash64(np.frombuffer(purpose.encode(), np.uint8)[None], np.array([_SEED], np.uint64))
    hashes = _xxhash64(batch[POSITION].to_numpy().view(np.uint8).reshape(-1, 8), start)
    text, offsets = text_buffers(batch[BRANCH].cast(pa.large_string()))
    lengths = np.diff(offsets)
    for length in np.flatnonzero(np.bincount(lengths)):
        rows = lengths == length
        hashes[rows] = _xxhash64(text[offsets[:-1][rows, None] + np.arange(length)], hashes[rows])
    return hashes.view(np.int64)


def spark_hash(values: np.ndarray) -> np.ndarray:
    """Spark's `hash` of bigints: 32-bit MurmurHash3."""
    state = np.full(len(values), _SEED, np.uint32)
    for half in (values.astype(np.uint32), (values >> 32).astype(np.uint32)):
        mixed = _rotated(half * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
        state = _rotated(state ^ mixed, 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(8)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ (state >> np.uint32(shift))) * np.uint32(factor)
    return state.astype(np.int32).astype(np.int64)


def _xxhash64(rows: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Of each row of a matrix of bytes."""

    def number(at: int, size: int) -> np.ndarray:
        return np.ascontiguousarray(rows[:, at : at + size]).view(f"<u{size}")[:, 0].astype(np.uint64)

    def stirred(lane: np.ndarray, word: np.ndarray) -> np.ndarray:
        return _rotated(lane + word * _P2, 31) * _P1

    length, zero = rows.shape[1], np.zeros(1, np.uint64)
    state = seeds + _P5
    if length >= 32:
        lanes = [seeds + _P1 + _P2, seeds + _P2, seeds, seeds - _P1]
        for at in range(0, length // 32 * 32, 8):
            lanes[at // 8 % 4] = stirred(lanes[at // 8 % 4], number(at, 8))
        state = sum(map(_rotated, lanes, (1, 7, 12, 18)), zero)
        for lane in lanes:
            state = (state ^ stirred(zero, lane)) * _P1 + _P4
    state = state + np.uint64(length)
    for at in range(length // 32 * 32, length // 8 * 8, 8):
        state = _rotated(state ^ stirred(zero, number(at, 8)), 27) * _P1 + _P4
    if length % 8 >= 4:
        state = _rotated(state ^ number(length // 8 * 8, 4) * _P1, 23) * _P2 + _P3
    for at in range(length // 4 * 4, length):
        state = _rotated(state ^ number(at, 1) * _P5, 11) * _P1
    for shift, factor in ((33, _P2), (29, _P3), (32, np.uint64(1))):
        state = (state ^ (state >> np.uint64(shift))) * factor
    return state


def _rotated(values: np.ndarray, bits: int) -> np.ndarray:
    kind = values.dtype.type
    return (values << kind(bits)) | (values >> kind(8 * values.itemsize - bits))
