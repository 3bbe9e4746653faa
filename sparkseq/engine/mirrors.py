"""Warns where a corpus holds several directions, so that a held-out source is a target in train."""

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
_TEXT_BITS = 31
_TEXT_MASK = (1 << _TEXT_BITS) - 1
_MOST_LINKED = 0.02  # names and numbers stand on both sides of any corpus
_ADVICE = "so scores will be too good. Add decontaminate after split."


@dataclass(frozen=True)
class MirrorGauge(FedGauge):
    """Samples by the low bits of each side's hash, so that it takes all pairs that hold a chosen text.

    A value has the high bits of both hashes, and then whether the pair is held out.
    """

    stride: int
    held_out_rows: int

    @classmethod
    def of(cls, frame: Frame) -> MirrorGauge:
        held_out = sum(extent.rows for name, extent in frame.extents.items() if name != TRAIN)
        return cls(max(math.ceil(frame.total.rows / _MOST_SAMPLED), 1), held_out)

    def value(self, frame: Frame) -> Column:
        hashes = [F.xxhash64(column(side)) for side in SIDES]
        first, second = (each.bitwiseAND(_TEXT_MASK) % self.stride == 0 for each in hashes)
        encoder, decoder = (F.shiftrightunsigned(each, 64 - _TEXT_BITS) for each in hashes)
        pair = F.shiftleft(encoder, _TEXT_BITS) + decoder
        return frame.if_live(F.when(first | second, pair * 2 + (frame.split != TRAIN).cast("int")))

    def values_of(self, batch: pa.RecordBatch) -> pa.Array:
        hashes = [xxhash64(batch[side]) for side in SIDES]
        first, second = ((each & _TEXT_MASK) % self.stride == 0 for each in hashes)
        encoder, decoder = ((each >> 64 - _TEXT_BITS) & _TEXT_MASK for each in hashes)
        left_out = ~(first | second)
        if DROPPED_BY in batch.schema.names:
            left_out |= batch[DROPPED_BY].is_valid().to_numpy(zero_copy_only=False)
        return pa.array(((encoder << _TEXT_BITS) + decoder) * 2 + ~in_splits(batch, [TRAIN]), mask=left_out)

    def measure(self, values: np.ndarray) -> np.ndarray:
        return np.unique(values)

    def combine(self, sums: np.ndarray | None, more: np.ndarray) -> np.ndarray:
        return more if sums is None else np.union1d(sums, more)

    def review(self, sums: np.ndarray) -> Iterable[Finding]:
        encoder, decoder, is_held_out = sums >> _TEXT_BITS + 1, (sums >> 1) & _TEXT_MASK, sums & 1 == 1
        differs = encoder != decoder
        mirrored = differs & np.isin(((decoder << _TEXT_BITS) + encoder) * 2, sums)  # its mirror is in train
        parted = int((mirrored & is_held_out).sum())
        # The sample may hold none of a small held-out split.
        judged = is_held_out | (self.stride > 1)
        linked = int((judged & differs & np.isin(encoder, decoder[differs & ~is_held_out])).sum())
        if self.stride == 1 and parted:
            yield Finding("leak", f"the mirror of {count(parted, 'held-out pair')} is in train, {_ADVICE}")
        elif self.stride > 1 and (parted or mirrored.sum() * self.held_out_rows >= max(len(sums), 1) * 3):
            share = f"{mirrored.sum():,} of {len(sums):,} sampled pairs"
            yield Finding("leak", f"the mirror of {share} is in train, held-out or not, {_ADVICE}")
        elif linked > max(1, _MOST_LINKED * judged.sum()):
            share = f"{linked:,} of {judged.sum():,} {'held-out' if self.stride == 1 else 'sampled'} pairs"
            yield Finding("leak", f"the encoder of {share} is a decoder in train, {_ADVICE}")
