"""Writes one shard: a Parquet file of the user's columns, and a small Parquet index beside it."""

from __future__ import annotations

import json
from collections.abc import Callable
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparkseq.arrays.ragged import Ragged, is_list, lengths_of, offsets_of
from sparkseq.arrays.sequence_column import sequence_columns
from sparkseq.arrays.sizes import value_bytes
from sparkseq.columns import CHUNKS, ORIGINS, is_hidden
from sparkseq.dataset.format.checked import CheckedFile
from sparkseq.dataset.format.totals import ShardCounts

# A row group is what the reader fetches, checks and shuffles by, so it is small.
GROUP_BYTES = 256 << 10
INDEX_KEY = b"sparkseq"


class ShardWriter:
    """Takes a shard's rows in order. The files depend on the rows alone, not on how they were batched."""

    def __init__(
        self, schema: pa.Schema, columns: dict[str, dict], create: Callable[[str], BinaryIO], name: str
    ) -> None:
        self._schema = pa.schema([field for field in schema if not is_hidden(field.name)])
        self._origins = [origin for origin in ORIGINS if origin in schema.names]
        self._sequences = sequence_columns(columns)
        self._create = create
        self._name = name
        self._sink = CheckedFile(create(f"{name}.parquet"))
        # Bit packing alone stores ids in two bytes, and is faster than a dictionary or a codec.
        packed = {f"{column.name}.list.element" for column in self._sequences if column.vocab}
        self._writer = parquet_writer(self._sink, self._schema, packed)
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0
        self._group_rows: list[int] = []
        self._index: list[pa.RecordBatch] = []
        self._counts = ShardCounts(columns)

    def write(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        self._counts.add(batch)
        self._add_to_index(batch)
        data = pa.RecordBatch.from_arrays([batch[name] for name in self._schema.names], schema=self._schema)
        filled = self._pending_bytes + np.cumsum(sum(value_bytes(column) for column in data.columns))
        start, written = 0, 0
        while (stop := int(np.searchsorted(filled, written + GROUP_BYTES)) + 1) <= len(filled):
            self._pending.append(data.slice(start, stop - start))
            self._write_group()
            start, written = stop, int(filled[stop - 1])
        if start < len(filled):
            self._pending.append(data.slice(start))
        self._pending_bytes = int(filled[-1]) - written

    def close(self) -> dict[str, Any]:
        """Finishes both files, and returns the summary that `SplitTotals` takes."""
        if self._pending:
            self._write_group()
        self._writer.close()
        self._sink.end_block()
        file = {**self._sink.finish(), "rows": sum(self._group_rows), "index": self._write_index()}
        return {"file": file, **self._counts.summary()}

    def _write_group(self) -> None:
        group = pa.Table.from_batches(self._pending).combine_chunks()
        self._writer.write_table(group, row_group_size=group.num_rows)
        self._sink.end_block()
        self._group_rows.append(group.num_rows)
        self._pending = []

    def _add_to_index(self, batch: pa.RecordBatch) -> None:
        columns = {c.name: pa.array(lengths_of(batch[c.name]), pa.int32()) for c in self._sequences}
        columns.update({name: batch[name] for name in self._origins})
        if packed := next((column for column in self._sequences if column.packed), None):
            segments = lengths_of(batch[packed.segments_column])
            columns.update(
                {name: _per_segment(batch[name], segments) for name in CHUNKS if name in batch.schema.names}
            )
        self._index.append(pa.RecordBatch.from_pydict(columns))

    def _write_index(self) -> dict[str, Any]:
        table = pa.Table.from_batches(self._index).combine_chunks()
        if not table.num_columns:
            table = pa.table({ORIGINS[0]: pa.nulls(sum(self._group_rows), pa.int64())})
        layout = json.dumps(
            {"group_rows": self._group_rows, "blocks": self._sink.blocks}, separators=(",", ":")
        )
        table = table.replace_schema_metadata({INDEX_KEY: layout})
        buffer = pa.BufferOutputStream()
        integers = {
            f"{field.name}.list.element" if is_list(field.type) else field.name
            for field in table.schema
            if pa.types.is_integer(field.type.value_type if is_list(field.type) else field.type)
        }
        with parquet_writer(buffer, table.schema, integers) as writer:
            writer.write_table(table, row_group_size=table.num_rows)
        content = buffer.getvalue()

        # One block for each column and one for the footer, so that lengths are read without origins.
        footer = pq.read_metadata(pa.BufferReader(content))
        ends = [footer.row_group(0).column(i).data_page_offset for i in range(1, footer.num_columns)]
        ends += [len(content) - footer.serialized_size - 8, len(content)]
        sink = CheckedFile(self._create(f"index/{self._name}.parquet"))
        for start, end in pairwise([0, *ends]):
            sink.write(content[start:end].to_pybytes())
            sink.end_block()
        return {**sink.finish(), "blocks": sink.blocks}


def _per_segment(lists: pa.Array, segments: np.ndarray) -> pa.Array:
    """With zeros for rows that lack an item for each segment, as those of a node that cut no chunks do."""
    zeros = Ragged(np.zeros(segments.sum(), np.int64), offsets_of(segments)).to_arrow()
    return pc.if_else(lengths_of(lists) == segments, lists, zeros.cast(lists.type))


def parquet_writer(sink: Any, schema: pa.Schema, bit_packed: set[str]) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        column_encoding=dict.fromkeys(bit_packed, "DELTA_BINARY_PACKED"),
        write_statistics=False,
    )
