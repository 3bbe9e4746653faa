"""The one way that work runs: a Python function in each task writes Parquet files and returns a note.

Notes come only from the attempts that Spark accepted, and name the files that count. So a retry
can neither double a count nor leave a stray file in the result.
"""

from __future__ import annotations

import gc
import io
import os
import pickle
import posixpath
import sys
import uuid
import zipimport
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparkseq.engine.spark.cluster import Cluster
from sparkseq.engine.spark.sql import DataFrame, F
from sparkseq.errors import SparkseqError
from sparkseq.storage.location import Location, sync

Batches = Iterator[pa.RecordBatch]
Work = Callable[[Batches, "TaskFiles"], Any]

# Where Python cannot reach the storage, Spark's text writer relays each file as one "line". It must
# end a line with something, so that is the last byte of every Parquet file ("PAR1").
_LAST_BYTE = "1"
_RELAY_FOLDER = "_relay"
_THREADS = 16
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


@dataclass
class _Note:
    task: int
    sizes: dict[str, int]
    result: Any


def run_tasks(
    cluster: Cluster, df: DataFrame, work: Work, folder: Location, *, prefix: str | None = None
) -> list[Any]:
    """Runs `work` on each partition, and returns what each returned, in order.

    `work` is a generator that yields whenever it has closed a file, and returns its result.
    `prefix` goes before the files' names, and says that they are to last.
    """
    direct, earlier = cluster.reaches(folder.create_folder()), folder.sizes()
    reached, durable = folder if direct else None, prefix is not None

    def serve(batches: Batches) -> Batches:
        return _serve(work, batches, TaskFiles(reached, prefix or "", durable))

    sent = map_batches(df, serve, "name string, content binary")
    contents = [row.content for row in sent.collect()] if direct else _relay(sent, folder)
    notes = sorted((pickle.loads(content) for content in contents), key=lambda note: note.task)
    _keep_only(folder, earlier | {name: size for note in notes for name, size in note.sizes.items()})
    return [note.result for note in notes]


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
            note = pickle.dumps(_Note(files.task, files.sizes, stop.value))
            files.unsent.append((f"note-{files.task}", note + _LAST_BYTE.encode()))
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


def _relay(sent: DataFrame, folder: Location) -> list[bytes]:
    """Has Spark store the files, moves them to their names, and returns the notes."""
    relay = folder / _RELAY_FOLDER
    lines = sent.select(F.hex("name").alias("name"), F.col("content").cast("string"))
    lines.write.partitionBy("name").text(relay.uri, compression="none", lineSep=_LAST_BYTE)
    stored = {
        bytes.fromhex(path.partition("/")[0].removeprefix("name=")).decode(): path
        for path in relay.sizes()
        if path.startswith("name=") and posixpath.basename(path).startswith("part-")
    }
    files = [name for name in stored if name.endswith(".parquet")]
    for parent in {posixpath.dirname(name) for name in files} - {""}:
        (folder / parent).create_folder()

    def move(name: str) -> None:
        (relay / stored[name]).move(folder / name)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(move, files))
        notes = list(pool.map(Location.read, (relay / stored[name] for name in stored.keys() - files)))
    relay.remove()
    return [note for note in notes if note is not None]


def _keep_only(folder: Location, expected: dict[str, int]) -> None:
    found = folder.sizes()
    for name, size in expected.items():
        if found.get(name) != size:
            raise SparkseqError(
                f"an executor wrote {size:,} bytes to {(folder / name).shown}, but the driver finds "
                f"{found.get(name, 0):,}. Use storage that all machines share, and that nothing else cleans."
            )
    for name in found.keys() - expected:
        (folder / name).remove()
