"""Looks for held-out text in `train`, where the plan alone cannot rule that out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from sparkseq.arrays.conversations import MESSAGES
from sparkseq.columns import ORIGIN, TRAIN, stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.staging import stage
from sparkseq.engine.mirrors import MirrorGauge
from sparkseq.engine.read.shifts import has_text_pairs
from sparkseq.engine.spark.sql import Column, DataFrame, F, column, stable_hash
from sparkseq.engine.spark.texts import comparable, conversations_among, opening, turns
from sparkseq.engine.step import Step
from sparkseq.figures import count
from sparkseq.plan.schema import SIDES, Kind, Schema

# Sources, in tables that keep their own names.
_ASKING = (
    *("prompt", "question", "problem", "query", "src", "article", "document", "dialogue", "sentence"),
    *("content", "code", "instruction", "q", "en", "english"),
)
_NOT_LOOKED_FOR = (
    "held-out text was not looked for in train, as no column's name says that it is the source text. "
    "To have that checked, call it text or encoder."
)


def is_last_chance(before: Schema, after: Schema, *, is_kernel: bool) -> bool:
    """Whether a step turns the examples into what can no longer be compared, or learns from them."""
    if after.vocabs.keys() - before.vocabs.keys():
        return True
    source = before.source_column or ""
    is_joined = after.rewritten.get(source) or (after.source_column == "text" and after.rewritten.get("text"))
    if is_joined and not before.rewritten.get(source) and not before.separated:
        return True  # one text under two tags, or with two answers
    if after.veils > before.veils:
        return True
    return is_kernel if _has_ids(before) else after.source_column is None or _has_ids(after)


def warn_of_leaks(run: Run, step: Step, frame: Frame, after: Schema | None = None) -> Frame:
    """`after` is the schema that the next step gives."""
    schema = frame.schema
    is_veiled = after is not None and after.veils > schema.veils
    is_last = after is None or is_veiled or bool(after.rewritten.get(after.source_column or ""))
    name = _source_text(schema, after) or (_first_text(schema, _ASKING) if is_last else None)
    if schema.source_column not in (name, None):  # `split` went by that one
        schema = replace(schema, separated=False)
    has_both = TRAIN in (schema.splits or ()) and schema.may_hold_out
    if not has_both or run.settings.preview_rows:
        return frame
    if name is None:
        if is_last and not schema.separated and not schema.tokens:
            run.record.notes.append(_NOT_LOOKED_FOR)
        return frame
    checked = replace(schema, separated=True, may_part_mirrors=False)
    if schema.separated:
        return replace(_watched_for_mirrors(step, frame), schema=checked)
    frame = stage(run, frame, "rows to look for leaks") if frame.kernels else frame
    rows = _keys(frame, name)
    is_held_out = ~F.col("trains") & (F.col("side") == 0)
    groups = rows.where(F.col("key").isNotNull()).groupBy("key")
    shared = groups.agg(
        F.count_if(is_held_out).alias("held"),
        F.min(F.when(is_held_out, F.col(ORIGIN))).alias("origin"),
        F.max("trains").alias("trains"),
    ).where("trains")

    def look() -> tuple[int, int]:
        with run.record.working("looking for held-out text in train"):
            return tuple(shared.agg(F.sum("held"), F.min("origin")).collect()[0])

    leaked, first = run.stages.remember("the search for held-out text in train", look)
    if leaked:
        what = "opening" if name == MESSAGES else name
        where = "".join(f" The first is {place}." for place in run.record.describe_origins({ORIGIN: first}))
        when = "after the last change to the text and before train_vocab and tokenize"
        if is_veiled and schema.source_column:
            when = "before the step that removes lines, which changes only the copy in train"
        run.record.warn(
            "leak",
            f"the {what} of {count(leaked, 'held-out row')} is also in train, so scores will be too good."
            f"{where} Put decontaminate, without 'against', {when}.",
        )
    return replace(frame, schema=checked)


def _watched_for_mirrors(step: Step, frame: Frame) -> Frame:
    """A sample costs no job of its own, and most corpora hold one direction only."""
    if not (frame.schema.may_part_mirrors and has_text_pairs(frame) and {*SIDES} <= {*frame.df.columns}):
        return frame
    gauge = MirrorGauge.of(frame)
    return step.gauge(frame, gauge.value(frame), gauge)


def _source_text(before: Schema, after: Schema | None) -> str | None:
    usual = before.source_column
    # A model that is given only another column never sees `text`.
    if after and (usual is None or (usual == "text" and usual not in _taken(after))):
        return _first_taken(before, after) or usual
    return usual


def _first_taken(before: Schema, after: Schema) -> str | None:
    """Where no column has a usual name, the source is the first that a step learns from or tokenizes."""
    is_new = after.vocabs.keys() - before.vocabs.keys() or after.tokens.keys() - before.tokens.keys()
    return _first_text(before, _taken(after) if is_new and not before.tokens else [])


def _taken(schema: Schema) -> list[str]:
    return [*map(stem, schema.tokens), *(name for use in schema.vocabs.values() for name in use.columns)]


def _first_text(schema: Schema, names: Iterable[str]) -> str | None:
    return next((name for name in names if schema.columns.get(name) is Kind.TEXT), None)


def _has_ids(schema: Schema) -> bool:
    return schema.columns.get(schema.source_column or "") is Kind.INTEGERS


def _keys(frame: Frame, name: str) -> DataFrame:
    """A `key` for each text that a row could give away. That of its source text has the `side` 0."""
    live, kept = frame.df.where(frame.if_live(F.lit(True))), ((frame.split == TRAIN).alias("trains"), ORIGIN)
    if conversations_among(frame.arrow, [name]):
        texts = F.concat(F.array(opening(name)), F.filter(turns(name, "user"), lambda _, number: number > 0))
        rows = live.select(*kept, F.posexplode(texts).alias("side", "key"))
        return rows.withColumn("key", _text_key(F.col("key")))
    sides = dict.fromkeys([name, name.replace("encoder", "decoder")])
    keys = F.array(*(_key(frame, side) for side in sides if side in frame.schema.columns))
    return live.select(*kept, F.posexplode(keys).alias("side", "key"))


def _key(frame: Frame, name: str) -> Column:
    """Null for what is blank, which is no leak."""
    value, kind = column(name), frame.schema.columns[name]
    if kind is Kind.INTEGERS:
        tokens = frame.schema.sequence(name)
        return F.when(F.size(value) > tokens.bos + tokens.eos, stable_hash("leak", [value]))
    if name == "instruction" and frame.schema.columns.get("input") is kind is Kind.TEXT:
        value = F.concat_ws(" ", value, column("input"))
    return _text_key(value) if kind is Kind.TEXT else F.lit(None).cast("bigint")


def _text_key(value: Column) -> Column:
    text = comparable(value)
    return F.when(text != "", F.xxhash64(text))
