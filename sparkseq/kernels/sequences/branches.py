"""A row's identity in the hidden columns, for kernels that multiply rows or draw random numbers."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import text_buffers
from sparkseq.columns import BRANCH, BRANCH_DIGITS, POSITION

_HEX = np.frombuffer(b"0123456789ABCDEF", np.uint8)


def extend_branches(branches: pa.Array, numbers: np.ndarray) -> pa.Array:
    """The branches of rows that were cut from one, given numbers that rise along each source row."""
    digits = _HEX[(numbers[:, None] >> np.arange(BRANCH_DIGITS)[::-1] * 4) & 15]
    offsets = np.arange(len(numbers) + 1, dtype=np.int32) * BRANCH_DIGITS
    suffixes = pa.StringArray.from_buffers(len(numbers), pa.py_buffer(offsets), pa.py_buffer(digits.ravel()))
    return pc.binary_join_element_wise(branches, suffixes, "")


def row_seeds(batch: pa.RecordBatch, seed: int) -> np.ndarray:
    """64 random bits for each row, which depend on its identity and on nothing else."""
    start = scramble(np.array([seed % 2**64], np.uint64))
    seeds = scramble(start ^ batch[POSITION].to_numpy().astype(np.uint64))
    text, offsets = text_buffers(batch[BRANCH].cast(pa.large_string()))
    words, firsts, depths = text.view("<u8"), offsets[:-1] // 8, np.diff(offsets) // 8
    for depth in range(depths.max(initial=0)):
        deep = depths > depth
        seeds[deep] = scramble(seeds[deep] ^ words[firsts[deep] + depth])
    return seeds


def scramble(words: np.ndarray) -> np.ndarray:
    """One step of the SplitMix64 generator. Unlike numpy's generators, it cannot change with a release."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
