"""Paths as a run means them, which is as Spark does."""

from __future__ import annotations

from sparkseq.engine.spark.session import get_session
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.storage.jvm import active_session
from sparkseq.storage.location import Location
from sparkseq.storage.paths import is_remote, locate


def locate_for_spark(path: str, spark: SparkSession | None = None) -> Location:
    """Starts Spark only for a scheme, which Hadoop may have to resolve."""
    return locate(path, spark or (get_session() if is_remote(path) else active_session()))


def locate_written(path: str, spark: SparkSession | None = None) -> Location:
    """For a command that runs no job: where pyarrow reaches the store, it starts no Spark."""
    needs_no_spark = path.startswith(("s3:/", "gs:/")) and (spark or active_session()) is None
    return locate(path) if needs_no_spark else locate_for_spark(path, spark)
