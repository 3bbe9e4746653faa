"""A run's Spark session, started at first need, and what its executors can reach."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager

from sparkseq.engine.spark.preflight import check_executors
from sparkseq.engine.spark.session import get_session
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.storage.location import Location
from sparkseq.storage.paths import VOLUMES


class Cluster:
    def __init__(
        self,
        given: SparkSession | None,
        shared_folders: Callable[[], list[Location]],
        timed: Callable[[str], AbstractContextManager[None]],
    ) -> None:
        self._given, self._shared_folders, self._timed = given, shared_folders, timed
        self._inputs: list[tuple[Location, int]] = []

    def expect_input(self, example: Location, size: int) -> None:
        """A session that is still to start is tuned to the inputs' size."""
        self._inputs.append((example, size))

    @functools.cached_property
    def spark(self) -> SparkSession:
        if self._given is not None:
            return self._given
        with self._timed("starting Spark"):
            return get_session(sum(size for _, size in self._inputs) if self._inputs else None)

    def reaches(self, location: Location) -> bool:
        """Whether Python on the executors can open the path itself."""
        return location.is_local and (self._opens_volumes or not location.path.startswith(VOLUMES))

    def check(self) -> None:
        """Raises unless the executors can run sparkseq and see the driver's files."""
        self._opens_volumes  # noqa: B018

    @functools.cached_property
    def _opens_volumes(self) -> bool:
        locations = [*self._shared_folders(), *(example for example, _ in self._inputs)]
        return check_executors(self.spark, [location.path for location in locations if location.is_local])
