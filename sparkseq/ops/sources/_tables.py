"""What the sources that start from a DataFrame share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from sparkseq.columns import KEY, SPLIT, is_hidden
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import DataFrame, F, column
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, suggest
from sparkseq.ops.sources._fields import named_fields
from sparkseq.ops.sources._first_values import first_values_in_table
from sparkseq.ops.sources._split_names import warn_of_held_out_part
from sparkseq.ops.sources._unread_split import may_hold_split, warn_of_unread_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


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

    def read(self, step: Step, df: DataFrame, name: str) -> Frame:
        chosen = self.chosen(df)
        if SPLIT not in chosen.columns:
            # A column that is read, and that a later step goes by, is not worth a query.
            first = first_values_in_table(
                df, lambda n: may_hold_split(n) and bool(self.columns or not step.later.may_go_by(n))
            )
            warn_of_unread_split(step, chosen.columns, named_fields(self.columns), first)
            warn_of_held_out_part(step, name.rpartition(".")[2])
        return step.read_table(chosen, name)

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
