"""The state of one execution of a plan."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from sparkseq.columns import KEY, ORIGIN, PARTNER
from sparkseq.dataset.format.sources import Sources
from sparkseq.engine.execute.ledger import Ledger
from sparkseq.engine.read.listing import InputFile, list_files
from sparkseq.engine.spark.failures import explained
from sparkseq.engine.spark.paths import VOLUMES, locate
from sparkseq.engine.spark.preflight import check_executors
from sparkseq.engine.spark.session import get_session
from sparkseq.storage.location import OWNER_MARK, Folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from sparkseq.engine.read.scan import Scan

log = logging.getLogger("sparkseq")

WORK_DIR_VARIABLE = "SPARKSEQ_WORK_DIR"
WORK_PREFIX = "sparkseq-"
_MOST_REMEMBERED = 8
_remembered: dict[str, bytes] = {}


class Run:
    def __init__(
        self,
        spark: SparkSession | None,
        work_dir: str | os.PathLike[str] | None,
        preview_rows: int | None = None,
    ) -> None:
        self.attempt = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"
        self.given_spark = spark
        self.work_dir = os.fspath(work_dir) if work_dir else os.environ.get(WORK_DIR_VARIABLE)
        self.preview_rows = preview_rows
        self.ledger = Ledger()
        self.sources = Sources()
        self.scans: dict[int, Scan] = {}
        self.quarantined: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self.timings: list[dict[str, Any]] = []
        # Set by a run that writes a dataset.
        self.work: Folder | None = None
        self.memory: Folder | None = None
        self.data: Folder | None = None
        self._listings: dict[str, list[InputFile]] = {}
        self._stages = itertools.count()
        self._inner_seconds = 0.0

    def __enter__(self) -> Run:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.clean_up()
        if error is not None:
            with explained():
                raise error

    @functools.cached_property
    def spark(self) -> SparkSession:
        if self.given_spark is not None:
            return self.given_spark
        with self._timed("starting Spark"):
            sizes = [file.size for files in self._listings.values() for file in files]
            return get_session(sum(sizes) if sizes else None)

    def list_files(self, pattern: str) -> list[InputFile]:
        """Listed once, so that the fingerprint describes the files that are read."""
        if pattern not in self._listings:
            self._listings[pattern] = list_files(pattern, self.given_spark)
        return self._listings[pattern]

    def work_folder(self) -> Folder:
        """This attempt's own scratch space."""
        if self.work is None:
            parent = locate(self.work_dir or f"file:{tempfile.gettempdir()}", self.given_spark)
            self.work = (parent / (WORK_PREFIX + self.attempt)).create()
            self.work.write(OWNER_MARK, b"")
        return self.work

    def scratch_folder(self) -> Folder:
        return self.work_folder() / f"stage-{next(self._stages)}"

    def quarantine_folder(self, name: str) -> tuple[Folder, str | None]:
        """Where a source's bad records go and, if they are kept, that path within the dataset."""
        if self.data is None:
            return self.scratch_folder(), None
        return self.data / f"quarantine/{name}", f"data/{self.attempt}/quarantine/{name}/"

    def clean_up(self) -> None:
        # Leftovers must not hide the error that ended the run, nor fail one that is done.
        with contextlib.suppress(Exception):
            if self.work is not None:
                self.work.remove()

    def executors_reach(self, place: Folder) -> bool:
        """Whether Python on the executors can open the path itself."""
        return place.is_local and (self.check_executors() or not place.path.startswith(VOLUMES))

    def check_executors(self) -> bool:
        return self._executors_use_volumes

    @functools.cached_property
    def _executors_use_volumes(self) -> bool:
        places = [
            self.work_folder(),
            self.data,
            *(files[0].place for files in self._listings.values() if files),
        ]
        return check_executors(self.spark, [place.path for place in places if place and place.is_local])

    def remember(self, key: str, compute: Callable[[], bytes]) -> bytes:
        stored = self.memory.read(key) if self.memory else None
        whole = stored is not None and hashlib.sha256(stored[32:]).digest() == stored[:32]
        if stored and whole:
            log.info("reusing the result of an earlier attempt")
            return stored[32:]
        content = _remembered.pop(key) if key in _remembered else compute()
        _remembered[key] = content
        if len(_remembered) > _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        if self.memory:
            self.memory.create().publish(key, hashlib.sha256(content).digest() + content)
        return content

    @contextlib.contextmanager
    def working(self, name: str) -> Iterator[None]:
        log.info("%s", name)
        with self._timed(name):
            yield

    @contextlib.contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        """Time in an inner stage counts for that stage alone."""
        started, outer, self._inner_seconds = time.monotonic(), self._inner_seconds, 0.0
        yield
        seconds = time.monotonic() - started
        self.timings.append({"stage": name, "seconds": round(seconds - self._inner_seconds, 2)})
        self._inner_seconds = outer + seconds

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning("%s", message)

    def describe_origins(self, origins: dict[str, Any]) -> list[str]:
        """`file:line` for each side of a row, or of a packed row's first example."""
        first = {
            name: (value or [None])[0] if isinstance(value, list) else value
            for name, value in origins.items()
        }
        numbers = dict.fromkeys(first[name] for name in (ORIGIN, PARTNER) if first.get(name) is not None)
        places = [self.sources.describe(number) for number in numbers]
        return [f"{place} (key {first[KEY]})" for place in places] if first.get(KEY) is not None else places

    def ledger_json(self, *, with_text: bool) -> list[dict[str, Any]]:
        def show(example: dict[str, Any]) -> dict[str, Any]:
            # A table's key is the user's data too.
            origins = {name: v for name, v in example["origins"].items() if with_text or name != KEY}
            return {
                "origin": self.describe_origins(origins),
                "values": example["values"] if with_text else {},
            }

        return self.ledger.to_json(show)
