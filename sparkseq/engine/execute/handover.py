"""How tasks' files and notes get to storage and to the driver, which holds only a few notes at a time."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sparkseq.engine.spark.sql import DataFrame, F
from sparkseq.storage.location import Location

FOLDER = "_handover"
# Where Python cannot reach the storage, Spark's text writer relays each file as one "line". It must
# end a line with something, so that is the last byte of every Parquet file ("PAR1").
LAST_BYTE = "1"
# Spark writes a task's files in the order of their names, so a whole note vouches for all the others.
_NOTE = re.compile(r"~note-(?P<task>\d+)-(?P<token>\w+)-(?P<size>\d+)")
_TOKEN = re.compile(r"-(\w+)\.parquet$")
# With this, Spark's commit does nothing. The usual one renames each file twice, which on S3 is two copies.
_NO_COMMIT = {"mapreduce.job.outputformat.class": "org.apache.hadoop.mapreduce.lib.output.NullOutputFormat"}
_TASKS_IN_A_GROUP = 256
_THREADS = 16


def note_name(task: int, token: str, content: bytes) -> str:
    return f"~note-{task}-{token}-{len(content)}"


def collected(sent: DataFrame, folder: Location) -> Iterable[bytes]:
    """The notes of tasks that wrote their own files. A note without content lies in `folder`."""
    rows = sorted(sent.collect(), key=lambda row: int(row["name"].split("-")[1]))
    return _each(lambda row: row.content or (folder / FOLDER / row["name"]).read(), rows)


def relayed(sent: DataFrame, folder: Location) -> Iterable[bytes]:
    """Has Spark store the files, and moves those of one finished attempt of each task to their names."""
    relay, notes = folder / FOLDER, []
    group = F.expr(f"spark_partition_id() div {_TASKS_IN_A_GROUP}")
    lines = sent.select(group.alias("group"), F.hex("name").alias("name"), F.col("content").cast("string"))
    writer = lines.write.options(**_NO_COMMIT).partitionBy("group", "name")
    writer.text(relay.uri, compression="none", lineSep=LAST_BYTE)
    for entry in relay.entries():
        if entry.base_name.startswith("group="):
            notes += _put_in_place(relay / entry.base_name, folder)
    return _each(Location.read, [note for _, note in sorted(notes, key=lambda pair: pair[0])])


def _put_in_place(group: Location, folder: Location) -> list[tuple[int, Location]]:
    """Returns each task's note."""
    stored, finished = {}, {}
    for path, size in sorted(group.sizes().items()):
        if found := re.fullmatch(r"name=(\w+)/part-[^/]*", path):
            name = bytes.fromhex(found[1]).decode()
            stored[name] = group / path
            if (note := _NOTE.fullmatch(name)) and int(note["size"]) == size:
                finished[int(note["task"])] = note
    tokens = {note["token"] for note in finished.values()}
    files = [name for name in stored if (token := _TOKEN.search(name)) and token[1] in tokens]
    for parent in {posixpath.dirname(name) for name in files} - {""}:
        (folder / parent).create_folder()
    list(_each(lambda name: stored[name].move(folder / name), files))
    return [(task, stored[note[0]]) for task, note in finished.items()]


def _each(call: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Side by side, as each may wait on a network, and never far ahead."""
    rest = iter(items)
    with ThreadPoolExecutor(_THREADS) as pool:
        while some := list(itertools.islice(rest, 4 * _THREADS)):
            yield from pool.map(call, some)
