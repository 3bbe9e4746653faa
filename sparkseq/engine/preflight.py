"""Finds out at the start whether executors can run sparkseq, and whether they see the driver's files."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import sparkseq
from sparkseq.engine.failures import short_reason
from sparkseq.engine.places import VOLUMES
from sparkseq.engine.session import jvm_of, setting
from sparkseq.errors import ConfigError, SparkseqError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PROBES = 4
_REMEDY = (
    "Install the same sparkseq on every worker (on Databricks: %pip install, or a cluster library), "
    "or ship it: run `sparkseq pack-env` and pass the archive to spark-submit as it says."
)


def check_executors(spark: SparkSession, paths: list[str]) -> bool:
    """Raises if the run cannot work. Returns whether Python on the executors can use Volumes."""
    if _executors_are_this_python(spark):
        return True

    # Spark sends a nested function by value, so this one runs where sparkseq is missing.
    def probe(batches: Iterator[Any]) -> Iterator[Any]:
        import importlib

        import pyarrow

        versions: dict[str, str | None] = {}
        for name in ("sparkseq", "sentencepiece"):
            try:
                versions[name] = importlib.import_module(name).__version__
            except ImportError:
                versions[name] = None
        unseen = [path for path in paths if not os.path.exists(path)]
        answer = json.dumps({"python": sys.executable, "versions": versions, "unseen": unseen})
        for _ in batches:
            yield pyarrow.RecordBatch.from_pydict({"answer": [answer]})

    try:
        rows = spark.range(0, _PROBES, 1, _PROBES).mapInArrow(probe, "answer string").collect()  # type: ignore[arg-type]
    except Exception as error:
        raise SparkseqError(
            f"executors cannot run Python with Arrow: {short_reason(error)}\n{_REMEDY}"
        ) from error
    answers = [json.loads(row.answer) for row in rows]
    for answer in answers:
        _check_versions(answer["python"], answer["versions"])
    unseen = sorted({path for answer in answers for path in answer["unseen"]})
    for path in unseen:
        if not path.startswith(VOLUMES):
            raise ConfigError(
                f"the driver sees {path} but an executor does not. Put the inputs, the output and work_dir "
                "on storage that all machines share: a network mount, a Volume, or a URI such as s3a://..."
            )
    return not unseen


def _check_versions(python: str, found: dict[str, str | None]) -> None:
    import sentencepiece

    for name, own in (("sparkseq", sparkseq.__version__), ("sentencepiece", sentencepiece.__version__)):
        if found[name] != own:
            has = f"has {name} {found[name]}, and the driver {own}" if found[name] else f"lacks {name}"
            raise SparkseqError(f"the executors' Python ({python}) {has}.\n{_REMEDY}")


def _executors_are_this_python(spark: SparkSession) -> bool:
    if jvm_of(spark) is None or (setting(spark, "spark.master") or "").partition("[")[0] != "local":
        return False
    return bool(spark.sparkContext.pythonExec == sys.executable)
