from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sparkseq.columns import BRANCH, BRANCH_DIGITS, ORIGIN, POSITION, SPLIT, TRAIN, is_hidden
from sparkseq.engine.execute.frame import Extent, Frame
from sparkseq.engine.spark.sql import DataFrame, F, column, content_hash
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.figures import count
from sparkseq.ops.shared.sequence_doubts import watched_for_labels_left_behind
from sparkseq.ops.shared.user_code import digest_of_code, imported
from sparkseq.plan.op import NO_IDENTITY, BuiltinOp, Op
from sparkseq.plan.options import build, given_options, option
from sparkseq.plan.schema import Kind, Schema

# A factory or a notebook can make several classes of one name. Numbering them keeps their steps apart.
_CLASSES: dict[str, dict[type, int]] = {}


@dataclass(frozen=True, kw_only=True)
class Then(BuiltinOp):
    """Applies your own subclass of `ss.Op`, whose options stand beside `op`.

    An op with `read` is a source, and starts a node. An op with `apply` gets the live rows with
    their hidden `_ss_` columns; if it loses those, its rows lose their order and origin.
    """

    op: str = option("The class, as `package.module:Class`.")
    options: Mapping[str, Any] | None = option("The class's own options.", None)

    @staticmethod
    def of(op: Op) -> Then:
        if not isinstance(op, Op):
            raise ConfigError(f"expected an instance of a subclass of ss.Op, but got {op!r:.80}")
        then = object.__new__(Then)
        # A class from a notebook or a function cannot be imported by its name.
        then.__dict__["_instance"] = op
        name = f"{type(op).__module__}:{type(op).__qualname__}"
        if "<locals>" in name or type(op).__module__ == "__main__":
            namesakes = _CLASSES.setdefault(name, {})
            number = namesakes.setdefault(type(op), len(namesakes))
            name += f"#{number}" if number else ""
        then.__init__(op=name, options=given_options(op) or None)  # type: ignore[misc]
        return then

    @functools.cached_property
    def _instance(self) -> Op:
        return build(import_op(self.op), self.options or {})

    def validate(self) -> None:
        cls = type(self._instance)
        if (cls.read is Op.read) == (cls.apply is Op.apply):
            raise ConfigError(f"{cls.__name__} must define either apply(df) or read(spark)")
        # Otherwise its options would be missing from the fingerprint.
        if "__dataclass_fields__" not in vars(cls) and (
            "__init__" in vars(cls) or inspect.get_annotations(cls)
        ):
            raise ConfigError(f"{cls.__name__} must be a @dataclass(frozen=True, kw_only=True)")
        object.__setattr__(self, "options", given_options(self._instance) or None)

    def begins_node(self) -> bool:
        return type(self._instance).read is not Op.read

    def check(self, *inputs: Schema) -> Schema:
        if not inputs:
            return Schema(open=True, ordered=False)
        # The op may change any column. Later steps are checked again on what it really returns.
        return replace(
            inputs[0],
            columns=dict.fromkeys(inputs[0].columns, Kind.UNKNOWN),
            open=True,
            splits=None,
            separated=False,
        )

    def check_portable(self) -> None:
        if import_op(self.op) is not type(self._instance):
            raise ConfigError(f"{self.op} is now another class than the one in the pipeline")

    def identity(self, step: Step, *inputs: Schema) -> Any:
        try:
            json.dumps(self.options)  # of a function or a model among the options there is no telling
            own = [cls for cls in type(self._instance).__mro__ if issubclass(cls, Op) and cls is not Op]
            return [inspect.getsource(cls) for cls in own] if inputs else NO_IDENTITY
        except (OSError, TypeError):  # or the class was typed into an interpreter
            return NO_IDENTITY

    def code_identity(self) -> Any:
        return digest_of_code(type(self._instance)) or NO_IDENTITY

    def physical_steps(self) -> tuple[str, ...]:
        before = () if self.begins_node() else ("stage its input",)
        return (*before, "your DataFrame code", "stage and count its output")

    def compile(self, step: Step, *inputs: Frame) -> Frame:
        if not inputs:
            df = self._checked(self._instance.read(step.spark))
            return step.read_table(df, type(self._instance).__name__)
        before = step.stage(inputs[0])
        df = self._checked(self._instance.apply(before.df))
        if SPLIT in before.df.columns and SPLIT not in df.columns:
            raise ConfigError(
                f"{self.op} lost the column {SPLIT!r}, so held-out rows would become train. Keep it."
            )
        kept = {name: tokens for name, tokens in step.schema.tokens.items() if name in df.columns}
        step.schema = replace(step.schema, tokens=kept)
        after, survivors, removed = _restore_order(step, before, df)
        step.count(
            dropped={"removed": before.total.rows - survivors},
            added=after.total.rows - survivors,
            gone={} if removed is None else {"removed": removed},
        )
        step.schema = replace(step.schema, dropped=step.schema.dropped or survivors < before.total.rows)
        after = watched_for_labels_left_behind(step, before, after)
        return _watched_for_stale_lengths(step, before, after)

    def _checked(self, df: Any) -> DataFrame:
        if not hasattr(df, "mapInArrow"):
            raise ConfigError(f"{self.op} must return a Spark DataFrame, but returned {df!r:.80}")
        return df


