from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from sparkseq.columns import HIDDEN_PREFIX, ORIGIN, POSITION
from sparkseq.engine.execute.frame import DROPPED_BY, Frame
from sparkseq.engine.read.lags import STRETCH, describe_lag
from sparkseq.engine.read.shifted_rows import alignment_of
from sparkseq.engine.read.shifts import ShiftGauge, pair_value
from sparkseq.engine.spark.sql import DataFrame, F
from sparkseq.engine.spark.types import spark_schema
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.figures import count
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import SIDES, Kind, Schema

_CHUNK = 1 << 15  # the positions that are judged together
_MARGIN = 2 * STRETCH  # around a chunk, so that a stretch which crosses its edge is seen from both sides
_TASK_ROWS = 2_000_000
_MOST_FILES_NAMED = 3
_SHIFTED = HIDDEN_PREFIX + "shifted"
_FOUND = pa.schema(
    [*((name, pa.int64()) for name in ("part", "start", "stop", "lag")), ("agrees", pa.bool_())]
)
_HELD_OUT = "a pair is in a stretch that is out of line, and was kept as its split is not in 'splits'."


@dataclass(frozen=True, kw_only=True)
class DropMisaligned(BuiltinOp):
    """Drops the stretches of a parallel corpus whose two sides are out of line, as `misaligned`.

    It goes by how the lengths of neighbouring pairs agree, so put it before any other filter. It finds a
    stretch of about 150 rows or more, and no single wrong pair.
    """

    drops_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "misaligned": "A line that one side lacks shifts all after it. Mend the files where the first "
        "dropped rows are, to keep the rest."
    }

    columns: tuple[str, ...] | None = option("The two sides; by default `encoder` and `decoder`.", None)
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        if self.columns is not None and len(self.columns) != 2:
            raise ConfigError(f"option 'columns' must name two columns, but names {len(self.columns)}")

    def check(self, schema: Schema) -> Schema:
        schema.require(self.columns or SIDES, Kind.TEXT)
        schema.droppable_splits(self.splits)
        if schema.multiplied:
            raise ConfigError(
                "it compares neighbouring rows, but a step before it has repeated or reordered them. "
                "Move it to where the two sides are read or merged."
            )
        if not schema.ordered:
            raise ConfigError(
                "it compares neighbouring rows, but these have no order. Give the table a 'key' whose values "
                "are all different."
            )
        return schema

    def mends_shifts(self) -> bool:
        return set(self.columns or SIDES) == set(SIDES)

    def physical_steps(self) -> tuple[str, ...]:
        return (
            "stage",
            "shuffle the sides' lengths, and find the stretches",
            "join them back, and mark them",
        )

    def compile(self, step: Step, frame: Frame) -> Frame:
        frame = step.stage(frame)
        if not frame.total.rows:
            return frame
        found, _ = step.save(self._stretches(frame), "the stretches that are out of line")
        is_stretch = F.col("stop") > F.col("start")
        by_file = found.groupBy("part").agg(
            F.max("agrees").alias("agrees"),
            F.sum(F.col("stop") - F.col("start")).alias("rows"),
            F.min(F.when(is_stretch, F.struct("start", "lag"))).alias("first"),
            F.max("stop").alias("stop"),
        )
        with step.working("counting the rows that are out of line"):
            files = sorted(by_file.collect(), key=lambda file: file.part)
        _report(step, frame, files)
        if rows := sum(file.rows for file in files if file.agrees):
            certain = found.where(is_stretch).join(found.where("agrees").select("part"), "part", "left_semi")
            positions = F.explode(F.sequence("start", F.col("stop") - 1)).alias(POSITION)
            shifted = step.broadcast_if_small(certain.select(positions, F.lit(True).alias(_SHIFTED)), rows)
            frame = frame.with_df(frame.df.join(shifted, POSITION, "left"))
            frame = step.drop(frame, {"misaligned": F.col(_SHIFTED)}, self.splits)
            kept = F.col(_SHIFTED) & F.col(DROPPED_BY).isNull()
            frame = step.warn_of(frame, kept, F.col(ORIGIN), "misaligned", _HELD_OUT)
            frame = frame.with_df(frame.df.drop(_SHIFTED))
        if not self.mends_shifts():
            return frame
        # The sources leave their check for a shift to this step, which runs it on the rows that are left.
        gauge = ShiftGauge(frame.parts, frame.total.bytes, partners=())
        return replace(step.gauge(frame, frame.if_live(gauge.value()), gauge), staged=frame.staged)

    def _stretches(self, frame: Frame) -> DataFrame:
        near = (F.floor(F.greatest(F.col(POSITION) + by, F.lit(0)) / _CHUNK) for by in (-_MARGIN, _MARGIN))
        pairs = frame.df.select(
            F.col(POSITION).alias("at"),
            pair_value(self.columns or SIDES).alias("pair"),
            F.explode(F.array_distinct(F.array(*near))).alias("chunk"),
        )
        chunks = (
            pairs.repartition(math.ceil(frame.total.rows / _TASK_ROWS), "chunk")
            .groupBy("chunk")
            .agg(F.collect_list(F.struct("at", "pair")).alias("rows"))
        )
        return chunks.mapInArrow(partial(_judge_chunks, _edges(frame)), spark_schema(_FOUND))  # type: ignore[arg-type]


