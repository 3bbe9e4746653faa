"""What the sources that start from a DataFrame share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from sparkseq.columns import HIDDEN_PREFIX, KEY, ORIGIN, POSITION, is_hidden
from sparkseq.engine.execute import staging
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import F, column, content_hash
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, suggest
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_SORT_KEY = HIDDEN_PREFIX + "key_values"


@dataclass(frozen=True, kw_only=True)
class TableSource(BuiltinOp):
    starts_node: ClassVar[bool] = True

    columns: Mapping[str, str] | tuple[str, ...] | None = option(
        "The columns to keep: a list, or new names to columns or fields (`translation.en`). Default: all.",
        None,
    )
    key: tuple[str, ...] | None = option(
        "Columns that give the rows an order and an origin. Without one, rows are ordered by a hash of "
        "their content, and `merge` needs a `key` of its own.",
        None,
    )

    def validate(self) -> None:
        for name in ("columns", "key"):
            if getattr(self, name) is not None and not getattr(self, name):
                raise ConfigError(f"option {name!r} is empty. Name a column, or leave the option out.")

    def check(self) -> Schema:
        schema = Schema(open=self.columns is None, ordered=self.key is not None)
        for name in self.columns or ():
            schema = schema.with_column(name, Kind.UNKNOWN)
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return (
            f"sort by {'key' if self.key else 'a hash of the content'}",
            "stage the rows with their numbers",
        )

    def chosen(self, df: DataFrame) -> DataFrame:
        """The wanted columns, and the key as a hidden struct."""
        if len(set(df.columns)) < len(df.columns) or any(map(is_hidden, df.columns)):
            raise ConfigError(
                f"column names must differ, and none may start with _ss_: {', '.join(df.columns)}"
            )
        wanted = self.columns or df.columns
        sources = dict(wanted) if isinstance(wanted, Mapping) else {name: name for name in wanted}
        for name in (*sources.values(), *(self.key or ())):
            if name not in df.columns and name.partition(".")[0] not in df.columns:
                raise ConfigError(f"no column {name!r}. {suggest(name, df.columns)}")
        field = {
            name: column(name) if name in df.columns else F.col(name)
            for name in (*sources.values(), *(self.key or ()))
        }
        key = [F.struct(*(field[name] for name in self.key)).alias(KEY)] if self.key else []
        return df.select(*(field[old].alias(new) for new, old in sources.items()), *key)


def ingest_table(step: Step, df: DataFrame, name: str) -> Frame:
    """Numbers the rows by the struct column KEY, if there is one, and then by their content."""
    order = [*content_hash("order", [name for name in df.columns if name != KEY])]
    if step.previewing:
        df = (df.orderBy(KEY) if KEY in df.columns else df).limit(step.run.preview_rows or 0)
    frame = Frame(df)
    if KEY in df.columns:
        key_fields = df.schema[KEY].dataType.names  # type: ignore[attr-defined]
        as_text = F.concat_ws(", ", *(F.col(KEY)[field].cast("string") for field in key_fields))
        keyed = frame.with_columns({_SORT_KEY: F.col(KEY), KEY: as_text})
        frame = staging.number(step.run, keyed, [F.col(_SORT_KEY), *order], name)
        frame = frame.with_df(frame.df.drop(_SORT_KEY))
        step.schema = replace(step.schema, ordered=frame.schema.ordered)
    else:
        frame = staging.number(step.run, frame, order, name)
    step.entry.rows_read = frame.span
    first = step.run.sources.add(name, frame.span, "row")
    frame = frame.with_columns({ORIGIN: F.col(POSITION) + first})
    return replace(frame, staged=True, partial=step.previewing)
