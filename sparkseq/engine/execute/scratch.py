"""Batches in the types that a schema gives, and scratch files made of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import HIDDEN_PREFIX
from sparkseq.engine.execute.tasks import TaskFiles

TASK = HIDDEN_PREFIX + "task"
FILE_BYTES = 32 << 20


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The schema's columns, spelled as it spells their types."""
    arrays = [batch[f.name] if batch[f.name].type == f.type else batch[f.name].cast(f.type) for f in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


@dataclass
class ScratchFile:
    name: str
    rows: int = 0
    bytes: int = 0  # in memory


class ScratchWriter:
    """Stores batches in order, in files small enough to spread the next job over all cores."""

    def __init__(self, files: TaskFiles, name: str, schema: pa.Schema) -> None:
        self._files, self._name, self._schema = files, name, schema
        self._open: tuple[Any, pq.ParquetWriter] | None = None
        self.written: list[ScratchFile] = []

    def write(self, batch: pa.RecordBatch) -> None:
        if self._open is None:
            file = self._files.create(f"{self._name}-{len(self.written):05d}")
            options = {"compression": "snappy", "use_dictionary": False, "write_statistics": False}
            self._open = file, pq.ParquetWriter(file, self._schema, **options)
            self.written.append(ScratchFile(file.name))
        self._open[1].write_batch(batch)
        self.written[-1].rows += len(batch)
        self.written[-1].bytes += batch.nbytes
        if self.written[-1].bytes >= FILE_BYTES:
            self.close()

    def close(self) -> None:
        if self._open is not None:
            (file, writer), self._open = self._open, None
            writer.close()
            file.close()
