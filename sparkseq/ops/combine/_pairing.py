"""The two ways that `merge` pairs its sides: by position, and by key."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparkseq.columns import BRANCH, HIDDEN_PREFIX, KEY, ORIGIN, PARTNER, POSITION, SPLIT, TRAIN, is_hidden
from sparkseq.engine.execute.feed import Feed, Zipped
from sparkseq.engine.execute.frame import DROPPED_BY, Frame, Part, widened
from sparkseq.engine.execute.gauges import Gauge
from sparkseq.engine.spark.sql import DataFrame, F, column
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError
from sparkseq.findings import Finding
from sparkseq.ops.combine._alignment import RecordGauge, explain_drift
from sparkseq.ops.combine._file_names import check_file_order
from sparkseq.ops.shared.first_ids import IDENTIFIES, doubt_about_ids
from sparkseq.plan.schema import SIDES, Kind

_TASK_BYTES = 48 << 20
_OTHER = HIDDEN_PREFIX + "other_"
# On a side whose records became several rows: which record a row is from, and `of` how many.
RECORD = HIDDEN_PREFIX + "record"
_HELD_OUT_LOST = (
    "a held-out pair is lost, since its other side was dropped or quarantined. Filter after merge, or give "
    "both sides their split first."
)


def pair_by_position(step: Step, encoder: Frame, decoder: Frame) -> Frame:
    partial = encoder.partial or decoder.partial
    if not partial:
        if doubt := check_file_order(*([part.name for part in side.parts] for side in (encoder, decoder))):
            step.warn("misaligned", doubt)
        _check_lengths(step, encoder, decoder)
    left, right = encoder.feed, decoder.feed
    has_splits = SPLIT in (*encoder.df.columns, *decoder.df.columns)
    ids = _shared_ids(encoder, decoder)
    if not ids and (doubt := doubt_about_ids(step, encoder, decoder)):
        step.warn("misaligned", doubt)
    if left and right and left.is_aligned and right.is_aligned and not (has_splits or ids):
        paired = _side_by_side(step, encoder, decoder, left, right)
        return step.watch_for_shifts(paired, decoder.parts) if _have_lengths(encoder, decoder) else paired
    whole = partial or (encoder.gapless and decoder.gapless)
    paired = _join(encoder, decoder, [POSITION], "inner" if whole else "full", ids)
    for name in ids:
        differ = column(name).cast("string") != column(_OTHER + name).cast("string")
        what = "the key of their tables" if name == KEY else repr(name)
        doubt = f"the two sides differ in {what}. If it tells which rows are a pair, make it the 'key'."
        paired = step.warn_of(paired, differ, F.col(ORIGIN), "misaligned", doubt)
    if not whole:
        alone = F.col(POSITION).isNull() | F.col(_OTHER + POSITION).isNull()
        paired = step.drop(paired, {"partner_dropped": alone})
        stand_ins = [POSITION, BRANCH, *([SPLIT] if _OTHER + SPLIT in paired.df.columns else [])]
        paired = paired.with_columns({name: F.coalesce(name, _OTHER + name) for name in stand_ins})
        if SPLIT in paired.df.columns:
            lost = F.col(DROPPED_BY).isNotNull() & (F.col(SPLIT) != TRAIN)
            paired = step.warn_of(
                paired, lost, F.coalesce(ORIGIN, PARTNER), "held_out_changed", _HELD_OUT_LOST
            )
    if {RECORD, _OTHER + RECORD} <= set(paired.df.columns):
        own, other = F.col(RECORD), F.col(_OTHER + RECORD)
        apart = F.when(own["of"] == other["of"], (own != other).cast("bigint"))
        paired = step.gauge(paired, apart, RecordGauge())
    paired = _tidied(step, replace(paired, partial=partial))
    return step.watch_for_shifts(paired, decoder.parts) if _have_lengths(encoder, decoder) else paired


def pair_by_key(step: Step, encoder: Frame, decoder: Frame, key: Sequence[str]) -> Frame:
    for name in key:
        kinds = [dict(side.df.dtypes)[name] for side in (encoder, decoder)]
        if widened(kinds[0]) != widened(kinds[1]):
            raise ConfigError(
                f"key {name!r} is {kinds[0]} on one side and {kinds[1]} on the other. Cast one with compute."
            )
    if not (encoder.partial or decoder.partial):
        with step.working("checking the keys"):
            _check_keys(step, encoder, decoder, key)
    paired = _tidied(step, _join(encoder, decoder, key, "inner"))
    # Keys may be line numbers that were given after a line was lost.
    has_order = encoder.schema.ordered and not encoder.schema.multiplied
    return step.watch_for_shifts(paired) if has_order and _have_lengths(encoder, decoder) else paired


def _shared_ids(encoder: Frame, decoder: Frame) -> list[str]:
    """Columns of both sides that may name a record."""
    theirs, plain = dict(decoder.df.dtypes), ("string", "bigint", "int")
    names = [
        name
        for name, kind in encoder.df.dtypes
        if IDENTIFIES.fullmatch(name) and not is_hidden(name) and kind in plain and theirs.get(name) in plain
    ]
    return names or [KEY] * (KEY in encoder.df.columns and KEY in theirs)


def _side_by_side(step: Step, encoder: Frame, decoder: Frame, left: Feed, right: Feed) -> Frame:
    """Each task reads the same lines of both sides, so there is nothing to join."""
    own = {name: name for name in left.schema.names if name != PARTNER}
    others = {name: name for name in right.schema.names if name not in own and not is_hidden(name)}
    feed = Zipped(left.select(own), right.select({**others, PARTNER: ORIGIN}))
    extent = replace(encoder.total, bytes=encoder.total.bytes + decoder.total.bytes)
    return encoder.with_df(feed.to_df(step.spark), extents={TRAIN: extent}).with_feed(feed)


def _join(encoder: Frame, decoder: Frame, on: Sequence[str], how: str, compared: Sequence[str] = ()) -> Frame:
    """The encoder side's columns win a clash; some of the losers stay for now, under another name."""
    taken = encoder.df.columns
    kept = [name for name in decoder.df.columns if name not in taken and not is_hidden(name)]
    consulted = dict.fromkeys(
        [*on, *compared, POSITION, BRANCH, RECORD, *([SPLIT] if SPLIT in taken else [])]
    )
    right = decoder.df.select(
        *map(column, kept),
        *(column(name).alias(_OTHER + name) for name in consulted if name in decoder.df.columns),
        F.col(ORIGIN).alias(PARTNER),
    )
    size = encoder.total.bytes + decoder.total.bytes
    tasks = min(math.ceil(size / _TASK_BYTES) + (size > 1 << 20), 1 << 20) or 1
    left = encoder.df.drop(PARTNER).repartition(tasks, *map(column, on))
    right = right.repartition(tasks, *(column(_OTHER + name) for name in on))
    condition = functools.reduce(operator.and_, (column(name) == column(_OTHER + name) for name in on))
    leader = decoder if SPLIT in kept and list(on) == [POSITION] else encoder
    growth = size / max(leader.total.bytes, 1)
    extents = {name: replace(e, bytes=round(e.bytes * growth)) for name, e in leader.extents.items()}
    if SPLIT in kept and leader is encoder:
        extents = {name: replace(e, first=0, last=encoder.span) for name, e in decoder.extents.items()}
    # Every task's share fits in memory, so neither side needs sorting.
    df = left.join(right.hint("shuffle_hash"), condition, how)
    return encoder.with_df(df, extents=extents, vocabs={**decoder.vocabs, **encoder.vocabs})


