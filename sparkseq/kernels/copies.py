"""Finds the rows that are later copies of others, from their hashes and places alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sparkseq.arrays.rows import with_columns
from sparkseq.arrays.sizes import joined
from sparkseq.columns import BRANCH, HIDDEN_PREFIX, POSITION, TRAIN
from sparkseq.kernels.base import Kernel, Tally, in_splits
from sparkseq.kernels.spark_hashes import row_hashes

HIGH, LOW, ROUTE, _CLAIM = (HIDDEN_PREFIX + name for name in ("high", "low", "route", "claim"))
# Among copies the lowest claim wins, and then the first in source order.
_MUST_STAY, _HELD_OUT, _TRAINS, _BEATEN = range(4)
_PLACES = pa.schema([(POSITION, pa.int64()), (BRANCH, pa.string())])
_CLAIMS = pa.schema([*_PLACES, *((name, pa.int64()) for name in (HIGH, LOW, ROUTE)), (_CLAIM, pa.int8())])


def text_hashes(names: Sequence[str], batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """128 bits for each row's texts. Their lengths go in too, which tells `ab, c` from `a, bc`."""
    texts = [batch[name].cast(pa.binary()) for name in names]
    lengths = [pc.binary_length(text).fill_null(-1).cast(pa.string()).cast(pa.binary()) for text in texts]
    rows = pc.binary_join_element_wise(*lengths, *texts, b" ", null_handling="replace")
    digests = b"".join(map(xxhash.xxh3_128_digest, rows.to_numpy(zero_copy_only=False)))
    halves = np.frombuffer(digests, "<i8")
    return {HIGH: pa.array(halves[::2]), LOW: pa.array(halves[1::2])}


@dataclass(frozen=True)
class FoldCopies(Kernel):
    """Gives copies one ROUTE. Those beaten within a batch go anywhere, so a common row crowds no task."""

    droppable: tuple[str, ...]

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        return _CLAIMS

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            claims = np.where(in_splits(batch, [TRAIN]), _TRAINS, _HELD_OUT).astype(np.int8)
            claims[~in_splits(batch, self.droppable)] = _MUST_STAY
            rows = with_columns(batch, _CLAIMS, {ROUTE: batch[HIGH], _CLAIM: pa.array(claims)})
            beaten = _is_beaten(rows)
            routes = np.where(beaten, row_hashes("route", rows), rows[HIGH].to_numpy()) & ((1 << 63) - 1)
            folded = {ROUTE: pa.array(routes), _CLAIM: pa.array(np.where(beaten, np.int8(_BEATEN), claims))}
            yield with_columns(rows, _CLAIMS, folded).filter(pa.array(~beaten | (claims != _MUST_STAY)))


class LaterCopies(Kernel):
    """Takes rows in the order of their ROUTE, and gives the places of those to drop."""

    needs_order = True

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        return _PLACES

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        undecided: list[pa.RecordBatch] = []  # the next batch may hold a copy that beats them
        for batch in batches:
            rows = joined([*undecided, batch])
            beaten, routes = _is_beaten(rows), rows[ROUTE].to_numpy()
            undecided = [rows.filter(pa.array(~beaten & (routes == routes[-1])))]
            yield rows.select(_PLACES.names).filter(
                pa.array(beaten & (rows[_CLAIM].to_numpy() != _MUST_STAY))
            )


def _is_beaten(rows: pa.RecordBatch) -> np.ndarray:
    highs, beaten = rows[HIGH].to_numpy(), rows[_CLAIM].to_numpy() == _BEATEN
    in_order = np.sort(highs)
    repeated = pa.array(in_order[1:][in_order[1:] == in_order[:-1]])
    rivals = np.flatnonzero(pc.is_in(rows[HIGH], repeated).to_numpy(zero_copy_only=False) & ~beaten)
    keys = [(name, "ascending") for name in (HIGH, LOW, _CLAIM, POSITION, BRANCH)]
    rivals = rivals[pc.sort_indices(rows.take(rivals), keys).to_numpy()]
    highs, lows = highs[rivals], rows[LOW].to_numpy()[rivals]
    beaten[rivals[1:]] = (highs[1:] == highs[:-1]) & (lows[1:] == lows[:-1])
    return beaten