def _edges(frame: Frame) -> np.ndarray:
    return np.cumsum([0, *(part.rows for part in frame.parts)])


def _judge_chunks(edges: np.ndarray, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for chunk, rows in zip(batch["chunk"].to_pylist(), batch["rows"], strict=True):
            found = _judge(edges, chunk * _CHUNK, *(field.to_numpy() for field in rows.values.flatten()))
            yield pa.RecordBatch.from_pylist([dict(zip(_FOUND.names, f, strict=True)) for f in found], _FOUND)


def _judge(edges: np.ndarray, first: int, positions: np.ndarray, values: np.ndarray) -> Iterator[tuple]:
    """For each file in the chunk that starts at `first`: an empty stretch, and then the shifted ones."""
    offset, last = first - _MARGIN, first + _CHUNK
    pairs = np.zeros(_CHUNK + 2 * _MARGIN, np.int64)
    pairs[positions - offset] = values
    own = positions[(positions >= first) & (positions < last)]
    for part in np.unique(np.searchsorted(edges, own, "right") - 1).tolist():
        start, stop = max(int(edges[part]), offset), int(edges[part + 1])
        stretches, agrees = alignment_of(pairs[start - offset : stop - offset])
        yield part, 0, 0, 0, agrees
        for stretch in stretches:
            within = max(start + stretch.start, first), min(start + stretch.stop, stop, last)
            if within[0] < within[1]:
                yield part, *within, stretch.lag, agrees


def _report(step: Step, frame: Frame, files: list[Any]) -> None:
    edges, shifted = _edges(frame), [file for file in files if file.agrees and file.rows]
    for file in shifted[:_MOST_FILES_NAMED]:
        part, edge = frame.parts[file.part], edges[file.part]
        unit = "line" if part.unit == "line" else "pair"
        step.note(
            f"{count(file.rows, unit)} between {unit} {file.first.start - edge + 1:,} and {unit} "
            f"{file.stop - edge:,} of {part.name} are out of line. At first, {describe_lag(file.first.lag)}."
        )
    if others := shifted[_MOST_FILES_NAMED:]:
        step.note(f"there are such stretches in {len(others):,} more of the files.")
    # A short file among others may show no agreement by chance.
    unchecked = [frame.parts[file.part] for file in files if not file.agrees]
    if 0 < len(unchecked) < len(files) and 10 * sum(part.rows for part in unchecked) < frame.span:
        unchecked = [part for part in unchecked if part.rows >= _MARGIN]
    if unchecked and not step.previewing:
        more = f" and {count(len(unchecked) - 1, 'more file')}" if unchecked[1:] else ""
        step.warn(
            "alignment_unchecked",
            f"nothing was dropped from {unchecked[0].name}{more}, as the lengths of the two sides agree "
            "nowhere for 100 rows. The pairs may be no translations, far out of line from the start, too "
            "few, or thinned out by an earlier step.",
        )
