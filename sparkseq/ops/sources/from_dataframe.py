from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sparkseq.columns import KEY
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.types import arrow_schema, with_real_types
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.sources._tables import TableSource
from sparkseq.plan.op import NO_IDENTITY
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema


@dataclass(frozen=True, kw_only=True)
class FromDataframe(TableSource):
    """Starts from a DataFrame. Python only."""

    df: Any = option("A Spark DataFrame.")

    def validate(self) -> None:
        super().validate()
        if not hasattr(self.df, "mapInArrow"):
            kind = type(self.df)
            raise ConfigError(f"expected a Spark DataFrame, but got a {kind.__module__}.{kind.__name__}")

    def check(self) -> Schema:
        return with_real_types(super().check(), arrow_schema(self.chosen(self.df).drop(KEY).schema))

    def check_portable(self) -> None:
        raise ConfigError("a DataFrame cannot be written as YAML. Save it as a table, and use read_table.")

    def identity(self, step: Step) -> Any:
        return NO_IDENTITY

    def compile(self, step: Step) -> Frame:
        return self.read(step, self.df, "DataFrame")
