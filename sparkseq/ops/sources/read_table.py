from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import short_reason
from sparkseq.ops.sources._delta import Pin, find_pin, read_at
from sparkseq.ops.sources._tables import TableSource
from sparkseq.plan.op import NO_IDENTITY
from sparkseq.plan.options import option


@dataclass(frozen=True, kw_only=True)
class ReadTable(TableSource):
    """Reads a table or view through the session's catalog.

    A Delta table is read at one version throughout a run. A rerun is skipped if the table has since had only
    upkeep, such as `OPTIMIZE` or `VACUUM`. Of other tables, and of views, there is no telling.
    """

    name: str = option("The table, as in `catalog.schema.table`.")

    def identity(self, step: Step) -> Any:
        pin = self._pin(step)
        return pin.identity if pin else NO_IDENTITY

    def compile(self, step: Step) -> Frame:
        return self.read(step, read_at(step.spark, self.name, self._pin(step)), self.name)

    def _pin(self, step: Step) -> Pin | None:
        return step.once(f"version of {self.name}", lambda: self._find_pin(step))

    def _find_pin(self, step: Step) -> Pin | None:
        try:
            return find_pin(step.spark, self.name)
        except Exception as error:
            _ = step.spark.read.table(self.name).schema  # a table that cannot be read at all is an error
            step.warn(
                "table_version_unknown",
                f"the version of {self.name} could not be read, so its newest rows are read, and a rerun "
                f"cannot tell whether they have changed: {short_reason(error)}",
            )
            return None