class _SameSplit(Gauge):
    def review(self, sums: np.ndarray) -> list[Finding]:
        if sums[0]:
            raise DataError(
                f"merge: the two sides of {sums[0]:,} pairs are in different splits, so held-out text would "
                "leak. Split after merge, or give only one side a split."
            )
        return []


def _tidied(step: Step, frame: Frame) -> Frame:
    if _OTHER + SPLIT in frame.df.columns:
        frame = step.gauge(frame, (F.col(SPLIT) != F.col(_OTHER + SPLIT)).cast("bigint"), _SameSplit())
    return frame.with_df(
        frame.df.select(*(column(n) for n in frame.df.columns if not n.startswith((_OTHER, RECORD))))
    )


def _are_text(encoder: Frame, decoder: Frame) -> bool:
    return all(
        side.schema.columns.get(name) is Kind.TEXT
        for side, name in zip((encoder, decoder), SIDES, strict=True)
    )


def _have_lengths(encoder: Frame, decoder: Frame) -> bool:
    return all(
        side.schema.columns.get(name, side.schema.columns.get(f"{name}_ids")) in (Kind.TEXT, Kind.INTEGERS)
        for side, name in zip((encoder, decoder), SIDES, strict=True)
    )


def _check_lengths(step: Step, encoder: Frame, decoder: Frame) -> None:
    sides = [encoder.parts, decoder.parts]
    if len(sides[0]) != len(sides[1]):
        sides = [(_as_one(parts, name),) for parts, name in zip(sides, SIDES, strict=True)]
    start = 0
    for left, right in zip(*sides, strict=True):
        if left.rows != right.rows:
            unit = "" if left.unit == right.unit else f" {right.unit}s"
            sentences = [
                f"{left.name} has {left.rows:,} {left.unit}s but {right.name} has {right.rows:,}{unit}."
            ]
            if _are_text(encoder, decoder):
                with step.working("finding where the sides drift apart"):
                    dfs = _window(encoder, start, left.rows), _window(decoder, start, right.rows)
                    sentences.append(
                        explain_drift(*dfs, (left.rows, right.rows), (left.name, right.name), left.unit)
                    )
            sentences.append("Row i is paired with row i, so mend the files, or join on a 'key'.")
            if encoder.schema.dropped or decoder.schema.dropped:
                sentences.append(
                    "Rows that a step dropped before merge count too: each takes its partner with it."
                )
            raise DataError(" ".join(filter(None, sentences)))
        if left.gaps and right.gaps and left.gaps != right.gaps:
            step.warn(
                "misaligned",
                f"{left.name} and {right.name} have empty records at different places. Those take no place, "
                "so if they stand for missing text, the pairs between them are shifted. `sparkseq dropped` "
                "lists them. Fill them in, or join on a 'key'.",
            )
        start += left.rows


