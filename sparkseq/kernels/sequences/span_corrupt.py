"""T5's pre-training task: the encoder sees text with spans taken out, and the decoder gives them back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, enumerate_items, lengths_of, offsets_of, ranges
from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sizes import bounded_slices
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.kernels.sequences.branches import row_seeds, scramble

OUTPUTS = ("encoder_ids", "decoder_ids")
WORKING_BYTES = 16  # for each token, so that the keys which choose the spans stay small too


@dataclass(frozen=True)
class SpanCorruptKernel(Kernel):
    column: str
    sentinels: tuple[int, ...]  # <extra_id_0> first
    eos_id: int
    bos_id: int | None = None
    density: float = 0.15
    mean_span: float = 3
    seed: int = 0
    companions: tuple[str, ...] = ()  # which go with the column

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        schema = pa.schema([field for field in incoming if field.name not in (self.column, *self.companions)])
        for name in OUTPUTS:
            schema = with_field(schema, name, incoming.field(self.column).type)
        return schema

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            schema = self.schema(batch.schema)
            for part in bounded_slices(batch, lengths_of(batch[self.column]) * WORKING_BYTES):
                yield with_columns(part, schema, dict(zip(OUTPUTS, self._corrupt(part), strict=True)))

    def _corrupt(self, batch: pa.RecordBatch) -> tuple[pa.Array, pa.Array]:
        text = Ragged.of(batch, self.column)
        has_eos = text.ends_with(self.eos_id)
        has_bos = text.starts_with(self.bos_id) & (text.lengths > has_eos)
        lengths = text.lengths - has_bos - has_eos
        noise, spans = self._amounts(batch, lengths)

        # A span's place is the number of kept tokens before it, so no two spans touch.
        seeds = row_seeds(batch, self.seed)
        kept_before = _choose(lengths - noise + 1, spans, seeds)
        rows, numbers = enumerate_items(spans)
        noise_before = np.zeros(len(rows), np.int64)
        noise_before[numbers > 0] = 1 + _choose((noise - 1).clip(0), (spans - 1).clip(0), scramble(seeds))
        starts = (text.offsets[:-1] + has_bos)[rows] + kept_before + noise_before
        target_starts = offsets_of(noise)[rows] + noise_before
        hidden = ranges(starts, np.diff(target_starts, append=noise.sum()))
        sentinels = np.array(self.sentinels, text.values.dtype)[numbers]

        inputs, shown = text.values.copy(), np.ones(len(text.values), bool)
        inputs[starts] = sentinels
        shown[hidden], shown[starts], shown[text.offsets[1:][has_eos] - 1] = False, True, False
        return (
            self._ended(inputs[shown], has_bos + lengths - noise + spans, text.nulls),
            self._ended(np.insert(text.values[hidden], target_starts, sentinels), noise + spans, text.nulls),
        )

    def _amounts(self, batch: pa.RecordBatch, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many tokens each row loses, and in how many spans. One token at least stays."""
        noise = np.minimum(np.rint(lengths * self.density).clip(1), (lengths - 1).clip(0)).astype(np.int64)
        most = np.minimum(noise, lengths - noise + 1)
        spans = np.minimum(np.rint(noise / self.mean_span).clip(1), most).astype(np.int64)
        if spans.max() > len(self.sentinels):
            row = int((spans > len(self.sentinels)).argmax())
            fitting = int(len(self.sentinels) * self.mean_span / self.density)
            raise RowError(
                f"column {self.column!r} has {lengths[row]:,} tokens, which need {spans[row]:,} sentinels, "
                f"but extra_ids is {len(self.sentinels):,}. Raise that, or cut rows to at most {fitting:,} "
                "tokens with window first.",
                batch,
                row,
            )
        return noise, spans

    def _ended(self, values: np.ndarray, lengths: np.ndarray, nulls: np.ndarray | None) -> pa.Array:
        present = np.ones(len(lengths), bool) if nulls is None else ~nulls
        values = np.insert(values, np.cumsum(lengths)[present], self.eos_id)
        return Ragged(values, offsets_of(lengths + present), nulls).to_arrow()


def _choose(sizes: np.ndarray, counts: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """For each row, `count` different numbers below `size`, ascending: those with the lowest random keys."""
    rows, numbers = enumerate_items(sizes)
    # Every step maps 32 bits one to one, so a row's keys never tie.
    keys = numbers.astype(np.uint32)
    for salt in (seeds.astype(np.uint32), (seeds >> np.uint64(32)).astype(np.uint32)):
        keys += np.repeat(salt, sizes)
        for factor in (0x85EBCA6B, 0xC2B2AE35):
            keys ^= keys >> np.uint32(16)
            keys *= np.uint32(factor)
    ranked = (rows << 32) | keys
    limits = np.full(len(sizes), -1)
    limits[counts > 0] = np.sort(ranked)[(offsets_of(sizes)[:-1] + counts - 1)[counts > 0]]
    return numbers[ranked <= limits[rows]]
