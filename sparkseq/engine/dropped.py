"""On the driver: has dropped rows listed, and brings their files into the dataset."""

from __future__ import annotations

import functools
import hashlib
import posixpath
from collections import Counter
from collections.abc import Generator
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.columns import BRANCH, ORIGINS, is_hidden
from sparkseq.dataset.format.dropped import DROPPED_FOLDER, REASON, quarantining_step
from sparkseq.engine.execute.drop_log import DropLog, DropRules
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.row_tasks import drop_rules, placed_in, store_rows
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.sharding import PlannedShard
from sparkseq.engine.execute.tasks import Batches, TaskFiles, run_tasks
from sparkseq.engine.spark.paths import locate_for_spark
from sparkseq.engine.spark.sql import Column, DataFrame, column
from sparkseq.errors import SparkseqError
from sparkseq.kernels.base import Tally
from sparkseq.storage.location import Location
from sparkseq.storage.spark_bytes import literal

# Up to these, copying files costs less than starting a Spark job for it.
_FEW_FILES, _FEW_BYTES = 64, 4 << 20


def list_dropped(run: Run, entry: Entry, df: DataFrame, reason: Column) -> Tally:
    """Stores rows that the ledger counts by other means. Returns their `files` and `by_source`."""
    listed = Tally()
    if (rules := drop_rules(run)) is None:
        return listed
    names = [
        n for n in df.columns if n in (BRANCH, *ORIGINS) or (rules.detail == "values" and not is_hidden(n))
    ]
    frame, title = Frame(df.select(*map(column, names), reason.alias(REASON))), f"what {entry.op} dropped"
    lister = functools.partial(_Lister, rules, entry.number)

    def compute(folder: Location) -> list[Tally]:
        with run.record.working(f"listing {title}"):
            return store_rows(run, frame, lister, folder)

    folder, tallies = run.stages.stage(title, compute, **rules.conditions(names))
    for tally in tallies:
        listed.absorb(placed_in(folder, tally))
    return listed


class _Lister:
    def __init__(self, rules: DropRules, step: int, files: TaskFiles, shard: PlannedShard) -> None:
        self._log, self._files = DropLog(rules, step), files

    def write(self, batch: pa.RecordBatch) -> None:
        reasons = batch[REASON].dictionary_encode()
        for code, reason in enumerate(reasons.dictionary.to_pylist()):
            self._log.add(batch, np.flatnonzero(reasons.indices.to_numpy() == code), reason)

    def close(self) -> Tally:
        return self._log.store(self._files, "0")


def keep_dropped(run: Run, data: Location) -> dict[str, Any]:
    """Copies the files that stages left into the attempt's folder, and returns the manifest's `dropped`."""
    entries, attempt = run.record.ledger.entries, run.settings.data_path
    _check_counts(run)
    files = [
        {"step": entry.number, **file, **({"values": dict(file["values"])} if "values" in file else {})}
        for entry in entries
        for file in entry.tally.files
    ]
    stored = [*files, *(file["values"] for file in files if "values" in file)]
    if elsewhere := [file for file in stored if not file["path"].startswith(f"{attempt}/")]:
        is_little = len(elsewhere) <= _FEW_FILES and sum(file["bytes"] for file in elsewhere) <= _FEW_BYTES
        with run.record.working("keeping the dropped rows"):
            copies = (_copy_here if is_little else _copy_in_tasks)(run, [f["path"] for f in elsewhere], data)
        for file in elsewhere:
            path, checksum = copies.get(posixpath.basename(file["path"]), (None, None))
            if checksum != file["sha256"]:
                raise SparkseqError(
                    f"{file['path']} is not as it was written, so nothing was published. Check that no "
                    "other program changes the work folder or the cache, and run again with --force."
                )
            file["path"] = path
    return {
        "rows": sum(file["rows"] for file in files),
        "values": run.settings.dropped_detail == "values",
        "files": files,
        "unlisted": [
            {"step": entry.number, "reason": reason, "rows": rows}
            for entry in entries
            for reason, rows in sorted((+entry.tally.unlisted).items())
        ],
    }


def _check_counts(run: Run) -> None:
    quarantined: Counter[int] = Counter()
    for file in run.record.quarantined:
        quarantined[quarantining_step(file)] += file["rows"]
    for entry in run.record.ledger.entries:
        tally = entry.tally
        stored = (
            sum(file["rows"] for file in tally.files) + tally.unlisted.total() + quarantined[entry.number]
        )
        if stored != tally.dropped.total():
            raise SparkseqError(
                f"{entry.title}: the ledger has {tally.dropped.total():,} dropped rows but {stored:,} were "
                "stored, so nothing was published. This is a fault in sparkseq: please report it."
            )


Copies = dict[str, tuple[str, str]]  # by the name of the original: the path in the dataset, and the checksum


def _copy_here(run: Run, uris: list[str], data: Location) -> Copies:
    copies = {}
    for file in (locate_for_spark(uri, run.cluster.spark) for uri in uris):
        content, path = file.read() or b"", f"{DROPPED_FOLDER}/{file.name}"
        (data / path).write(content)
        copies[file.name] = (f"{run.settings.data_path}/{path}", hashlib.sha256(content).hexdigest())
    return copies


def _copy_in_tasks(run: Run, uris: list[str], data: Location) -> Copies:
    df = run.cluster.spark.read.format("binaryFile").load(list(map(literal, uris))).select("path", "content")
    results = run_tasks(run.cluster, df, _copy, data, prefix=f"{run.settings.data_path}/")
    return {name: copy for copies in results for name, copy in copies.items()}


def _copy(batches: Batches, files: TaskFiles) -> Generator[None, None, Copies]:
    copies = {}
    for batch in batches:
        for path, content in zip(batch["path"], batch["content"], strict=True):
            name = posixpath.basename(path.as_py())
            copy = files.create(f"{DROPPED_FOLDER}/{name}")
            copy.write(content.as_buffer())
            copy.close()
            copies[name] = (copy.name, hashlib.sha256(content.as_buffer()).hexdigest())
            yield
    return copies
