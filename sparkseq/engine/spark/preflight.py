"""Finds out at the start whether executors can run sparkseq, and whether they see the driver's files."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sparkseq.engine.spark.session import setting
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.errors import ConfigError, SparkseqError, short_reason
from sparkseq.storage.jvm import jvm_of
from sparkseq.storage.paths import VOLUMES

_PROBES = 4
_SAMPLE_BYTES = 64 << 10
_VERSIONED = ("sparkseq", "sentencepiece")  # whose versions must agree
_LIBRARIES = ("xxhash", *_VERSIONED)
_DID_NOT_START = re.compile(
    r"Error from python worker:\s*(\S.*?)\s*PYTHONPATH was|(Cannot run program [^\n]*)", re.S
)
_REMEDY = (
    "Install the same sparkseq on every worker (on Databricks: %pip install, or a cluster library), "
    "or ship it: run `sparkseq pack-env` and pass the archive to spark-submit as it says. "
    "If it is installed already, set PYSPARK_PYTHON to that Python before Spark starts."
)
_SHARE = (
    "Put the inputs, the output and work_dir on storage that all machines share: "
    "a network mount, a Volume, or a URI such as s3a://..."
)


def check_executors(spark: SparkSession, paths: list[str]) -> bool:
    """Raises if the run cannot work. Returns whether Python on the executors can use Volumes."""
    if _executors_are_this_python(spark):
        return True
    survey = _surveyor(paths)
    own, answers = survey(), _ask_executors(spark, survey)
    for answer in answers:
        _check_libraries(own, answer)
    all_seen = True
    for path in paths:
        views = {answer["paths"][path] for answer in answers}
        if None in views and not path.startswith(VOLUMES):
            raise ConfigError(f"the driver sees {path} but an executor does not. {_SHARE}")
        if views - {None, own["paths"][path]}:
            raise ConfigError(
                f"{path} has other content on an executor than on the driver. "
                f"If it is still being written, wait. {_SHARE}"
            )
        all_seen &= None not in views
    return all_seen


def _surveyor(paths: list[str]) -> Callable[[], dict[str, Any]]:
    """Spark sends nested functions by value, so these run where sparkseq is missing."""

    def view(path: str) -> str | None:
        try:
            if os.path.isdir(path):
                return "folder"
            with open(path, "rb") as file:
                return f"{os.path.getsize(path)} {hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()}"
        except OSError:
            return None

    def survey() -> dict[str, Any]:
        found: dict[str, Any] = {"python": sys.executable, "paths": {path: view(path) for path in paths}}
        for name in _LIBRARIES:
            try:
                found[name] = getattr(importlib.import_module(name), "__version__", "")
            except ImportError:
                found[name] = None
        if found["sparkseq"]:
            home = Path(sys.modules["sparkseq"].__path__[0])
            sources = sorted(file.read_bytes() for file in home.rglob("*.py"))
            found["home"] = str(home)
            found["code"] = hashlib.sha256(b"\0".join(sources)).hexdigest() if sources else None
        return found

    return survey


def _ask_executors(spark: SparkSession, survey: Callable[[], dict[str, Any]]) -> list[dict[str, Any]]:
    def probe(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow

        for _ in batches:
            yield pyarrow.RecordBatch.from_pydict({"answer": [json.dumps(survey())]})

    try:
        rows = spark.range(0, _PROBES, 1, _PROBES).mapInArrow(probe, "answer string").collect()  # type: ignore[arg-type]
    except Exception as error:
        said = _DID_NOT_START.search(str(error))
        reason = (said[1] or said[2]).splitlines()[-1].strip() if said else short_reason(error)
        raise SparkseqError(f"executors cannot run Python with Arrow: {reason}\n{_REMEDY}") from error
    return [json.loads(row.answer) for row in rows]


def _check_libraries(own: dict[str, Any], found: dict[str, Any]) -> None:
    def refuse(problem: str) -> SparkseqError:
        return SparkseqError(f"the executors' Python ({found['python']}) {problem}.\n{_REMEDY}")

    for name in _LIBRARIES:
        if found[name] is None:
            raise refuse(f"lacks {name}")
        if name in _VERSIONED and found[name] != own[name]:
            raise refuse(f"has {name} {found[name]}, and the driver {own[name]}")
    # A checkout's code moves on under one version number. A zipped package shows no source files.
    if found["home"] != own["home"] and own["code"] and found["code"] not in (own["code"], None):
        raise refuse(f"has a copy of sparkseq {own['sparkseq']} whose code differs from the driver's")


def _executors_are_this_python(spark: SparkSession) -> bool:
    if jvm_of(spark) is None or (setting(spark, "spark.master") or "").partition("[")[0] != "local":
        return False
    return bool(spark.sparkContext.pythonExec == sys.executable)
