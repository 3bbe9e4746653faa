from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from sparkseq.columns import BRANCH, HIDDEN_PREFIX, POSITION, TRAIN
from sparkseq.engine.sql import F, column, identity_hash, loose
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema

if TYPE_CHECKING:
    from pyspark.sql import Column

    from sparkseq.engine.frame import Frame
    from sparkseq.engine.step import Step

_HIGH, _LOW, _WINNER = (HIDDEN_PREFIX + name for name in ("high", "low", "winner"))
_MOST_BROADCAST = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Dedup(BuiltinOp):
    """Keeps the first copy of each row, in source order. A held-out copy beats a training one."""

    drops_rows: ClassVar[bool] = True

    columns: tuple[str, ...] | None = option(
        "Rows are copies if all these agree. Default: the text columns.", None
    )
    loose: bool = option("Ignores case, punctuation and spacing.", False)
    splits: tuple[str, ...] = option("The splits that may lose rows.", (TRAIN,))

    def check(self, schema: Schema) -> Schema:
        schema.refuse_after(["mix"], "it would undo the up-sampling")
        schema.droppable_splits(self.splits)
        self._columns(schema)
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return ("stage", "find the repeated 128-bit hashes", "join them back, and mark the later copies")

    def compile(self, step: Step, frame: Frame) -> Frame:
        frame = step.stage(frame)
        values = [
            loose(column(name)) if self.loose and frame.schema.columns[name] is Kind.TEXT else column(name)
            for name in self._columns(frame.schema)
        ]
        hashed = frame.df.withColumns(dict(zip((_HIGH, _LOW), identity_hash("dedup", values), strict=True)))
        rank = self._rank(frame)
        # Only hashes are shuffled, and each task folds its own copies first, so skew costs nothing.
        groups = hashed.groupBy(_HIGH, _LOW).agg(F.min(rank).alias(_WINNER), F.count("*").alias("copies"))
        repeated, count = step.save(groups.where("copies > 1").drop("copies"), "the repeated rows' hashes")
        if not count:
            return frame
        joined = hashed.join(
            F.broadcast(repeated) if count <= _MOST_BROADCAST else repeated, [_HIGH, _LOW], "left"
        )
        marked = step.drop(frame.with_df(joined), {"duplicate": rank != F.col(_WINNER)}, self.splits)
        return marked.with_df(marked.df.drop(_HIGH, _LOW, _WINNER))

    def _columns(self, schema: Schema) -> tuple[str, ...]:
        if self.columns:
            return schema.require(self.columns)
        if (
            self.columns is None
            and schema.tokens
            and not self.loose
            and Kind.TEXT not in (schema.columns.get(name) for name in ("text", "encoder", "decoder"))
        ):
            return schema.sequence_columns()
        return schema.text_columns(self.columns)

    def _rank(self, frame: Frame) -> Column:
        """The lowest wins: rows that must stay, then held-out rows, then source order."""
        standing = F.when(~frame.split.isin(*self.splits), 0).when(frame.split != TRAIN, 1).otherwise(2)
        place = F.shiftleft(standing.cast("bigint"), 60) + F.col(POSITION)
        # A plain number lets Spark aggregate by hash, where a struct makes it sort.
        return F.struct(place.alias("place"), F.col(BRANCH)) if frame.schema.multiplied else place
