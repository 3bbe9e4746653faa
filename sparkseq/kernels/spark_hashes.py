"""Spark's own hash functions, for Python that must place rows as SQL would."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sparkseq.columns import BRANCH, POSITION

_SEED = 42
_P1, _P2, _P3, _P4, _P5 = np.array(
    [0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5],
    np.uint64,
)[:, None]  # arrays, since numpy warns when scalars overflow


def xxhash64(*columns: pa.Array, purpose: str | None = None) -> np.ndarray:
    """Spark's `xxhash64` of `purpose`, if any, and columns of text, bytes, booleans or bigints."""
    start = _SEED if purpose is None else xxhash.xxh64_intdigest(purpose.encode(), _SEED)
    hashes = np.full(len(columns[0]), start, np.uint64)
    for column in columns:
        if column.null_count:  # a null leaves the hash as it is
            present = column.is_valid().to_numpy(zero_copy_only=False)
            hashes[present] = _with_values(hashes[present], column.drop_null())
        else:
            hashes = _with_values(hashes, column)
    return hashes.view(np.int64)


def stable_hashes(purpose: str, columns: Iterable[pa.Array]) -> np.ndarray:
    """What `stable_hash` gives in SQL."""
    return xxhash64(*(part for column in columns for part in (column.is_null(), column)), purpose=purpose)


def row_hashes(purpose: str, batch: pa.RecordBatch) -> np.ndarray:
    """What `row_hash` gives in SQL."""
    return xxhash64(batch[POSITION], batch[BRANCH], purpose=purpose)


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


def _with_values(seeds: np.ndarray, values: pa.Array) -> np.ndarray:
    """The library takes one value a call, so numpy does those of a fixed size."""
    if values.type == pa.int64():
        word = _rotated(values.to_numpy().view(np.uint64) * _P2, 31) * _P1
        state = _rotated((seeds + _P5 + np.uint64(8)) ^ word, 27) * _P1 + _P4
    elif values.type == pa.bool_():  # as an int of 4 bytes
        word = values.to_numpy(zero_copy_only=False).astype(np.uint64) * _P1
        state = _rotated((seeds + _P5 + np.uint64(4)) ^ word, 23) * _P2 + _P3
    elif not pc.max(pc.binary_length(values)).as_py():
        state = seeds + _P5
    else:
        rows = values.cast(pa.binary()).to_numpy(zero_copy_only=False)
        return np.fromiter(map(xxhash.xxh64_intdigest, rows, seeds.tolist()), np.uint64, len(rows))
    for shift, factor in ((33, _P2), (29, _P3), (32, np.uint64(1))):
        state = (state ^ (state >> np.uint64(shift))) * factor
    return state


def _rotated(values: np.ndarray, bits: int) -> np.ndarray:
    kind = values.dtype.type
    return (values << kind(bits)) | (values >> kind(8 * values.itemsize - bits))
