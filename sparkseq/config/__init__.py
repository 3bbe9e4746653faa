"""Config files: YAML or JSON to a checked Pipeline. Nothing here needs Spark until `run`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from sparkseq.config.job import read_job
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.pipeline import Pipeline

__all__ = ["from_yaml", "run"]


def from_yaml(path: str | os.PathLike[str], vars: Mapping[str, Any] | None = None) -> Pipeline:
    """The pipeline of a YAML or JSON config. `vars` overrides the file's, as `--set` does."""
    return read_job(path, vars).pipeline


def run(
    config: str | os.PathLike[str], vars: Mapping[str, Any] | None = None, spark: SparkSession | None = None
) -> dict[str, Any]:
    """Runs a config file and returns a JSON-ready summary."""
    job = read_job(config, vars)
    return job.pipeline._write(job.required_output(), spark)