def _restore_order(step: Step, before: Frame, df: DataFrame) -> tuple[Frame, int, DataFrame | None]:
    """The op's rows, each with a place of its own, how many of the input's are among them, and the rest."""
    from pyspark.sql import Window

    content = content_hash("order", [name for name in df.columns if not is_hidden(name)])
    after = before.with_df(df)
    if ORIGIN not in df.columns:
        after = after.with_columns({ORIGIN: F.lit(None).cast("bigint")})
    if POSITION not in df.columns or BRANCH not in df.columns:
        step.warn(
            "order_lost",
            "the op did not keep the hidden _ss_ columns, so its rows lose their order and origin",
        )
        step.schema = replace(step.schema, ordered=False)
        after = step.renumber(after, content, "the op's result")
        _warn_of_held_out(step, before, after, None)
        return after, min(after.total.rows, before.total.rows), None
    after = step.stage(after.with_df(after.df.where(_has_place())))
    _warn_of_held_out(step, before, after, after.df)
    places = after.df.select(POSITION, BRANCH)
    survivors = places.distinct().count()
    if survivors < after.total.rows:
        copy = F.row_number().over(Window.partitionBy(POSITION, BRANCH).orderBy(*content)) - 1
        after = after.with_columns({BRANCH: F.concat(BRANCH, F.lpad(F.hex(copy), BRANCH_DIGITS, "0"))})
        step.schema = replace(step.schema, multiplied=True)
    return after, survivors, before.df.join(places, [POSITION, BRANCH], "left_anti")


def _warn_of_held_out(step: Step, before: Frame, after: Frame, placed: DataFrame | None) -> None:
    """Built-in ops leave held-out rows whole and once. One of the user's own is only watched."""
    given = sum(extent.rows for name, extent in before.extents.items() if name != TRAIN)
    if not given:
        return
    result = sum(extent.rows for name, extent in after.extents.items() if name != TRAIN)
    if placed is None:
        sizes = (
            (e.rows, after.extents.get(name, Extent()).rows)
            for name, e in before.extents.items()
            if name != TRAIN
        )
        kept = sum(map(min, sizes))
    else:
        place = [POSITION, BRANCH, SPLIT]
        kept = before.df.where(before.split != TRAIN).join(placed.select(*place), place, "left_semi").count()
    if kept < given:
        step.warn(
            "held_out_changed",
            f"the op dropped {given - kept:,} of {count(given, 'held-out row')}, or gave them another split.",
        )
    if result > kept:
        step.warn("held_out_changed", f"the op added {count(result - kept, 'row')} to the held-out splits.")


def _watched_for_stale_lengths(step: Step, before: Frame, after: Frame) -> Frame:
    for ids in step.schema.tokens.values():
        lengths = ids.segments_column if ids.packed else ids.length_column
        if not (ids.packed or ids.padded) or lengths not in after.df.columns:
            continue
        if ids.padded:
            width = F.lit(before.df.agg(F.max(F.size(column(ids.name)))).collect()[0][0])
        else:
            width = F.aggregate(column(lengths), F.lit(0).cast("bigint"), lambda sum_, more: sum_ + more)
        is_stale = column(ids.name).isNotNull() & (F.size(column(ids.name)) != width)
        doubt = f"the op changed the length of {ids.name!r}, so {lengths!r} may not fit. Move the op earlier."
        after = step.warn_of(after, is_stale, F.col(ORIGIN), "shape_lost", doubt)
    return after


def _has_place() -> Any:
    message = "the op made rows whose _ss_ columns are null. Copy them from a row, or drop those columns."
    return F.when(F.col(POSITION).isNull() | F.col(BRANCH).isNull(), F.raise_error(message)).otherwise(True)


def import_op(name: str) -> type[Op]:
    cls = imported(name, "op", "package.module:Class")
    if not (isinstance(cls, type) and issubclass(cls, Op)):
        raise ConfigError(f"{name} is not a subclass of ss.Op")
    return cls
