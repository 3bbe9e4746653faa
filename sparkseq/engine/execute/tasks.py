"""The one way that work runs: a Python function in each task writes Parquet files and returns a note.

The driver takes the note of one finished attempt of each task, which names the files that count. So a retry
can neither double a count nor leave a stray file in the result.
"""

from __future__ import annotations

import gc
import io
import os
import pickle
import sys
import uuid
import zipimport
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.engine.execute import handover
from sparkseq.engine.spark.cluster import Cluster
from sparkseq.engine.spark.sql import DataFrame
from sparkseq.errors import SparkseqError
from sparkseq.storage.location import Location, sync

Batches = Iterator[pa.RecordBatch]
Work = Callable[[Batches, "TaskFiles"], Any]

_NOTES_SENT = 256  # later tasks leave theirs in storage, since Spark's driver holds all results at once
_SPARKS_ARCHIVES = ("pyspark.zip", "py4j-", "spark-core_")


class TaskFiles:
    """Creates one task attempt's files, under names that no other attempt has."""

    def __init__(self, folder: Location | None, prefix: str, durable: bool) -> None:
        self.task = task_number()
        self.sizes: dict[str, int] = {}
        self.unsent: list[tuple[str, bytes]] = []
        self._folder, self._prefix, self._durable = folder, prefix, durable
        self._token = uuid.uuid4().hex[:8]
        if folder is not None and not folder.is_folder():
            raise SparkseqError(f"an executor cannot see {folder.path}. Use storage that all machines share.")

    def create(self, name: str) -> Any:
        name = f"{name.removesuffix('.parquet')}-{self._token}.parquet"
        sink = io.BytesIO() if self._folder is None else (self._folder / name).create_file()
        return _File(self._prefix + name, sink, lambda file: self._finish(name, file))

    def send_note(self, result: Any) -> None:
        content = pickle.dumps((self.sizes, result)) + handover.LAST_BYTE.encode()
        name = handover.note_name(self.task, self._token, content)
        if self._folder is not None and self.task >= _NOTES_SENT:
            with (self._folder / handover.FOLDER / name).create_file() as file:
                file.write(content)
            content = b""
        self.unsent.append((name, content))

    def _finish(self, name: str, file: Any) -> None:
        self.sizes[name] = file.tell()
        if self._folder is None:
            self.unsent.append((name, file.getvalue()))
        elif self._durable:
            sync(file)


class _File:
    def __init__(self, name: str, file: Any, finish: Callable[[Any], None]) -> None:
        self.name, self._file, self._finish = name, file, finish
        self.write = file.write

    @property
    def closed(self) -> bool:
        return bool(self._file.closed)

    def close(self) -> None:
        with self._file:
            self._finish(self._file)


def run_tasks(
    cluster: Cluster, df: DataFrame, work: Work, folder: Location, *, prefix: str | None = None
) -> Iterator[Any]:
    """Runs `work` on each partition, and yields what each returned, in order. Read it to its end.

    `work` is a generator that yields whenever it has closed a file, and returns its result.
    `prefix` goes before the files' names, and says that they are to last.
    """
    direct, earlier = cluster.reaches(folder.create_folder()), _hashes(folder.walk())
    reached, durable = folder if direct else None, prefix is not None

    def serve(batches: Batches) -> Batches:
        return _serve(work, batches, TaskFiles(reached, prefix or "", durable))

    sent = map_batches(df, serve, "name string, content binary")
    return _results((handover.collected if direct else handover.relayed)(sent, folder), folder, earlier)


def _results(notes: Iterable[bytes], folder: Location, earlier: np.ndarray) -> Iterator[Any]:
    """Checks the files that the notes name, and removes all others."""
    found = np.sort(_hashes(folder.walk(skipping=handover.FOLDER)))
    is_named = np.isin(found, earlier)
    for note in notes:
        sizes, result = pickle.loads(note)
        for name, size in sizes.items():
            at = found.searchsorted(hash((name, size)))
            if at == len(found) or found[at] != hash((name, size)):
                raise SparkseqError(
                    f"an executor wrote {size:,} bytes to {(folder / name).shown}, but the driver finds "
                    f"{(folder / name).info().size or 0:,}. Use storage that all machines share, and that "
                    "nothing else cleans."
                )
            is_named[at] = True
        yield result
    (folder / handover.FOLDER).remove()
    strays = set(found[~is_named].tolist())
    for name, size in folder.walk() if strays else ():
        if hash((name, size)) in strays:
            (folder / name).remove()


def _hashes(files: Iterable[tuple[str, int]]) -> np.ndarray:
    """They stand for names with sizes, of which there may be millions."""
    return np.fromiter(map(hash, files), np.int64)


def map_batches(df: DataFrame, function: Callable[[Batches], Batches], schema: Any) -> DataFrame:
    """`mapInArrow`, for columns of any name."""

    def in_task(batches: Batches) -> Batches:
        pa.set_cpu_count(1)  # Spark gives a task one core
        gc.set_threshold(100_000)  # parsed records are many small objects, and hold no cycles
        yield from function(pa.RecordBatch.from_arrays(batch.columns, names) for batch in batches)
        for _ in batches:  # after bad data; a worker with unread input would not be reused
            pass
        _forget_sparks_archives()

    # mapInArrow takes a dot in a column's name for a field.
    names = df.columns
    plain = df if all(map(str.isidentifier, names)) else df.toDF(*(f"c{n}" for n in range(len(names))))
    return plain.mapInArrow(in_task, schema)  # type: ignore[arg-type]


def task_number() -> int:
    from pyspark import TaskContext

    context = TaskContext.get()
    return context.partitionId() if context else 0


def _serve(work: Work, batches: Batches, files: TaskFiles) -> Batches:
    steps, done = work(batches, files), False
    while not done:
        try:
            next(steps)
        except StopIteration as stop:
            files.send_note(stop.value)
            done = True
        while files.unsent:
            name, content = files.unsent.pop(0)
            yield pa.RecordBatch.from_pydict({"name": [name], "content": [content[:-1]]})


def _forget_sparks_archives() -> None:
    """Spark 3.5 has each importer read its archive again before each task, for 0.2 s in all.

    Python makes a new importer when it next needs one.
    """
    for path, importer in list(sys.path_importer_cache.items()):
        archive = importer.archive if isinstance(importer, zipimport.zipimporter) else ""
        if os.path.basename(archive).startswith(_SPARKS_ARCHIVES):
            sys.path_importer_cache.pop(path, None)
