"""Makes a table again with other columns, from the statement that Spark shows for it."""

from __future__ import annotations

import re
import uuid
from dataclasses import dataclass
from typing import Any

from sparkseq.engine.spark.catalog import Description
from sparkseq.engine.spark.sql import DataFrame, SparkSession, column, quoted, quoted_table
from sparkseq.errors import ConfigError, short_reason


@dataclass(frozen=True)
class Definition:
    spark: SparkSession
    name: str
    clauses: tuple[str, ...]  # those after the columns: format, options, partitioning, location and so on
    declared: frozenset[str]  # the columns that the clauses declare, as Hive's do the partition columns

    @classmethod
    def of(cls, spark: SparkSession, name: str, table: Description) -> Definition:
        is_hive = table.provider == "hive"
        shown = spark.sql(f"SHOW CREATE TABLE {quoted_table(name)}{' AS SERDE' * is_hive}").collect()[0][0]
        _, *clauses = re.split(r"\n(?=[A-Z]{2})", shown.strip())
        # Properties may describe the old columns, and Spark blanks out any that mention a token.
        kept = tuple(clause for clause in clauses if not clause.startswith("TBLPROPERTIES"))
        if any("*(redacted)" in clause for clause in kept):
            raise _refusal(name, "Spark hides some of its options")
        return cls(spark, name, kept, frozenset(key.lower() for key in table.keys if is_hive))

    def try_out(self, rows: DataFrame) -> None:
        """On an empty table beside it, so that columns which the format cannot hold cost no data."""
        trial = re.sub(r"`(?:[^`]|``)*`$", f"`sparkseq_{uuid.uuid4().hex}`", quoted_table(self.name))
        try:
            self._create(trial, rows, [each for each in self.clauses if not each.startswith("LOCATION")])
            rows.limit(0).select(*map(column, self.spark.table(trial).columns)).write.insertInto(trial)
        except Exception as error:
            raise _refusal(self.name, short_reason(error).rstrip(".")) from error
        finally:
            self.spark.sql(f"DROP TABLE IF EXISTS {trial}")

    def recreate(self, rows: DataFrame) -> None:
        self.spark.sql(f"DROP TABLE {quoted_table(self.name)}")
        self._create(quoted_table(self.name), rows, list(self.clauses))

    def _create(self, target: str, rows: DataFrame, clauses: list[str]) -> None:
        fields = (field for field in rows.schema if field.name.lower() not in self.declared)
        columns = ", ".join(f"{quoted(field.name)} {_sql_type(field.dataType)}" for field in fields)
        self.spark.sql("\n".join([f"CREATE TABLE {target} ({columns})", *clauses]))


def _sql_type(kind: Any) -> str:
    """`simpleString` does not quote the names of fields."""
    match kind.typeName():
        case "struct":
            return f"struct<{', '.join(f'{quoted(each.name)}: {_sql_type(each.dataType)}' for each in kind)}>"
        case "array":
            return f"array<{_sql_type(kind.elementType)}>"
        case "map":
            return f"map<{_sql_type(kind.keyType)}, {_sql_type(kind.valueType)}>"
    return kind.simpleString()


def _refusal(name: str, reason: str) -> ConfigError:
    return ConfigError(
        f"table {name} has other columns than the rows, and cannot be made again with theirs: {reason}. "
        "Drop it first, or name another table. It is left as it was."
    )
