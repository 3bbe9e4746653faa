"""Warns where a corpus holds its pairs in both directions, and a split parts a pair from its mirror."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.columns import TRAIN
from sparkseq.engine.execute.frame import DROPPED_BY, Frame
from sparkseq.engine.execute.gauges import FedGauge
from sparkseq.engine.spark.sql import Column, F, column
from sparkseq.figures import count
from sparkseq.findings import Finding
from sparkseq.kernels.base import in_splits
from sparkseq.kernels.spark_hashes import xxhash64
from sparkseq.plan.schema import SIDES

_MOST_SAMPLED = 32_768
_IS_HELD_OUT, _IS_REVERSED, _FLAG_BITS = 1, 2, 2
_ADVICE = "so scores will be too good. Add decontaminate after split."


@dataclass(frozen=True)
class MirrorGauge(FedGauge):
    """Samples by a hash that a pair shares with its mirror, so that it takes both or neither."""

    stride: int
    held_out_rows: int

    @classmethod
    def of(cls, frame: Frame) -> MirrorGauge:
        held_out = sum(extent.rows for name, extent in frame.extents.items() if name != TRAIN)
        return cls(max(math.ceil(frame.total.rows / _MOST_SAMPLED), 1), held_out)

    def value(self, frame: Frame) -> Column:
        encoder, decoder = (F.xxhash64(column(side)) for side in SIDES)
        pair = F.shiftrightunsigned(encoder.bitwiseXOR(decoder), _FLAG_BITS + 1)
        flags = (encoder > decoder).cast("int") * _IS_REVERSED + (frame.split != TRAIN).cast("int")
        return frame.if_live(F.when(pair % self.stride == 0, F.shiftleft(pair, _FLAG_BITS) + flags))

    def values_of(self, batch: pa.RecordBatch) -> pa.Array:
        encoder, decoder = (xxhash64(batch[side]) for side in SIDES)
        pair = ((encoder ^ decoder) >> _FLAG_BITS + 1) & (1 << 63 - _FLAG_BITS) - 1
        flags = (encoder > decoder) * _IS_REVERSED + ~in_splits(batch, [TRAIN])
        left_out = pair % self.stride != 0
        if DROPPED_BY in batch.schema.names:
            left_out |= batch[DROPPED_BY].is_valid().to_numpy(zero_copy_only=False)
        return pa.array((pair << _FLAG_BITS) + flags, mask=left_out)

    def measure(self, values: np.ndarray) -> np.ndarray:
        return np.unique(values)

    def combine(self, sums: np.ndarray | None, more: np.ndarray) -> np.ndarray:
        return more if sums is None else np.union1d(sums, more)

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        mirrored = np.isin((sums ^ _IS_REVERSED) & ~_IS_HELD_OUT, sums)  # its mirror is in train
        parted = int((mirrored & (sums & _IS_HELD_OUT > 0)).sum())
        if self.stride == 1 and parted:
            yield Finding("leak", f"the mirror of {count(parted, 'held-out pair')} is in train, {_ADVICE}")
        # The sample may hold none of a small held-out split.
        elif self.stride > 1 and (parted or mirrored.sum() * self.held_out_rows >= max(len(sums), 1) * 3):
            share = f"{mirrored.sum():,} of {len(sums):,} sampled pairs"
            yield Finding("leak", f"the mirror of {share} is in train, held-out or not, {_ADVICE}")
