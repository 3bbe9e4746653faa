"""Where a run keeps its finished stages: in `output.cache`, or else until its dataset is written."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from sparkseq.dataset.format import attempts
from sparkseq.dataset.format.attempts import SCRATCH
from sparkseq.engine.cache.keys import StepKeys, step_keys
from sparkseq.engine.cache.shelf import Shelf
from sparkseq.engine.cache.stages import reusable
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.workspace import WORK_PREFIX, RunSettings
from sparkseq.engine.spark.paths import locate_for_spark
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.engine.walk import Walk
from sparkseq.errors import ConfigError
from sparkseq.plan.output import Output
from sparkseq.plan.tree import Tree
from sparkseq.storage.location import Location

STAGES = "stages"
_ELSEWHERE = "stages-elsewhere"  # a file that names their folder in a work_dir
# Those that change what SQL gives, and that Databricks serverless shows too.
_SETTINGS = ("session.timeZone", "ansi.enabled", "legacy.timeParserPolicy")


@contextlib.contextmanager
def keeping_stages(run: Run, tree: Tree, identities: Sequence[Any], output: Output) -> Iterator[None]:
    """Hold a dataset's lease around this."""
    settings, shelf, spark = run.settings, _shelf(run.settings), run.cluster.spark
    with contextlib.ExitStack() as stack:
        if settings.cache:
            attempts.claim(settings.cache)
            stack.enter_context(attempts.lease(settings.cache, settings.attempt, None))
        elif shelf and settings.dataset and settings.work_dir:
            (settings.dataset / SCRATCH / _ELSEWHERE).mark(shelf.root.parent.uri.encode())
            attempts.claim(shelf.root.parent)
        if shelf:
            conditions = {
                "spark": spark.version,
                **{key: spark.conf.get(f"spark.sql.{key}") for key in _SETTINGS},
            }
            keys = _keys(tree, identities, output)
            stack.enter_context(run.stages.opened(shelf, keys, conditions, reuses=not settings.force))
        try:
            yield
        except Exception as error:
            if "No space left" in str(error):  # the next run needs the room more than the head start
                _forget_failed_runs(run)
            raise
    _forget_failed_runs(run)


def check_cache(cache: Location, dataset: Location | None) -> None:
    if dataset and any(f"{a.uri}/".startswith(f"{b.uri}/") for a, b in ((cache, dataset), (dataset, cache))):
        raise ConfigError("'cache' and 'path' cannot lie in one another. Give the cache a folder of its own.")
    attempts.check_writable(cache)


def would_reuse(run: Run, tree: Tree, output: Output) -> list[str]:
    """Lists the inputs, but starts no job. It takes Spark's version and settings to be as they were."""
    settings, shelf = run.settings, _shelf(run.settings)
    if settings.force or not shelf or not shelf.root.is_folder():
        return []
    keys = _keys(tree, Walk(run, tree).identities(), output)
    return list(reusable(shelf, keys, {"shards": [settings.shuffle_seed, settings.shard_bytes]}))


def left_by_failed_runs(dataset: Location, spark: SparkSession | None) -> list[Location]:
    pointer = dataset / SCRATCH / _ELSEWHERE
    found = [dataset / SCRATCH / STAGES, pointer]
    if (uri := (pointer.read() or b"").decode()).endswith(f"/{_name_in_work_dir(dataset)}"):
        found[:0] = filter(attempts.is_owned, [locate_for_spark(uri, spark)])
    return [location for location in found if location.exists()]


def _forget_failed_runs(run: Run) -> None:
    """Unless another run of this dataset may be reading those stages."""
    dataset = run.settings.dataset
    with contextlib.suppress(Exception):
        if dataset and attempts.running(dataset, attempts.SILENCE_SECONDS) <= {run.settings.attempt}:
            for location in left_by_failed_runs(dataset, run.settings.spark):
                location.remove()


def _shelf(settings: RunSettings) -> Shelf | None:
    if settings.cache or not settings.dataset:
        return settings.cache and Shelf(settings.cache / STAGES)  # type: ignore[return-value]
    if settings.work_dir:
        work = locate_for_spark(settings.work_dir, settings.spark)
        return Shelf(work / _name_in_work_dir(settings.dataset) / STAGES)
    return Shelf(settings.dataset / SCRATCH / STAGES)


def _name_in_work_dir(dataset: Location) -> str:
    return f"{WORK_PREFIX}{STAGES}-{hashlib.sha256(dataset.uri.encode(errors='replace')).hexdigest()[:16]}"


def _keys(tree: Tree, identities: Sequence[Any], output: Output) -> list[StepKeys]:
    settings = [output.version, bool(output.cache), output.report_examples, output.dropped_detail]
    return step_keys(tree, identities, settings)
