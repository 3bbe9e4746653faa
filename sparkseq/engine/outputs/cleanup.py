"""`gc`: removes what old and dead attempts left in a dataset's folder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sparkseq.dataset.format import attempts
from sparkseq.dataset.format.attempts import ATTEMPT, DATA, MEMORY, SCRATCH
from sparkseq.engine.execute.run import WORK_PREFIX
from sparkseq.engine.outputs.card_and_report import refresh_pages
from sparkseq.engine.spark.failures import explained
from sparkseq.engine.spark.paths import locate
from sparkseq.errors import DataError
from sparkseq.storage.location import Folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def gc(path: str, min_age_seconds: float | None = None, spark: SparkSession | None = None) -> dict[str, Any]:
    """An attempt on another machine is taken for dead after `min_age_seconds` without a heartbeat."""
    with explained():
        root = locate(path, spark)
        if not attempts.is_owned(root):
            raise DataError(f"{root.shown} is not a folder that sparkseq wrote, so nothing was removed.")
        silence = attempts.SILENCE_SECONDS if min_age_seconds is None else min_age_seconds
        leftovers, running = _leftovers(root, silence, spark)
        freed = 0
        for place in leftovers:
            found = place.info()
            freed += found.size if found.is_file else sum(place.sizes().values())
            place.remove()
        return {"removed": [place.shown for place in leftovers], "bytes": freed, "kept_running": running}


def _leftovers(root: Folder, silence: float, spark: SparkSession | None) -> tuple[list[Folder], list[str]]:
    # Folders, then leases, then the manifest: an attempt that commits meanwhile is seen in one or the other.
    by_attempt: dict[str, list[Folder]] = {}
    for folder in (root / DATA, root / SCRATCH):
        for entry in folder.entries():
            if match := ATTEMPT.fullmatch(entry.base_name.removesuffix(attempts.LEASE_SUFFIX)):
                by_attempt.setdefault(match[0], []).append(folder / entry.base_name)
    drafts = [root / entry.base_name for entry in root.entries() if Folder.is_draft(entry.base_name)]
    leftovers, running = [], []
    for attempt, places in sorted(by_attempt.items()):
        alive, work = attempts.read_lease(root, attempt, silence)
        if alive:
            running.append(attempt)
            continue
        if work and work.endswith(f"/{WORK_PREFIX}{attempt}"):
            elsewhere = locate(work, spark)
            leftovers += [elsewhere] if attempts.is_owned(elsewhere) else []
        leftovers += places
    manifest = attempts.current_manifest(root)
    if manifest is not None:
        leftovers = [place for place in leftovers if place.path != (root / manifest["attempt"]).path]
    if not running:
        leftovers += drafts + [root / SCRATCH / MEMORY] * bool((root / SCRATCH / MEMORY).entries())
        refresh_pages(root)
    return leftovers, running
