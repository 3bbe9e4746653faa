"""A run's settings, and the folders that follow from them."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import logging
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from sparkseq.dataset.format.attempts import OWNER_MARK, REUSABLE, SCRATCH
from sparkseq.dataset.format.commit import DATA
from sparkseq.engine.spark.paths import locate_for_spark
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.errors import ConfigError
from sparkseq.plan.output import DroppedDetail
from sparkseq.storage.location import Location
from sparkseq.storage.paths import obstacle_to

log = logging.getLogger("sparkseq")

WORK_PREFIX = "sparkseq-"
_MOST_KEPT_IN_PROCESS = 8
_kept_in_process: dict[str, bytes] = {}


def _new_attempt() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"


@dataclass(frozen=True)
class RunSettings:
    spark: SparkSession | None  # as the caller gave it
    work_dir: str | None
    dataset: Location | None = None  # the folder that the run writes
    cache: Location | None = None  # where stages are kept for other runs
    preview_rows: int | None = None
    # How that dataset's rows are dealt into shards. Rows that are packed before the end are dealt alike.
    shuffle_seed: int | None = None
    shard_bytes: int | None = None
    force: bool = False  # nothing that an earlier run computed is used
    dropped_detail: DroppedDetail | None = None  # None: dropped rows are only counted
    attempt: str = field(default_factory=_new_attempt)

    @property
    def data_path(self) -> str:
        """Of this attempt's lasting files, within the dataset."""
        return f"{DATA}/{self.attempt}"


class Workspace:
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._scratch: Location | None = None
        self._stages = itertools.count()

    def scratch(self) -> Location:
        """This attempt's own scratch space."""
        settings = self._settings
        if self._scratch is None and settings.dataset and not settings.work_dir:
            self._scratch = (settings.dataset / SCRATCH / settings.attempt).create_folder()
        elif self._scratch is None:
            parent = locate_for_spark(settings.work_dir or f"file:{tempfile.gettempdir()}", settings.spark)
            folder = parent / (WORK_PREFIX + settings.attempt)
            if obstacle := obstacle_to(folder):
                raise ConfigError(f"work_dir cannot be used, as {obstacle}. Give it a folder.")
            self._scratch = folder.create_folder()
            (self._scratch / OWNER_MARK).write(b"")
        return self._scratch

    def folders(self) -> list[Location]:
        """Those that executors write to."""
        dataset, cache = self._settings.dataset, self._settings.cache
        return list(filter(None, [self.scratch(), dataset and dataset / self._settings.data_path, cache]))

    def stage_folder(self) -> Location:
        return self.scratch() / f"stage-{next(self._stages)}"

    def quarantine_folder(self, name: str) -> tuple[Location, str | None]:
        """Where a source's bad records go and, if they are kept, that path within the dataset."""
        dataset, path = self._settings.dataset, f"{self._settings.data_path}/quarantine/{name}"
        return (dataset / path, f"{path}/") if dataset else (self.stage_folder(), None)

    def reuse(self, key: str, compute: Callable[[], bytes]) -> bytes:
        file = self._settings.dataset and self._settings.dataset / SCRATCH / REUSABLE / key
        if self._settings.force:
            _kept_in_process.pop(key, None)
        stored = None if self._settings.force else file and file.read()
        if stored and hashlib.sha256(stored[32:]).digest() == stored[:32]:
            log.info("reusing the result of an earlier attempt")
            return stored[32:]
        content = _kept_in_process[key] = _kept_in_process.pop(key, b"") or compute()
        if len(_kept_in_process) > _MOST_KEPT_IN_PROCESS:
            del _kept_in_process[next(iter(_kept_in_process))]
        if file:
            file.publish(hashlib.sha256(content).digest() + content)
        return content

    def clean_up(self) -> None:
        # Leftovers must not hide the error that ended the run, nor fail one that is done.
        with contextlib.suppress(Exception):
            if self._scratch is not None:
                self._scratch.remove()
