from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.conversations import MESSAGES
from sparkseq.columns import ORIGIN, SPLIT, TRAIN
from sparkseq.engine.execute.frame import GROUP, Extent, Frame, add_extents
from sparkseq.engine.spark.sql import Column, F, column, stable_hash
from sparkseq.engine.spark.texts import conversations_among, exact_value, opening, split_text
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError
from sparkseq.kernels.spark_hashes import stable_hashes
from sparkseq.kernels.text.loose import loosen
from sparkseq.ops.shared.splits import refuse_late_split
from sparkseq.ops.splits._sizes import SizeGauge
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import SIDES, Kind, Schema

_TICKETS = 1 << 62
_MOST_ROWS = 2_000_000  # a counted split sorts this many hashes in one task
_PREVIEW_SHARE = 0.05
_NO_KEY = (
    "'by' is null. All such rows are one group, and land in one split. If they do not belong together, fill "
    "the key in with compute, as in coalesce(url, text)."
)
_COUNTS_MOVE = (
    "a split by a number of rows changes when the corpus does: as it grows, rows that are held out today "
    "move to train. To keep them held out, give fractions (validation, test)."
)


@dataclass(frozen=True, kw_only=True)
class Split(BuiltinOp):
    """Holds out `validation` and `test` rows; the rest is `train`. Adds the column `split`.

    A row's split follows from a hash of `by`, so one source sentence is never in two splits, and with
    fractions a row keeps its split when the corpus grows. Rows that are held out already stay so.

    With `validation_rows` or `test_rows`, held-out rows move to `train` as the corpus grows: when it
    doubles, about half of them do. For a corpus that is written again and again, use fractions.
    """

    chooses_split: ClassVar[bool] = True

    validation: float | None = option("The fraction of groups to hold out as `validation`.", None)
    test: float | None = option("The fraction of groups to hold out as `test`.", None)
    validation_rows: int | None = option(
        "Whole groups, until `validation` has at least this many rows.", None
    )
    test_rows: int | None = option("Whole groups, until `test` has at least this many rows.", None)
    by: tuple[str, ...] | None = option(
        "Rows that agree in these stay together. Default: the first text column, or a conversation's "
        "first user turn. Text is compared without case, punctuation and spacing. All rows with a null "
        "there are one group.",
        None,
    )
    seed: int = option("Chooses another split.", 0)

    @classmethod
    def advice_for(cls, finding: str, options: Mapping[str, Any]) -> str | None:
        name = finding.removeprefix("empty ")
        advice = f"Raise its fraction in split, or ask for a number of rows with '{name}_rows'."
        return advice if options.get(name) else None

    def validate(self) -> None:
        for name, (share, rows) in self._sizes().items():
            if share is not None and rows is not None:
                raise ConfigError(f"give {name!r} or '{name}_rows', not both")
            if share is not None and not 0 <= share < 1:
                raise ConfigError(
                    f"option {name!r} is a fraction below 1, but is {share:g}. For a count, use "
                    f"'{name}_rows'."
                )
            at_least(0, **{f"{name}_rows": rows})
            if (rows or 0) > _MOST_ROWS:
                raise ConfigError(
                    f"'{name}_rows' can be {_MOST_ROWS:,} at most. For more, give {name!r} a fraction."
                )
        if not self._held_out():
            raise ConfigError("nothing to hold out. Give validation, test, validation_rows or test_rows.")
        if (self.validation or 0) + (self.test or 0) >= 1:
            raise ConfigError(
                "'validation' and 'test' together must be below 1, or nothing is left to train on"
            )

    def check(self, schema: Schema) -> Schema:
        refuse_late_split(schema)
        if "swap" in schema.history and schema.multiplied and set(self.by or ()) & set(SIDES):
            raise ConfigError("after swap, splitting by a side parts a pair from its mirror. Split first.")
        known = schema.splits or (None if schema.open or SPLIT in schema.columns else ())
        if known is None:
            return schema.with_column(SPLIT, Kind.TEXT)
        by = self._by(schema)
        by_source = by == (schema.source_column,) and self.by != (MESSAGES,) and not schema.lineage.repeats
        result = schema.with_splits([TRAIN, *known, *self._held_out()])
        separated = by_source and (schema.separated or not schema.may_hold_out)
        return replace(result, separated=separated, may_part_mirrors=True)

    def physical_steps(self) -> tuple[str, ...]:
        counted = ("stage", "find the hash at which enough rows are held out")
        return (*(counted if self.validation_rows or self.test_rows else ()), "column expressions")

    def compile(self, step: Step, frame: Frame) -> Frame:
        self._warn_of_rewritten(step, frame)
        counted = bool(self.validation_rows or self.test_rows) and not step.previewing
        frame = step.stage(frame) if counted else frame
        if counted:
            step.note(_COUNTS_MOVE)
        ticket = F.shiftrightunsigned(stable_hash(f"split/{self.seed}", [self._group(frame)]), 2)
        # The two draw from opposite ends, so that changing the size of one leaves the other as it is.
        tickets = {"test": ticket, "validation": _TICKETS - 1 - ticket}
        limits = {name: self._limit(step, frame, name, tickets[name]) for name in self._held_out()}
        if sum(limits.values()) >= _TICKETS:
            raise DataError(self._too_few(frame))
        # One comparison chain over a named ticket, so that the text is hashed once.
        drawn = frame.with_columns({GROUP: ticket})
        split = (
            F.when(frame.split != TRAIN, frame.split)
            .when(F.col(GROUP) < limits.get("test", 0), "test")
            .when(F.col(GROUP) >= _TICKETS - limits.get("validation", 0), "validation")
            .otherwise(TRAIN)
        )
        train = frame.extents.get(TRAIN, Extent())
        shares = {name: limit / _TICKETS for name, limit in limits.items()}
        carved = {
            name: train.scaled(share) for name, share in {**shares, TRAIN: 1 - sum(shares.values())}.items()
        }
        given = {name: extent for name, extent in frame.extents.items() if name != TRAIN}
        drawn = drawn.with_columns({SPLIT: split})
        drawn = replace(drawn, df=drawn.df.drop(GROUP), extents=add_extents([given, carved]))
        by = self._by(frame.schema)
        if {"text", *SIDES}.isdisjoint(by):
            return self._watched_for_large_groups(step, frame, drawn)
        if GROUP in frame.df.columns or any(frame.schema.columns[name] is not Kind.TEXT for name in by):
            return drawn
        return drawn.fed_from(frame, functools.partial(_drawn_by_text, by, self.seed, limits))

    def _watched_for_large_groups(self, step: Step, frame: Frame, drawn: Frame) -> Frame:
        for name in self._held_out() if not frame.schema.may_hold_out and not step.previewing else ():
            is_drawn = frame.if_live((F.col(SPLIT) == name).cast("bigint"))
            drawn = step.gauge(drawn, is_drawn, SizeGauge(name, *self._sizes()[name]))
        if not self.by:
            return drawn
        keyless = functools.reduce(operator.and_, (column(name).isNull() for name in self.by))
        return step.warn_of(drawn, frame.if_live(keyless), F.col(ORIGIN), "blank_key", _NO_KEY)

    def _warn_of_rewritten(self, step: Step, frame: Frame) -> None:
        """No later check can see through a tag, so the plan has to tell."""
        schema = frame.schema
        for name in self._by(schema) if self.by or GROUP not in frame.df.columns else ():
            if name in schema.rewritten and (schema.rewritten[name] or schema.lineage.repeats):
                step.warn(
                    "leak",
                    f"an earlier step has rewritten {name!r}, so one text may be held out with one tag, "
                    "prompt or answer, and be in train with another. Move that step after split and "
                    "decontaminate, or keep the plain text in a column of its own and name that in 'by'.",
                )

    def _sizes(self) -> dict[str, tuple[float | None, int | None]]:
        return {"validation": (self.validation, self.validation_rows), "test": (self.test, self.test_rows)}

    def _held_out(self) -> list[str]:
        return [name for name, (share, rows) in self._sizes().items() if share or rows]

    def _by(self, schema: Schema) -> tuple[str, ...]:
        return schema.require(self.by) if self.by else schema.compared_columns()[:1]

    def _group(self, frame: Frame) -> Column:
        if not self.by and GROUP in frame.df.columns:
            return F.coalesce(F.col(GROUP), self._hash_of_by(frame))
        return self._hash_of_by(frame)

    def _hash_of_by(self, frame: Frame) -> Column:
        return stable_hash("group", [self._grouped(frame, name) for name in self._by(frame.schema)])

    def _grouped(self, frame: Frame, name: str) -> Column:
        # Named in `by`, a conversation is hashed whole, like any other array.
        if not self.by and conversations_among(frame.arrow, [name]):
            return split_text(opening(name))
        if "map<" in dict(frame.df.dtypes)[name]:
            return exact_value(frame.arrow, name)
        return split_text(column(name)) if frame.schema.columns[name] is Kind.TEXT else column(name)

    def _limit(self, step: Step, frame: Frame, name: str, ticket: Column) -> int:
        """The split takes the tickets below this."""
        share, wanted = self._sizes()[name]
        if not wanted or step.previewing:
            return int((share or _PREVIEW_SHARE) * _TICKETS)
        with step.working(f"choosing {wanted:,} {name} rows"):
            tickets = frame.df.where(frame.split == TRAIN).select(ticket.alias("ticket"))
            lowest = tickets.orderBy("ticket").limit(wanted)
            found = lowest.agg(F.count("*").alias("rows"), F.max("ticket").alias("last")).collect()[0]
        if found.rows < wanted:
            raise DataError(self._too_few(frame))
        return int(found.last) + 1

    def _too_few(self, frame: Frame) -> str:
        rows = frame.extents.get(TRAIN, Extent()).rows
        return f"there are only {rows:,} rows, in groups too few to hold out that many. Ask for fewer."


def _drawn_by_text(
    by: Sequence[str], seed: int, limits: Mapping[str, int], batch: pa.RecordBatch
) -> dict[str, pa.Array]:
    """What `compile` does in SQL, for rows that Python reads."""
    groups = stable_hashes("group", [loosen(batch[name], keep_numbers=False) for name in by])
    tickets = (stable_hashes(f"split/{seed}", [pa.array(groups)]) >> 2) & (_TICKETS - 1)
    is_test, is_validation = (
        tickets < limits.get("test", 0),
        tickets >= _TICKETS - limits.get("validation", 0),
    )
    drawn = pa.array([TRAIN, "test", "validation"]).take(np.select([is_test, is_validation], [1, 2]))
    if SPLIT not in batch.schema.names:
        return {SPLIT: drawn}
    return {SPLIT: pc.if_else(pc.not_equal(batch[SPLIT], TRAIN).fill_null(False), batch[SPLIT], drawn)}
