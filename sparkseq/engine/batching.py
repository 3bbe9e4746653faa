"""Batches whose edges depend on the rows alone, and scratch files made of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.engine.tasks import TaskFiles
from sparkseq.kernels.sizes import row_bytes

KERNEL_INPUT_BYTES = 4 << 20
FILE_BYTES = 32 << 20


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The schema's columns, spelled as it spells their types."""
    arrays = [batch[f.name] if batch[f.name].type == f.type else batch[f.name].cast(f.type) for f in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def even_batches(
    batches: Iterable[pa.RecordBatch], size: int = KERNEL_INPUT_BYTES
) -> Iterator[pa.RecordBatch]:
    """Each batch ends with the row that brings it to `size` bytes."""
    pending: list[pa.RecordBatch] = []
    room = size
    for batch in batches:
        filled, start = np.cumsum(row_bytes(batch)), 0
        while (stop := int(np.searchsorted(filled, room)) + 1) <= len(filled):
            whole, pending = _joined([*pending, batch.slice(start, stop - start)]), []
            yield whole
            start, room = stop, int(filled[stop - 1]) + size
        if start < len(filled):
            pending.append(batch.slice(start))
        room -= int(filled[-1]) if len(filled) else 0
    if pending:
        yield _joined(pending)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return (
        batches[0] if len(batches) == 1 else pa.Table.from_batches(batches).combine_chunks().to_batches()[0]
    )


class ScratchWriter:
    """Stores batches in order, in files small enough to spread the next job over all cores."""

    def __init__(self, files: TaskFiles, name: str, schema: pa.Schema) -> None:
        self._files, self._name, self._schema = files, name, schema
        self._open: tuple[Any, pq.ParquetWriter] | None = None
        self._bytes = 0
        self.names: list[str] = []

    def write(self, batch: pa.RecordBatch) -> None:
        if self._open is None:
            file = self._files.create(f"{self._name}-{len(self.names):05d}")
            options = {"compression": "snappy", "use_dictionary": False, "write_statistics": False}
            self._open, self._bytes = (file, pq.ParquetWriter(file, self._schema, **options)), 0
            self.names.append(file.name)
        self._open[1].write_batch(batch)
        self._bytes += batch.nbytes
        if self._bytes >= FILE_BYTES:
            self.close()

    def close(self) -> None:
        if self._open is not None:
            (file, writer), self._open = self._open, None
            writer.close()
            file.close()
