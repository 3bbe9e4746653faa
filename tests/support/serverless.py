"""Makes a Spark Connect client refuse what Databricks documents that serverless compute refuses."""

import re
import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

SETTINGS = {
    "spark.databricks.execution.timeout",
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}
_DATAFRAME_METHODS = (
    "cache persist unpersist checkpoint localCheckpoint createGlobalTempView createOrReplaceGlobalTempView"
)
_CATALOG_METHODS = "cacheTable uncacheTable clearCache refreshTable"
_STATEMENT = re.compile(r"\s*((?:UN)?CACHE\b|CLEAR\s+CACHE|REFRESH\s+TABLE)", re.IGNORECASE)
_SET = re.compile(r"\s*(?:RE)?SET\s+`?(\w+\.[\w.]+)", re.IGNORECASE)


class Refused(Exception):
    pass


@contextmanager
def serverless():
    """Covers every Connect session of this process. Yields a list of what was refused, caught or not."""
    from pyspark.sql.connect.catalog import Catalog
    from pyspark.sql.connect.conf import RuntimeConf
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.session import SparkSession

    refused = []

    def refuse(what):
        refused.append(what)
        raise Refused(f"{what} is not supported on serverless compute")

    def refusing(name):
        return lambda *args, **kwargs: refuse(name)

    def listed_only(original):
        def method(self, key, *args, **kwargs):
            # The client reads settings for its own use, as Databricks' build of it does too.
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if key not in SETTINGS and not caller.startswith("pyspark."):
                refuse(f"the setting {key}")
            return original(self, key, *args, **kwargs)

        return method

    def sql(self, sqlQuery, *args, original=SparkSession.sql, **kwargs):
        if statement := _STATEMENT.match(sqlQuery):
            refuse(statement[1].upper())
        if (setting := _SET.match(sqlQuery)) and setting[1] not in SETTINGS:
            refuse(f"the setting {setting[1]}")
        return original(self, sqlQuery, *args, **kwargs)

    changes = [
        *((DataFrame, name, refusing(name)) for name in _DATAFRAME_METHODS.split()),
        *((Catalog, name, refusing(name)) for name in _CATALOG_METHODS.split()),
        *((RuntimeConf, name, listed_only(getattr(RuntimeConf, name))) for name in ("get", "set", "unset")),
        (DataFrame, "rdd", property(refusing("rdd"))),
        (SparkSession, "sparkContext", property(refusing("sparkContext"))),
        (SparkSession, "sql", sql),
    ]
    with ExitStack() as stack:
        for owner, name, replacement in changes:
            stack.enter_context(mock.patch.object(owner, name, replacement, create=True))
        yield refused
