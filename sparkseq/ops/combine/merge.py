from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from sparkseq.arrays.sequence_column import TEACHING_NAME, SequenceColumn
from sparkseq.columns import BRANCH, ORIGIN, PARTNER, POSITION, SPLIT, stem
from sparkseq.engine.execute.frame import Frame, union
from sparkseq.engine.read.shifts import can_be_shifted, has_text_pairs
from sparkseq.engine.spark.sql import F
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.combine._file_names import check_file_order
from sparkseq.ops.combine._pairing import RECORD, pair_by_key, pair_by_position
from sparkseq.plan.node import Ref
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import SIDES, Kind, Schema, combine, stack

# The columns that belong to a text column, and take the side's name with it.
_FAMILY = ("", "_ids", "_pieces", *SequenceColumn("").family)


@dataclass(frozen=True, kw_only=True)
class Merge(BuiltinOp):
    """Unions each side in the order given, then pairs row i with row i, or joins on `key`.

    Gives the columns `encoder` and `decoder` (`encoder_ids` for a side that is tokenized already).
    Other columns ride along, and the encoder side's win a clash. Where both sides have equally many
    files, each pair of files must match in length, and in the order of their names; otherwise the totals
    must match. Without `key`, a row that was dropped
    or quarantined on one side takes its partner with it.
    """

    starts_node: ClassVar[bool] = True

    encoder: tuple[Ref, ...] = option('Nodes, or `node.column` (in Python, `node["column"]`).')
    decoder: tuple[Ref, ...] = option("The same, for the other side.")
    type: Literal["seq2seq"] = option("The kind of merge.", "seq2seq")
    key: tuple[str, ...] | None = option("Columns to join on. Each value must be on each side once.", None)
    batch_size: int | None = option("Stored as the reader's default.", None)

    def validate(self) -> None:
        if not self.encoder or not self.decoder or self.key == ():
            raise ConfigError("'encoder', 'decoder' and 'key' cannot be empty")
        at_least(1, batch_size=self.batch_size)

    def check(self, *inputs: Schema) -> Schema:
        for schema in inputs:
            schema.refuse_after(["pack"], "packed rows cannot be paired")
            schema.require(self.key or ())
        if self._needs_no_join():
            merged = stack(
                [schema.select(self._both(n, schema)) for n, schema in enumerate(inputs[: len(self.encoder)])]
            )
        else:
            sides = [
                stack([schema.select(self._renaming(side, ref, schema)) for ref, schema in entries])
                for side, entries in self._sides(inputs)
            ]
            if not self.key:
                _check_pairable(inputs)
            merged = combine(sides)
            leader = sides[0] if SPLIT in sides[0].columns else sides[1]
            multiplied = sides[0].multiplied and bool(self.key)
            merged = replace(merged, splits=leader.splits, ordered=sides[0].ordered, multiplied=multiplied)
        first = sorted(
            merged.columns, key=lambda name: (*SIDES, name.partition("_")[0]).index(name.partition("_")[0])
        )
        return replace(
            merged,
            columns={name: merged.columns[name] for name in first},
            open=any(schema.open for schema in inputs),
            batch_size=self.batch_size or merged.batch_size,
        )

    def physical_steps(self) -> tuple[str, ...]:
        if self._needs_no_join():
            return ("column expressions: both sides are columns of the same rows",)
        if self.key:
            return ("union each side", "check the keys", "hash join on key")
        pair = "read the same lines of plain text files, or else hash join on position"
        return ("union each side", "compare the files' lengths", pair)

    def compile(self, step: Step, *inputs: Frame) -> Frame:
        if self._needs_no_join():
            step.count_inputs(range(len(self.encoder)))
            for one, other, frame in zip(self.encoder, self.decoder, inputs, strict=False):
                names = [part.name for part in frame.parts] if one.column == other.column else []
                if "text" in frame.schema.columns and (doubt := check_file_order(names, names)):
                    step.warn("misaligned", doubt)
            frames = [
                frame.select(self._both(n, frame.schema))
                for n, frame in enumerate(inputs[: len(self.encoder)])
            ]
            paired = union(frames)
            partner = F.coalesce(PARTNER, ORIGIN) if PARTNER in paired.df.columns else F.col(ORIGIN)
            paired = paired.with_columns({PARTNER: partner})
            is_new = not all(map(has_text_pairs, inputs))
            if is_new and all(map(can_be_shifted, frames)):
                paired = step.watch_for_shifts(paired)
        else:
            step.count_as_pairs()
            encoder, decoder = (self._side(step, side, entries) for side, entries in self._sides(inputs))
            _warn_of_lost_labels(step, encoder.schema, decoder.schema, self.key or ())
            paired = (
                pair_by_key(step, encoder, decoder, self.key)
                if self.key
                else pair_by_position(step, encoder, decoder)
            )
        return paired.select({name: name for name in step.schema.columns})

    def _needs_no_join(self) -> bool:
        return [ref.node for ref in self.encoder] == [ref.node for ref in self.decoder] and not self.key

    def _sides(self, inputs: Sequence) -> list[tuple[str, list]]:
        entries = list(zip((*self.encoder, *self.decoder), inputs, strict=True))
        return [("encoder", entries[: len(self.encoder)]), ("decoder", entries[len(self.encoder) :])]

    def _side(self, step: Step, side: str, entries: list[tuple[Ref, Frame]]) -> Frame:
        frames = []
        *starts, records = itertools.accumulate((frame.span for _, frame in entries), initial=0)
        for (ref, frame), before in zip(entries, starts, strict=True):
            if frame.schema.multiplied and not self.key:
                name = f"the rows made from {frame.parts[0].name if frame.parts else 'nothing'}"
                record = F.struct(
                    (F.col(POSITION) + before).alias("at"), F.lit(records).cast("bigint").alias("of")
                )
                frame = frame.with_columns({RECORD: record})
                frame = step.renumber(frame, [F.col(POSITION), F.col(BRANCH)], name)
            frames.append(frame.select(self._renaming(side, ref, frame.schema)))
            if frame.partial:  # in a preview, later rows would be out of place
                break
        return replace(union(frames), schema=stack([frame.schema for frame in frames]))

    def _both(self, number: int, schema: Schema) -> dict[str, str]:
        own = {
            **self._family("encoder", self.encoder[number], schema),
            **self._family("decoder", self.decoder[number], schema),
        }
        return _with_riders(own, schema, self.key)

    def _renaming(self, side: str, ref: Ref, schema: Schema) -> dict[str, str]:
        return _with_riders(self._family(side, ref, schema), schema, self.key)

    def _family(self, side: str, ref: Ref, schema: Schema) -> dict[str, str]:
        """{new name: old name} of the entry's own column, and of those made from it."""
        stems = {stem(name) for name in schema.columns}
        if ref.column is not None:
            name = stem(ref.column) if schema.columns.get(ref.column) is Kind.INTEGERS else ref.column
            if name not in stems:
                schema.require([ref.column])
        else:
            others = [name for name in schema.columns if name not in (*(self.key or ()), SPLIT)]
            name = next(
                (name for name in (side, "text") if name in stems), others[0] if len(others) == 1 else ""
            )
            if not name and not schema.open:
                raise ConfigError(
                    f"which of {', '.join(others)} is the {side}? "
                    'Name it as node.column (in Python, node["column"]).'
                )
        masked = any(column.loss and column.stem == name for column in schema.tokens.values())
        made = ["_loss"] * masked + ["_lang", "_lang_score"] * ("language" in schema.history)
        suffixes = [suffix for suffix in (*_FAMILY, *made) if name + suffix in schema.columns]
        family = {side + suffix: name + suffix for suffix in suffixes if name}
        if schema.columns.get(name) is Kind.OTHER:
            raise ConfigError(
                f"column {name!r} is neither text nor integers. Turn it into text with compute or explode."
            )
        return family or {side: name or side}


