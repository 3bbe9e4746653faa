"""What the catalog says of a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sparkseq.engine.spark.sql import SparkSession, quoted_table


@dataclass(frozen=True)
class Description:
    provider: str  # in lower case, as `parquet`, `hive` or `delta`; empty for a view
    is_managed: bool
    keys: tuple[str, ...]  # the partition columns
    transforms: tuple[str, ...]  # in their place, where a table is partitioned by such as `days(time)`
    lists_partitions: bool  # the catalog has an entry for each
    is_restricted: bool  # by a row filter or a column mask


def describe(spark: SparkSession, name: str) -> Description:
    return description_from(spark.sql(f"DESCRIBE TABLE EXTENDED {quoted_table(name)}").collect())


def description_from(rows: Iterable[Sequence[str]]) -> Description:
    """The columns come first, and may be called `Provider` or `Type` too. Headings have no second value."""
    sections: dict[str, dict[str, str]] = {}
    section: dict[str, str] = {}
    for label, value, *_ in rows:
        if label.startswith("# ") and not value:
            section = sections.setdefault(label[2:], {})
        elif label and label != "# col_name":
            section[label] = value
    details = sections.get("Detailed Table Information", {})
    kind = details.get("Type", "")
    return Description(
        provider="" if "VIEW" in kind else details.get("Provider", "").lower(),
        is_managed=kind == "MANAGED",
        keys=tuple(sections.get("Partition Information", ())),
        transforms=tuple(v for k, v in sections.get("Partitioning", {}).items() if k.startswith("Part ")),
        lists_partitions=details.get("Partition Provider") == "Catalog",
        is_restricted="Column Masks" in sections or any("Row Filter" in each for each in sections.values()),
    )
