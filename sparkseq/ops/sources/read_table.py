from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import quoted_table
from sparkseq.engine.step import Step
from sparkseq.ops.sources._tables import TableSource
from sparkseq.plan.op import NO_IDENTITY
from sparkseq.plan.options import option


@dataclass(frozen=True, kw_only=True)
class ReadTable(TableSource):
    """Reads a table or view through the session's catalog.

    A rerun is skipped only for a Delta table whose version is the same; of others there is no telling.
    """

    name: str = option("The table, as in `catalog.schema.table`.")

    def identity(self, step: Step) -> Any:
        table = quoted_table(self.name)
        try:
            newest = (
                step.spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").select("version", "timestamp").collect()
            )
        except Exception:  # any table that is not Delta; one that is missing fails when it is read
            return NO_IDENTITY
        # The time tells a table from another that was dropped and had the same name.
        return [newest[0].version, newest[0].timestamp.timestamp()] if newest else NO_IDENTITY

    def compile(self, step: Step) -> Frame:
        return self.read(step, step.spark.read.table(self.name), self.name)