def _with_riders(own: dict[str, str], schema: Schema, key: Sequence[str] | None) -> dict[str, str]:
    """An entry's other columns ride along, except those that would pass for a side."""
    reserved = {side + suffix for side in SIDES for suffix in _FAMILY}
    if reserved & set(key or ()):
        raise ConfigError("a key column cannot be called encoder or decoder. Rename it with select.")
    used = set(own.values()) - set(key or ())
    return {**own, **{name: name for name in schema.columns if name not in {*used, *reserved, *own}}}


def _warn_of_lost_labels(step: Step, encoder: Schema, decoder: Schema, key: Sequence[str]) -> None:
    for name, kind in decoder.columns.items():
        if (
            name in encoder.columns
            and name not in key
            and kind is Kind.INTEGERS
            and TEACHING_NAME.search(name)
        ):
            step.warn(
                "loss_mask_lost",
                f"both sides have a column {name!r}, and only the encoder's is kept. To keep the decoder's, "
                "leave the other out with select.",
            )


def _check_pairable(inputs: Sequence[Schema]) -> None:
    for schema in inputs:
        if not schema.ordered:
            raise ConfigError(
                "a side has no order, so row i means nothing. Give merge a 'key', or give the table a "
                "'key' whose values are all different."
            )
        if schema.dropped and schema.multiplied:
            raise ConfigError(
                "a side both drops rows and makes new ones, so its rows may no longer line up with "
                "the other's. "
                "Do those steps after merge, or give merge a 'key'."
            )
