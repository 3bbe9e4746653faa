from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.conversations import MESSAGES
from sparkseq.columns import HIDDEN_PREFIX, SPLIT, TRAIN, is_request
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import Column, DataFrame, F, column
from sparkseq.engine.spark.texts import comparable, conversations_among, opening, turns
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.ops.shared.against import (
    decoded,
    encoded,
    ids_of,
    warn_if_changed,
    warn_if_learned,
    warn_of_added_text,
    warn_of_steps_not_shared,
)
from sparkseq.ops.shared.places import PLACE, drop_places
from sparkseq.ops.shared.splits import splits_option
from sparkseq.plan.node import Ref
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import SIDES, Kind, Schema

_FLAG = "flag"

_CHINESE_AND_JAPANESE = r"\x{3041}-\x{30fa}\x{3400}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{3ffff}"
# A number keeps its sign, and what joins it to the number before it.
_SIGN = r"(?:(?<![a-z])|(?<=\p{Nd}e))(?:-?\.(?=\p{Nd})|-(?=\p{Sc}?\p{Nd}|\p{No}))"
_MARK = rf"(?:(?<=\p{{Nd}})\p{{P}}+(?=\p{{Nd}})|{_SIGN})?"
_WORD = rf"[{_CHINESE_AND_JAPANESE}]|{_MARK}[^{_CHINESE_AND_JAPANESE}\p{{P}}\p{{Z}}\p{{Cc}}\p{{Cf}}]+"


