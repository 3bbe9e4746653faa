"""Brings sequences up to one length."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.lists import Sequences, check_fits, column_item_type, numpy_type, ranges
from sparkseq.arrays.ragged import offsets_of
from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sizes import bounded_slices
from sparkseq.columns import stem
from sparkseq.kernels.base import Kernel, Tally


@dataclass(frozen=True)
class Padding:
    length: int
    side: str = "right"
    value: int = 0

    def apply(self, sequences: Sequences) -> Sequences:
        lengths = sequences.lengths
        widths = np.full(len(lengths), self.length)
        offsets = offsets_of(widths if sequences.nulls is None else widths * ~sequences.nulls)
        values = np.full(offsets[-1], self.value, sequences.values.dtype)
        values[ranges(offsets[1:] - lengths if self.side == "left" else offsets[:-1], lengths)] = (
            sequences.values
        )
        return Sequences(values, offsets, sequences.nulls)


@dataclass(frozen=True)
class PadKernel(Kernel):
    paddings: Mapping[str, Padding]

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        for column, padding in self.paddings.items():
            check_fits(
                f"the pad value of {column!r}", padding.value, numpy_type(column_item_type(incoming, column))
            )
            incoming = with_field(incoming, f"{stem(column)}_length", pa.int32())
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            schema = self.schema(batch.schema)
            growth = sum(
                padding.length * batch[column].type.value_type.bit_width // 8
                for column, padding in self.paddings.items()
            )
            for part in bounded_slices(batch, growth):
                yield with_columns(part, schema, self._padded(part))

    def _padded(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        changed = {}
        for column, padding in self.paddings.items():
            sequences = Sequences.of(batch, column)
            lengths = sequences.lengths
            if lengths.max() > padding.length:
                row = int((lengths > padding.length).argmax())
                raise RowError(
                    f"column {column!r} has {lengths[row]:,} tokens, more than the length {padding.length:,} "
                    "to pad to. Raise 'length', or put truncate or window before this step.",
                    batch,
                    row,
                )
            changed[column] = padding.apply(sequences).to_arrow()
            changed[f"{stem(column)}_length"] = pa.array(lengths.astype(np.int32), mask=sequences.nulls)
        return changed
