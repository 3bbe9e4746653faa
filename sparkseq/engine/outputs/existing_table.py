"""Writes into a table that exists, and keeps its format, partitioning and location."""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator
from urllib.parse import unquote

from sparkseq.engine.outputs.table_definition import Definition
from sparkseq.engine.spark.catalog import Description, describe
from sparkseq.engine.spark.sql import DataFrame, F, SparkSession, column, quoted, quoted_table
from sparkseq.errors import ConfigError

_TRANSACTIONAL = ("delta", "iceberg")  # they replace their rows in one commit, and keep their history
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def append(spark: SparkSession, name: str, rows: DataFrame) -> None:
    table = describe(spark, name)
    if not table.provider:
        rows.write.saveAsTable(name, mode="append")
    elif table.provider in _TRANSACTIONAL:
        rows.write.saveAsTable(name, table.provider, "append")
    else:
        check_columns(name, spark.table(name).columns, rows)
        with as_view(spark, rows) as view:
            spark.sql(f"INSERT INTO {quoted_table(name)} BY NAME SELECT * FROM {view}")


def overwrite(spark: SparkSession, name: str, rows: DataFrame) -> None:
    """The rows must be staged, as the table may be emptied before they are read."""
    table = describe(spark, name)
    if not table.provider:  # a view, for which Spark has its own answer
        rows.write.saveAsTable(name, mode="overwrite")
        return
    if missing := [key for key in table.keys if key.lower() not in _types(rows)]:
        raise ConfigError(
            f"table {name} is partitioned by {', '.join(table.keys)}, but the rows lack "
            f"{', '.join(missing)}. Add that with compute, name one partition with 'partition', or drop the "
            "table first. It is left as it was."
        )
    has_same_columns = _types(spark.table(name)) == _types(rows)
    if table.provider in _TRANSACTIONAL:
        _commit(spark, name, table, rows, has_same_columns=has_same_columns)
        return
    if not has_same_columns:
        definition = Definition.of(spark, name, table)
        definition.try_out(rows)
        if not table.is_managed:  # its files outlive it
            _empty(spark, name, table)
        definition.recreate(rows)
    elif table.keys:
        _empty(spark, name, table)
    rows.select(*map(column, spark.table(name).columns)).write.insertInto(name, overwrite=True)


def check_columns(name: str, stored: list[str], rows: DataFrame) -> None:
    if set(map(str.lower, stored)) != set(map(str.lower, rows.columns)):
        raise ConfigError(
            f"table {name} has the columns {', '.join(stored)}, but the rows have {', '.join(rows.columns)}. "
            "Bring them to the same columns with select, or name another table."
        )


@contextlib.contextmanager
def as_view(spark: SparkSession, rows: DataFrame) -> Iterator[str]:
    view = f"sparkseq_{uuid.uuid4().hex}"
    rows.createTempView(view)
    try:
        yield view
    finally:
        spark.catalog.dropTempView(view)


def _types(rows: DataFrame) -> dict[str, str]:
    return {name.lower(): kind for name, kind in rows.dtypes}


def _commit(
    spark: SparkSession, name: str, table: Description, rows: DataFrame, *, has_same_columns: bool
) -> None:
    # Delta would follow a session that is set to replace only the partitions that get rows.
    whole = {"partitionOverwriteMode": "static"}
    if has_same_columns:
        rows.writeTo(name).options(**whole).overwrite(F.lit(True))
    elif table.provider == "delta":
        writer = rows.write.options(overwriteSchema="true", **whole)
        writer.saveAsTable(name, "delta", "overwrite", list(table.keys) or None)
    else:
        parts = ", ".join(table.transforms or map(quoted, table.keys))
        clauses = f"USING {table.provider}" + (f" PARTITIONED BY ({parts})" if parts else "")
        with as_view(spark, rows) as view:
            spark.sql(f"REPLACE TABLE {quoted_table(name)} {clauses} AS SELECT * FROM {view}")


def _empty(spark: SparkSession, name: str, table: Description) -> None:
    """In a Hive table, or with partitionOverwriteMode=dynamic, Spark leaves partitions that get no rows."""
    nothing = spark.createDataFrame([], spark.table(name).schema)
    nothing.write.insertInto(name, overwrite=True)
    target = quoted_table(name)
    if table.keys and table.lists_partitions:
        paths = [row[0] for row in spark.sql(f"SHOW PARTITIONS {target}").collect()]
        if not table.is_managed:  # dropping its partitions leaves their files
            _empty_partitions(spark, name, table, paths, nothing)
        if paths:
            spark.sql(f"ALTER TABLE {target} DROP {', '.join(_partition(table, path) for path in paths)}")
    _check_empty(spark, name)


def _empty_partitions(
    spark: SparkSession, name: str, table: Description, paths: list[str], nothing: DataFrame
) -> None:
    target = quoted_table(name)
    with as_view(spark, nothing.drop(*table.keys)) as view:
        for path in paths:
            which = _partition(table, path).replace(f"'{_NULL_PARTITION}'", "NULL")
            try:
                spark.sql(f"INSERT OVERWRITE TABLE {target} {which} SELECT * FROM {view}")
            except Exception as error:
                # Spark 3.5 deletes the files of a null number's partition, and then fails on its name.
                if _NULL_PARTITION not in path or type(error).__name__ != "NumberFormatException":
                    raise
                spark.sql(f"REFRESH TABLE {target}")
    _check_empty(spark, name)


def _check_empty(spark: SparkSession, name: str) -> None:
    if not spark.table(name).isEmpty():
        raise ConfigError(
            f"table {name} keeps old rows when it is overwritten, so the new ones were not written. "
            "Set spark.sql.sources.partitionOverwriteMode to static, or name another table."
        )


def _partition(table: Description, path: str) -> str:
    """The SQL for a path such as `day=1/lang=de`."""
    values = (unquote(part.partition("=")[2]) for part in path.split("/"))
    # Spark would fill in a ${variable} even within quotes.
    escaped = (re.sub(r"['\\$]", lambda found: f"\\u{ord(found[0]):04x}", value) for value in values)
    pairs = (f"{quoted(key)} = '{value}'" for key, value in zip(table.keys, escaped, strict=True))
    return f"PARTITION ({', '.join(pairs)})"