@dataclass(frozen=True, kw_only=True)
class Decontaminate(BuiltinOp):
    """Drops training rows that overlap the held-out splits, or the nodes in `against`, as `overlap`.

    A row overlaps if any of its texts equals any held-out text, on either side, but for case, punctuation
    and spacing. So a held-out pair's mirror goes too. Text that is blank or all punctuation matches nothing.
    Punctuation that is part of a number or formula counts: `1.5` is not `15`, and `x-y=2` is not `x/y=2`.

    A held-out conversation is known by its first user turn, which no turn of a training one may equal.
    `ngram` looks at all turns of both. System prompts are never compared.

    Texts are compared whole. To find a question that stands after an instruction, set `ngram`.

    A node in `against` may have kept only the ids of its text.
    """

    drops_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "overlap": "Check that the held-out text is no copy of the training text, raise 'ngram', or leave "
        "labels and other shared columns out of 'columns'."
    }

    against: tuple[Ref, ...] = option(
        "Nodes, or `node.column`, to compare with in place of the rows' own held-out splits.", ()
    )
    ngram: int | None = option(
        "Any shared run of this many words is an overlap too; 8 to 13 is usual. Spaces and punctuation "
        "end a word, and each Chinese or Japanese character is one. In Thai, only whole phrases are seen.",
        None,
    )
    columns: tuple[str, ...] | None = option(
        "Default: the text columns. Leave out one of labels or short answers, which many rows share.", None
    )
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        at_least(1, ngram=self.ngram)

    def check(self, schema: Schema, *others: Schema) -> Schema:
        schema.compared_columns(self.columns)
        schema.droppable_splits(self.splits)
        for ref, other in zip(self.against, others, strict=True):
            if not other.open:
                self._columns_of(ref, other)
        if not self.against and not schema.open and SPLIT not in schema.columns:
            raise ConfigError("no rows are held out yet. Move this after split, or name nodes in 'against'.")
        is_thorough = not self.against and not self.columns and TRAIN in self.splits
        return replace(schema, separated=True, may_part_mirrors=False) if is_thorough else schema

    def physical_steps(self) -> tuple[str, ...]:
        return (
            "stage the rows",
            "store the distinct hashes of the held-out text",
            "join hashes to find the rows that overlap, and mark them",
        )

    def compile(self, step: Step, frame: Frame, *others: Frame) -> Frame:
        step.count_inputs([0])
        if others and all(other.schema.blank for other in others):  # as on the first of many days
            return frame
        warn_of_steps_not_shared(step, frame, others)
        frame = step.stage(frame)
        columns = frame.schema.compared_columns(self.columns)
        if not self.ngram:
            warn_of_added_text(step, frame, others, columns)
        if self.against and not self.columns:
            _warn_of_uncompared_requests(step, frame, columns)
        droppable = frame.split.isin(*self.splits)
        references, copies = self._against(step, frame, others)
        if not references:  # the rows' own held-out splits, or nothing if the other nodes are empty
            own = F.lit(not self.against) & (~droppable | (frame.split != TRAIN))
            references = [self._hashes(frame, frame.df.where(own), columns, ~droppable)]
        held = functools.reduce(lambda a, b: a.union(b), references).where(F.col("hash") != _hash(F.lit("")))
        # A held-out split that may lose rows gives way to those that may not, and still beats train.
        held, hashes = step.save(held.groupBy("hash").agg(F.max(_FLAG).alias("stays")), "held-out hashes")
        if not hashes:
            if not step.previewing:
                step.warn(
                    "nothing_to_compare", "there is no held-out text to compare with, so no row was dropped."
                )
            return frame

        # Only hashes and row numbers are joined, and the held-out side is distinct: a sentence that
        # occurs a billion times on both sides multiplies nothing.
        ours = _with_texts(frame.with_df(frame.df.where(droppable)), copies)
        candidates = self._hashes(ours, ours.df, (*columns, *copies), frame.split == TRAIN, every_turn=True)
        found = candidates.join(step.broadcast_if_small(held, hashes), "hash", "inner").where(
            F.col(_FLAG) | F.col("stays")
        )
        places, overlapping = step.save(found.select(*PLACE).distinct(), "overlapping rows")
        if overlapping:
            warn_if_learned(step, frame)
        return drop_places(step, frame, places, overlapping, "overlap")

    def _columns_of(self, ref: Ref, schema: Schema) -> tuple[str, ...]:
        """Text and conversations or, where the node has kept no text, the ids."""
        given = [ref.column] if ref.column else self.columns or ()
        if not ref.column and not all(name in schema.columns or ids_of(schema, name) for name in given):
            given = ()
        usual = [] if MESSAGES in schema.columns else ["text", *SIDES, MESSAGES, "prompt"]
        ids = {name: tokens for name in given or usual if (tokens := ids_of(schema, name))}
        if any(tokens.role for tokens in ids.values()):
            raise ConfigError(
                "a node in 'against' kept only the ids of its conversations, in which their turns cannot be "
                "told apart. Write that dataset with keep_text: true."
            )
        names = tuple(tokens.name for tokens in ids.values())
        if given:
            texts = [name for name in given if name not in ids]
            return (*(schema.compared_columns(texts) if texts else ()), *names)
        try:
            return (*schema.compared_columns(), *names)
        except ConfigError:
            if names:
                return names
            raise ConfigError(
                f"a node in 'against' has no text column, only {', '.join(schema.columns)}. "
                'Name the one to compare with: node.column, or node["column"] in Python.'
            ) from None

    def _against(
        self, step: Step, frame: Frame, others: Sequence[Frame]
    ) -> tuple[list[DataFrame], dict[str, Column]]:
        """The other nodes' hashes, and our texts as they come back from the ids of those without text."""
        references, copies = [], {}
        ours = [
            name
            for name in frame.schema.compared_columns(self.columns)
            if frame.schema.columns[name] is Kind.TEXT
        ]
        for ref, other in zip(self.against, others, strict=True):
            if not other.total.rows:
                continue
            columns = self._columns_of(ref, other.schema)
            ids = [other.schema.tokens[name] for name in columns if name in other.schema.tokens]
            warn_if_changed(step, other, ids)
            for tokens, name in itertools.product(ids, ours):
                key = (
                    other.vocabs[tokens.vocab or ""].sha256,
                    other.schema.vocabs[tokens.vocab or ""].special,
                    name,
                )
                copies[key] = decoded(other, tokens, encoded(other, tokens, [name]))
            other = _with_texts(other, {tokens.name: decoded(other, tokens) for tokens in ids})
            references.append(self._hashes(other, other.df, columns, F.lit(True)))
        return references, {f"{HIDDEN_PREFIX}copy_{n}": text for n, text in enumerate(copies.values())}

    def _hashes(
        self, frame: Frame, df: DataFrame, columns: Sequence[str], flag: Column, *, every_turn: bool = False
    ) -> DataFrame:
        """A row for each whole text and each run of words, with its own row's `flag`."""
        talks = conversations_among(frame.arrow, columns)
        plain = frame.schema.require((name for name in columns if name not in talks), Kind.TEXT)
        known_by = [*map(column, plain), *map(opening, talks[:1])]
        # Any conversation may say "Thanks", so a held-out one's later turns count only for their runs.
        later = map(turns, talks if every_turn or self.ngram else [])
        texts = F.concat(F.array(*(F.coalesce(text, F.lit("")) for text in known_by)), *later)
        df = df.select(*PLACE, flag.alias(_FLAG), F.posexplode(texts).alias("number", "text"))
        counts_whole = F.lit(every_turn) | (F.col("number") < len(known_by))
        whole = _hash(comparable(F.when(counts_whole, F.col("text")).otherwise("")))
        if not (size := self.ngram):
            return df.select(*PLACE, _FLAG, whole.alias("hash"))
        # The optimizer cannot see through an explode, so the words are found once, not once a run.
        words = F.transform(F.regexp_extract_all(F.lower("text"), F.lit(_WORD), 0), _hash)
        df = df.select(*PLACE, _FLAG, "number", "text", F.explode(F.array(words)).alias("words"))
        starts = F.sequence(F.lit(1), F.size("words") - (size - 1))
        runs = F.transform(starts, lambda start: _hash(F.slice("words", start, size)))
        hashes = F.when(F.size("words") >= size, runs).otherwise(F.array().cast("array<bigint>"))
        return df.select(*PLACE, _FLAG, F.explode(F.concat(F.array(whole), hashes)).alias("hash"))


def _warn_of_uncompared_requests(step: Step, frame: Frame, compared: Sequence[str]) -> None:
    for name in frame.schema.columns:
        if name not in compared and is_request(name) and step.later.use(name):
            step.warn(
                "column_not_compared",
                f"{name!r} is not compared with 'against', but a later step uses it. List it in 'columns'.",
            )


def _with_texts(frame: Frame, texts: Mapping[str, Column]) -> Frame:
    schema = replace(frame.schema, columns={**frame.schema.columns, **dict.fromkeys(texts, Kind.TEXT)})
    return replace(frame.with_columns(texts), schema=schema)


def _hash(value: Column) -> Column:
    # 64 bits will do: a collision costs one training row and leaks nothing.
    return F.xxhash64(value)