def _as_one(parts: Sequence[Part], side: str) -> Part:
    if len(parts) == 1:
        return parts[0]
    names = ", ".join([*(part.name for part in parts[:3]), *(["..."] if len(parts) > 3 else [])])
    unit = "line" if all(part.unit == "line" for part in parts) else "row"
    return Part(f"the {side} side ({names or 'no files'})", sum(part.rows for part in parts), unit)


def _window(frame: Frame, start: int, rows: int) -> DataFrame:
    return frame.df.withColumn(POSITION, F.col(POSITION) - start).where(F.col(POSITION).between(0, rows - 1))


def _check_keys(step: Step, encoder: Frame, decoder: Frame, key: Sequence[str]) -> None:
    def keys(frame: Frame, side: int) -> DataFrame:
        parts = [column(name).alias(f"key{number}") for number, name in enumerate(key)]
        return frame.df.select(*parts, F.lit(side).alias("side"), F.col(ORIGIN).alias("origin"))

    names = [f"key{number}" for number in range(len(key))]
    counted = (
        keys(encoder, 0)
        .unionByName(keys(decoder, 1))
        .groupBy(*names)
        .agg(
            *(F.count_if(F.col("side") == side).alias(name) for side, name in enumerate(SIDES)),
            F.min("origin").alias("origin"),
        )
    )
    is_null = functools.reduce(operator.or_, (F.col(name).isNull() for name in names))
    faulty = counted.where((F.col("encoder") != 1) | (F.col("decoder") != 1) | is_null)
    for row in faulty.orderBy("origin", *names).limit(1).collect():
        values = [row[name] for name in names]
        shown = ", ".join(f"{name}={value!r:.60}" for name, value in zip(key, values, strict=True))
        side = next((name for name in SIDES if row[name] != 1), "")
        if None in values:
            fault = f"a row has no key ({shown})"
        elif row[side]:
            fault = f"key {shown} is repeated: the {side} side has it {row[side]:,} times"
        else:
            fault = f"key {shown} is missing from the {side} side"
        place = "".join(f"{origin}: " for origin in step.describe_origin(row.origin))
        raise DataError(
            f"{place}{fault}. Each key must be on each side exactly once; filter after merge, not before."
        )
