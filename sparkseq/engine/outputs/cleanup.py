"""`gc`: removes what old and dead attempts left in a dataset's folder, and trims a cache."""

from __future__ import annotations

from typing import Any

from sparkseq.dataset.format import attempts
from sparkseq.dataset.format.attempts import REUSABLE, SCRATCH
from sparkseq.dataset.format.commit import ATTEMPT, DATA, finish_commit
from sparkseq.engine.cache.shelf import Shelf
from sparkseq.engine.execute.workspace import WORK_PREFIX
from sparkseq.engine.outputs.caching import STAGES, left_by_failed_runs
from sparkseq.engine.outputs.card_and_report import refresh_card_and_report
from sparkseq.engine.spark.failures import explained
from sparkseq.engine.spark.paths import locate_for_spark, locate_written
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.errors import DataError
from sparkseq.storage.location import Location
from sparkseq.storage.paths import where_it_looked

_IDLE_SECONDS = 7 * 24 * 3600  # after which a cached stage goes


def gc(path: str, min_age_seconds: float | None = None, spark: SparkSession | None = None) -> dict[str, Any]:
    """An attempt on another machine is taken for dead after `min_age_seconds` without a heartbeat."""
    with explained():
        root = locate_written(path, spark)
        if not attempts.is_owned(root):
            raise DataError(
                f"{root.shown} is not a folder that sparkseq wrote, so nothing was removed."
                f"{where_it_looked(root)}"
            )
        silence = attempts.SILENCE_SECONDS if min_age_seconds is None else min_age_seconds
        leftovers, running = _leftovers(root, silence, spark)
        idle = _IDLE_SECONDS if min_age_seconds is None else min_age_seconds
        leftovers += Shelf(root / STAGES).stale(idle, attempts.running(root, silence))
        freed = 0
        for location in leftovers:
            found = location.info()
            freed += found.size if found.is_file else sum(location.sizes().values())
            location.remove()
        return {
            "removed": [location.shown for location in leftovers],
            "bytes": freed,
            "kept_running": running,
        }


def _leftovers(
    root: Location, silence: float, spark: SparkSession | None
) -> tuple[list[Location], list[str]]:
    # Folders, then leases, then the manifest: an attempt that commits meanwhile is seen in one or the other.
    by_attempt: dict[str, list[Location]] = {}
    for folder in (root / DATA, root / SCRATCH):
        for entry in folder.entries():
            if match := ATTEMPT.fullmatch(entry.base_name.removesuffix(attempts.LEASE_SUFFIX)):
                by_attempt.setdefault(match[0], []).append(folder / entry.base_name)
    drafts = [file for entry in root.entries() if (file := root / entry.base_name).is_draft()]
    leftovers, running = [], []
    for attempt, locations in sorted(by_attempt.items()):
        alive, work = attempts.read_lease(root, attempt, silence)
        if alive:
            running.append(attempt)
            continue
        if work and work.endswith(f"/{WORK_PREFIX}{attempt}"):
            elsewhere = locate_for_spark(work, spark)
            leftovers += [elsewhere] if attempts.is_owned(elsewhere) else []
        leftovers += locations
    manifest = attempts.current_manifest(root)
    if manifest is not None:
        leftovers = [location for location in leftovers if location.path != (root / manifest["attempt"]).path]
    if not running:
        leftovers += drafts + [root / SCRATCH / REUSABLE] * bool((root / SCRATCH / REUSABLE).entries())
        leftovers += left_by_failed_runs(root, spark)
        finish_commit(root)
        refresh_card_and_report(root)
    return leftovers, running
