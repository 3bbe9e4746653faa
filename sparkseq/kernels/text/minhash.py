"""Signatures of texts: MinHash bands that propose similar pairs, and a sample of shingles that checks them.

The bands use the low half of each shingle's hash and the sample the high half. So the luck that made a
pair a candidate does not help it through the check.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, byte_slices, list_array, offsets_of, ranges, spans, text_buffers
from sparkseq.arrays.rows import with_columns
from sparkseq.arrays.sizes import joined, row_bytes
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.kernels.text.shingles import CHUNK_BYTES, scrambled, shingles

WHOLE, BANDS, SAMPLE = "whole", "bands", "sample"
SAMPLE_SIZE = 256

_MOST_HASHES = 160
_MOST_MISSED = 0.01  # of the pairs whose similarity is just the threshold
_HALF = np.uint64(32)
_LARGEST = np.uint32(0xFFFFFFFF)


def banding(threshold: float) -> tuple[int, int]:
    """How many bands, and how many hashes in each. The wider they are, the fewer false candidates."""
    return next(
        (bands, width)
        for width in range(_MOST_HASHES, 0, -1)
        for bands in range(1, _MOST_HASHES // width + 1)
        if (1 - threshold**width) ** bands <= _MOST_MISSED
    )


@dataclass(frozen=True)
class SignatureKernel(Kernel):
    """Replaces the text columns by their signature, and leaves out the rows without a word.

    WHOLE is a hash of all a row's shingles, BANDS has a hash for each band, and SAMPLE holds the
    smallest hashes of its shingles in rising order.
    """

    columns: tuple[str, ...]
    ngram: int
    threshold: float

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        others = [field for field in incoming if field.name not in self.columns]
        return pa.schema([*others, (WHOLE, pa.int64()), (BANDS, pa.list_(pa.int64())), (SAMPLE, pa.binary())])

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        shape = banding(self.threshold)
        for batch in filter(len, batches):
            chunks = spans(offsets_of(row_bytes(batch)), CHUNK_BYTES)
            signed = [part for start, stop in chunks for part in self._signed(batch[start:stop], *shape)]
            if signed:
                yield joined(signed)

    def _signed(self, batch: pa.RecordBatch, bands: int, width: int) -> Iterator[pa.RecordBatch]:
        found = self._shingles(batch)
        if len(filled := np.flatnonzero(found.lengths)):
            found = Ragged(found.values, offsets_of(found.lengths[filled]))
            signature = {WHOLE: _whole(found), BANDS: _bands(found, bands, width), SAMPLE: _sample(found)}
            yield with_columns(batch.take(filled), self.schema(batch.schema), signature)

    def _shingles(self, batch: pa.RecordBatch) -> Ragged:
        """Those of all columns. Each column has its own, so that a pair is not like its mirror."""
        width = len(self.columns)
        by_row = np.arange(width * len(batch)).reshape(width, -1).T.ravel()
        cells = shingles(pa.concat_arrays([batch[name] for name in self.columns]).take(by_row), self.ngram)
        salts = np.tile(scrambled(np.arange(width, dtype=np.uint64)), len(batch))
        return Ragged(cells.values ^ np.repeat(salts, cells.lengths), cells.offsets[::width])


def similarity(first: pa.Array, second: pa.Array) -> pa.Array:
    """The Jaccard similarity of two SAMPLEs, among the hashes up to where both are complete."""
    sides = [_unpacked(first), _unpacked(second)]
    limits = np.minimum(
        *(np.where(s.lengths < SAMPLE_SIZE, _LARGEST, s.values[s.offsets[1:] - 1]) for s in sides)
    )
    keys = np.concatenate([_keyed(side)[side.values <= np.repeat(limits, side.lengths)] for side in sides])
    keys.sort(kind="stable")  # merges the two sorted runs
    edges = np.arange(len(first) + 1, dtype=np.uint64) << _HALF
    shared = np.diff(np.searchsorted(keys[1:][keys[1:] == keys[:-1]], edges))
    return pa.array(shared / (np.diff(np.searchsorted(keys, edges)) - shared))


def _whole(found: Ragged) -> pa.Array:
    return pa.array(np.add.reduceat(found.values, found.offsets[:-1]).view(np.int64))


def _bands(found: Ragged, bands: int, width: int) -> pa.Array:
    # The hashes are random already, so multiplying by an odd number is permutation enough.
    factors = scrambled(np.arange(1, bands * width + 1, dtype=np.uint64)).astype(np.uint32) | np.uint32(1)
    low, starts = found.values.astype(np.uint32), found.offsets[:-1]
    permuted, minima = np.empty_like(low), np.empty((len(factors), len(starts)), np.uint32)
    for factor, smallest in zip(factors, minima, strict=True):
        np.minimum.reduceat(np.multiply(low, factor, out=permuted), starts, out=smallest)
    keys = np.arange(bands, dtype=np.uint64)[:, None] << _HALF
    for smallest in minima.reshape(width, bands, -1):
        keys = scrambled(keys + smallest)
    return list_array(pa.array(keys.T.ravel().view(np.int64)), np.arange(len(starts) + 1) * bands)


def _sample(found: Ragged) -> pa.Array:
    keys = np.sort(_keyed(Ragged(found.values >> _HALF, found.offsets)))
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    offsets = np.searchsorted(keys, np.arange(len(found.offsets), dtype=np.uint64) << _HALF)
    sizes = np.minimum(np.diff(offsets), SAMPLE_SIZE)
    return byte_slices(keys[ranges(offsets[:-1], sizes)].astype("<u4"), offsets_of(sizes * 4)).cast(
        pa.binary()
    )


def _unpacked(samples: pa.Array) -> Ragged:
    data, offsets = text_buffers(samples.cast(pa.large_binary()))
    return Ragged(data.view("<u4"), offsets // 4)


def _keyed(hashes: Ragged) -> np.ndarray:
    """Each 32-bit hash with its row's number above it, so that one sort serves all rows."""
    return np.repeat(np.arange(len(hashes.lengths), dtype=np.uint64) << _HALF, hashes.lengths) | hashes.values
