from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.conversations import MESSAGES, TOOLS
from sparkseq.arrays.sequence_column import TEACHING_NAME
from sparkseq.columns import ORIGIN, SPLIT, stem
from sparkseq.engine.execute.frame import DROPPED_BY, Frame
from sparkseq.engine.spark.sql import Column, DataFrame, F, as_json, column, identity_hash
from sparkseq.engine.spark.texts import comparable, conversations_among, exact_value
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.copies import HIGH, LOW, ROUTE, FoldCopies, LaterCopies, text_hashes
from sparkseq.ops.shared.against import alike, their_column, warn_if_learned, warn_of_steps_not_shared
from sparkseq.ops.shared.places import PLACE, drop_places, drop_staged_places
from sparkseq.ops.shared.splits import splits_option
from sparkseq.ops.shared.uncompared import warn_of_uncompared
from sparkseq.plan.node import Ref
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import SIDES, Kind, Schema

_NO_KEY = (
    "'columns' holds nothing, and the row was dropped as a copy of another such row. If they differ, add the "
    "text to 'columns', or fill the key in with compute."
)


@dataclass(frozen=True, kw_only=True)
class Dedup(BuiltinOp):
    """Keeps the first copy of each row, in source order. A held-out copy beats a training one.

    Rows that a node in `against` holds go too, as `seen_before`, even if that node has only their ids.
    """

    drops_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "duplicate": "Check that no input is listed twice, and that 'columns' holds all that tells rows "
        "apart.",
        "seen_before": "Check that the input is new, and not an earlier delivery once more.",
    }

    columns: tuple[str, ...] | None = option(
        "Rows are copies if all these agree. Default: the text columns, or a conversation with its tools.",
        None,
    )
    loose: bool = option(
        "Ignores case, spacing, and punctuation that is no part of a number or formula.", False
    )
    splits: tuple[str, ...] = splits_option()
    against: tuple[Ref, ...] = option("Nodes, or `node.column`, whose rows have been seen before.", ())

    def check(self, schema: Schema, *others: Schema) -> Schema:
        schema.refuse_after(["mix"], "it would undo the up-sampling")
        schema.droppable_splits(self.splits)
        names = self._columns(schema)
        for ref, other in zip(self.against, others, strict=True):
            if ref.column and len(names) > 1:
                raise ConfigError(
                    f"'against' names one column, but rows are compared by {', '.join(names)}. "
                    "Name one in 'columns', or the whole node."
                )
            for name in () if other.open else names:
                their_column(schema, other, name, ref.column)
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        seen = ("join hashes to find the rows that were seen before",) * bool(self.against)
        return ("stage, unless it is text as read", "shuffle 128-bit hashes", *seen, "mark the later copies")

    def compile(self, step: Step, frame: Frame, *others: Frame) -> Frame:
        step.count_inputs([0])
        warn_of_steps_not_shared(step, frame, others)
        names = self._columns(frame.schema)
        frame, hashes = self._with_hashes_apart(step, frame, self._with_labels(names, frame))
        copies = step.kernel(step.kernel(hashes, FoldCopies(self.splits)), LaterCopies())
        copies = step.stage_by_route(copies, ROUTE, frame.total.rows, "the places of the later copies")
        places, seen = self._seen(step, frame, names, others)
        if seen:
            warn_if_learned(step, frame)
        marked = drop_places(step, frame, places, seen, "seen_before")
        marked = drop_staged_places(step, marked, copies, "duplicate")
        if marked is frame:
            return frame
        if not self.columns:
            warn_of_uncompared(step, frame, names)
        if self.columns and {"text", *SIDES, MESSAGES}.isdisjoint(map(stem, self.columns)):
            blanks = (F.coalesce(column(name).cast("string"), F.lit("")) == "" for name in self.columns)
            keyless = functools.reduce(operator.and_, blanks, F.col(DROPPED_BY).isNotNull())
            marked = step.warn_of(marked, keyless, F.col(ORIGIN), "blank_key", _NO_KEY)
        return marked

    def _with_hashes_apart(self, step: Step, frame: Frame, names: Sequence[str]) -> tuple[Frame, Frame]:
        """The rows, fit to be read again, and their places with their hashes."""
        is_text = not self.loose and all(frame.schema.columns[name] is Kind.TEXT for name in names)
        as_read = is_text and frame.gapless and not frame.schema.multiplied
        narrow = [*PLACE, HIGH, LOW, *[SPLIT] * (SPLIT in frame.df.columns)]
        if frame.feed and is_text and (as_read or frame.staged):
            feed = frame.feed.with_columns(functools.partial(text_hashes, names))
            feed = feed.select({name: name for name in narrow})
            return frame, Frame(feed.to_df(step.spark)).with_feed(feed)
        hashed = self._hashed(frame, names)
        if not frame.staged:  # stored with the rows, the hashes are computed once
            hashed = step.stage(hashed)
            # The extents choose the shards, which must be the same where a feed spares this stage.
            kept = replace(hashed, extents=frame.extents, staged=False) if as_read else hashed
            frame = kept.without(HIGH, LOW)
        return frame, Frame(hashed.df.select(*narrow))

    def _seen(
        self, step: Step, frame: Frame, names: Sequence[str], others: Sequence[Frame]
    ) -> tuple[DataFrame, int]:
        """The places of the rows that the other nodes hold, and their number."""
        found, key = [], [HIGH, LOW]
        droppable = frame.with_df(frame.df.where(frame.split.isin(*self.splits)))
        for ref, other in zip(self.against, others, strict=True):
            if other.total.rows:
                shared_names = names if ref.column else self._with_labels(names, frame, other)
                both = alike(step, droppable, other, shared_names, ref.column, as_text=self.loose)
                ours, theirs = (self._hashed(each, shared_names).df for each in both)
                ours, rows = step.save(ours.select(*PLACE, *key), "the rows' hashes")
                # A day's hashes go to the earlier rows, if they are few, so that those need no shuffle.
                shared = theirs.select(*key).join(step.broadcast_if_small(ours, rows), key, "left_semi")
                found.append(ours.join(shared.distinct(), key, "left_semi").select(*PLACE))
        if not found:
            return frame.df.select(*PLACE).limit(0), 0
        return step.save(functools.reduce(lambda a, b: a.union(b).distinct(), found), "the rows seen before")

    def _hashed(self, frame: Frame, names: Sequence[str]) -> Frame:
        values = [value for name in names for value in self._values(frame, name)]
        return frame.with_columns(dict(zip((HIGH, LOW), identity_hash("dedup", values), strict=True)))

    def _values(self, frame: Frame, name: str) -> list[Column]:
        value = column(name)
        if self.loose and frame.schema.columns[name] is Kind.TEXT:
            text = comparable(value)
            return [F.when(text != "", text).otherwise(F.trim(value))]  # `:)` is not `:(`
        if self.loose and conversations_among(frame.arrow, [name]):
            contents = F.array_join(F.transform(value, lambda message: message["content"]), "¦", "")
            others = F.transform(value, lambda message: message.dropFields("content"))
            return [comparable(contents), as_json(others.alias("others"))]
        if frame.schema.sequence(name).vocab:  # no null is among ids, so they need no JSON
            return [F.size(value), value]
        return [exact_value(frame.arrow, name)]

    def _columns(self, schema: Schema) -> tuple[str, ...]:
        if self.columns:
            return schema.require(self.columns)
        # A side that is tokenized already still tells rows apart.
        ids = tuple(name for name in schema.tokens if stem(name) not in schema.columns)
        if self.columns is not None or not ids:
            names = schema.compared_columns(self.columns)
            return (*names, TOOLS) if MESSAGES in names and TOOLS in schema.columns else names
        if self.loose:
            raise ConfigError("'loose' compares text, but some is tokens now. Move this before tokenize.")
        masks = (schema.tokens[name].loss_column for name in ids if schema.tokens[name].loss)
        return (*(name for name in ("text", *SIDES) if name in schema.columns), *ids, *masks)

    def _with_labels(self, names: Sequence[str], *frames: Frame) -> Sequence[str]:
        """By default, the same ids under other labels or another mask of the user's are another example."""
        schema = frames[0].schema
        if self.columns or schema.tokens.keys().isdisjoint(names):
            return names
        own = [name for name in schema.columns if TEACHING_NAME.search(name) and name not in names]
        return [*names, *(n for n in own if all(f.schema.columns.get(n) is Kind.INTEGERS for f in frames))]
