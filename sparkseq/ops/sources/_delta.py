"""Which version of a Delta table a run reads."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sparkseq.engine.spark.catalog import describe
from sparkseq.engine.spark.sql import DataFrame, SparkSession, quoted_table

# An operation that is not listed counts as a change. FSCK and RESTORE are changes.
_KEEP_THE_ROWS = {
    "OPTIMIZE",
    "REORG",
    "VACUUM START",
    "VACUUM END",
    "COMPUTE STATS",
    "CLUSTER BY",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "ADD CONSTRAINT",
    "DROP CONSTRAINT",
    "UPGRADE PROTOCOL",
}
_COMMITS = 200  # each is a file to read


class Commit(NamedTuple):
    version: int
    timestamp: datetime
    operation: str | None


class Pin(NamedTuple):
    version: int  # the newest, as VACUUM may have removed the files of the last change
    identity: list[float]


def find_pin(spark: SparkSession, name: str) -> Pin | None:
    """None for all but a Delta table that can be read at a version."""
    table = describe(spark, name)
    if table.provider != "delta" or table.is_restricted:
        return None
    history = spark.sql(f"DESCRIBE HISTORY {quoted_table(name)} LIMIT {_COMMITS}")
    pin = pin_from([Commit(*row) for row in history.select(*Commit._fields).collect()])
    _ = read_at(spark, name, pin).schema  # a catalog may refuse time travel for reasons that it does not show
    return pin


def pin_from(history: Sequence[Commit]) -> Pin:
    """Where the last change is out of sight, the oldest commit in sight has the same rows."""
    commits = sorted(history, key=lambda commit: commit.version, reverse=True)
    change = next((commit for commit in commits if commit.operation not in _KEEP_THE_ROWS), commits[-1])
    # The time tells a table from another that was dropped and had the same name.
    return Pin(commits[0].version, [change.version, change.timestamp.timestamp()])


def read_at(spark: SparkSession, name: str, pin: Pin | None) -> DataFrame:
    return (spark.read.option("versionAsOf", pin.version) if pin else spark.read).table(name)
