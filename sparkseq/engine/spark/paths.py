"""Paths as a run means them, which is as Spark does."""

from __future__ import annotations

import re

from sparkseq.engine.spark.session import get_session
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.storage.hadoop import active_session
from sparkseq.storage.location import Location
from sparkseq.storage.paths import is_remote, locate


def locate_for_spark(path: str, spark: SparkSession | None = None) -> Location:
    """Starts Spark only for a scheme, which Hadoop may have to resolve."""
    return locate(path, spark or (get_session() if is_remote(path) else active_session()))


def literal(uri: str) -> str:
    """For Spark's readers, which take every path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", uri)
