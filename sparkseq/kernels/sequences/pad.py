"""Brings sequences up to one length."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from sparkseq.arrays.integers import check_fits, column_item_type, numpy_type
from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.sizes import bounded_slices
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.kernels.base import Kernel, Tally


@dataclass(frozen=True)
class Padding:
    length: int
    side: str = "right"
    value: int | None = 0  # None: it counts up from 0


@dataclass(frozen=True)
class PadKernel(Kernel):
    inflates: ClassVar[bool] = True

    paddings: Mapping[SequenceColumn, Padding]

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        for column, padding in self.paddings.items():
            dtype = numpy_type(column_item_type(incoming, column.name))
            check_fits(f"the pad value of {column.name!r}", padding.value or 0, dtype)
            incoming = with_field(incoming, column.length_column, pa.int32())
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            schema = self.schema(batch.schema)
            growth = sum(
                padding.length * batch[column.name].type.value_type.bit_width // 8
                for column, padding in self.paddings.items()
            )
            for part in bounded_slices(batch, growth):
                yield with_columns(part, schema, self._padded(part))

    def _padded(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        changed: dict[str, pa.Array] = {}
        for column, padding in self.paddings.items():
            lengths = column.lengths(batch)
            if lengths.max() > padding.length:
                row = int((lengths > padding.length).argmax())
                raise RowError(
                    f"column {column.name!r} has {lengths[row]:,} tokens, more than the length "
                    f"{padding.length:,} to pad to. Raise 'length', or put truncate or window first.",
                    batch,
                    row,
                )
            changed |= TokenRows.of(column, batch).padded(padding.length, padding.side, padding.value)
        return changed
