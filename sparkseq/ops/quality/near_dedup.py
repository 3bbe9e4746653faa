from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import BRANCH, HIDDEN_PREFIX, MATCH, ORIGIN, POSITION, TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.spark.sql import Column, DataFrame, F, arrow_call, column
from sparkseq.engine.spark.texts import conversations_among, whole_conversation
from sparkseq.engine.spark.types import with_real_types
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.text.minhash import BANDS, SAMPLE, WHOLE, SignatureKernel, similarity
from sparkseq.ops.shared.against import decoded, warn_if_changed, warn_if_learned, warn_of_steps_not_shared
from sparkseq.ops.shared.splits import splits_option
from sparkseq.ops.shared.uncompared import warn_of_uncompared
from sparkseq.plan.node import Ref
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema

LOWEST_THRESHOLD = 0.1
# A row meets the first row of each of its buckets and so many before it, so that no bucket costs its square.
_NEIGHBOURS = 3
_RANK, _FOUND = HIDDEN_PREFIX + "rank", HIDDEN_PREFIX + "found"
# A rank is a tier above a position. Of two similar rows, the one of the lower rank stays.
_AGAINST, _PROTECTED, _HELD_OUT, _TRAINING = (tier << 60 for tier in range(4))


@dataclass(frozen=True, kw_only=True)
class NearDedup(BuiltinOp):
    """Drops each row that is nearly a copy of an earlier one, as `near_duplicate`.

    Two rows are compared by the Jaccard similarity of their word n-grams, without case and punctuation.
    A held-out row counts as earlier than any training one. See [Near-duplicates](duplicates.md).
    """

    drops_rows: ClassVar[bool] = True
    advice: ClassVar[dict[str, str]] = {
        "near_duplicate": "Check that no input is listed twice. If the rows only share a long header or "
        "prompt, leave it out of 'columns', or raise 'threshold'. System prompts are never compared."
    }

    threshold: float = option("The lowest similarity at which a row goes, from 0.1 to 1.", 0.8)
    ngram: int = option(
        "The words in an n-gram. In scripts without spaces, each character is a word. A shorter text is "
        "one n-gram.",
        5,
    )
    columns: tuple[str, ...] | None = option(
        "Compared together. Default: the text columns, or a conversation without its system prompt.", None
    )
    against: tuple[Ref, ...] = option("Nodes, or `node.column`, whose near-copies go as well.", ())
    splits: tuple[str, ...] = splits_option()

    def validate(self) -> None:
        at_least(1, ngram=self.ngram)
        if not LOWEST_THRESHOLD <= self.threshold <= 1:
            raise ConfigError(
                f"option 'threshold' must be from {LOWEST_THRESHOLD} to 1, but is {self.threshold}"
            )

    def check(self, schema: Schema, *others: Schema) -> Schema:
        schema.refuse_after(["mix"], "it would undo the up-sampling")
        schema.droppable_splits(self.splits)
        ours = schema.compared_columns(self.columns)
        for ref, other in zip(self.against, others, strict=True):
            theirs = ours if other.open or schema.open else self._columns_of(ref, other, ours)
            if len(ours) != len(theirs):
                raise ConfigError(
                    f"the rows are compared by {', '.join(ours)}, but a node in 'against' by "
                    f"{', '.join(theirs)}. Name as many in 'columns', or one of the node's as node.column "
                    '(in Python, node["column"]).'
                )
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return (
            "stage the rows, and store their MinHash signatures",
            "pair the rows that share a band",
            "check each pair, and mark the later row",
        )

    def compile(self, step: Step, frame: Frame, *others: Frame) -> Frame:
        step.count_inputs([0])
        warn_of_steps_not_shared(step, frame, others)
        frame = step.stage(frame)
        tier = F.when(~frame.split.isin(*self.splits), _PROTECTED).when(frame.split != TRAIN, _HELD_OUT)
        rank = _rank(tier.otherwise(_TRAINING), frame, others)
        ours = frame.schema.compared_columns(self.columns)
        signed, offset = self._signed(step, frame, ours, rank), 0
        for ref, other in zip(self.against, others, strict=True):
            if other.total.rows:
                theirs = self._columns_of(ref, other.schema, ours)
                other_rank = _rank(F.lit(_AGAINST + offset), frame, others)
                signed = signed.union(self._signed_other(step, other, theirs, other_rank))
                offset += other.span

        place = ".place" if _has_branches(frame, others) else ""
        later, earlier = F.col(f"later{place}"), F.col(f"earlier{place}")
        pairs, count = step.save(_candidates(signed).where(later >= _HELD_OUT).distinct(), "similar pairs")
        if count:
            matches, count = step.save(self._checked(step, signed, pairs, count), "the near-duplicates")
        if not count:
            return frame
        if not self.columns:
            warn_of_uncompared(step, frame, ours)
        if frame.schema.has_trained_vocab:
            across = pairs.where((later >= _TRAINING) & (earlier < _TRAINING))
            if not self._checked(step, signed, across, count).isEmpty():
                warn_if_learned(step, frame)
        matches = matches.withColumnRenamed("match", MATCH)
        joined = frame.df.join(step.broadcast_if_small(matches, count), rank == F.col(_FOUND), "left")
        marked = step.drop(frame.with_df(joined), {"near_duplicate": F.col(_FOUND).isNotNull()})
        return marked.with_df(marked.df.drop(_FOUND))

    def _columns_of(self, ref: Ref, schema: Schema, ours: Sequence[str]) -> tuple[str, ...]:
        for name in _only_ids(schema):
            schema = schema.with_column(name, Kind.TEXT)
        has_ours = ours and set(ours) <= schema.columns.keys()
        try:
            return schema.compared_columns([ref.column] if ref.column else ours if has_ours else None)
        except ConfigError as error:
            hint = " Or give it keep_text: true." if schema.tokens and "keep_text" not in str(error) else ""
            raise ConfigError(f"in a node of 'against', {error}{hint}") from None

    def _signed_other(self, step: Step, other: Frame, columns: Sequence[str], rank: Column) -> DataFrame:
        ids = {name: tokens for name, tokens in _only_ids(other.schema).items() if name in columns}
        warn_if_changed(step, other, list(ids.values()))
        texts = other.with_columns({name: decoded(other, tokens) for name, tokens in ids.items()})
        return self._signed(
            step, replace(texts, schema=with_real_types(other.schema, texts.arrow)), columns, rank
        )

    def _signed(self, step: Step, frame: Frame, columns: Sequence[str], rank: Column) -> DataFrame:
        """The rank, origin and signature of each row that has a word."""
        talks = conversations_among(frame.arrow, columns)
        frame.schema.require((name for name in columns if name not in talks), Kind.TEXT)
        texts = {
            f"text_{number}": whole_conversation(frame.arrow, name) if name in talks else column(name)
            for number, name in enumerate(columns)
        }
        df = frame.df.select(rank.alias(_RANK), ORIGIN, *(text.alias(name) for name, text in texts.items()))
        kernel = SignatureKernel(tuple(texts), self.ngram, self.threshold)
        return step.stage(step.kernel(frame.with_df(df), kernel)).df

    def _checked(self, step: Step, signed: DataFrame, pairs: DataFrame, count: int) -> DataFrame:
        """Each row that is similar to an earlier candidate, with the origin of the earliest."""
        later = signed.select(F.col(_RANK).alias("later"), F.col(SAMPLE).alias("own"))
        earlier = signed.select(F.col(_RANK).alias("earlier"), SAMPLE, ORIGIN)
        # While the pairs are few, the samples of all other rows stay where they are.
        earlier = earlier.join(
            step.broadcast_if_small(pairs.select("earlier"), count), "earlier", "left_semi"
        )
        both = later.join(step.broadcast_if_small(pairs, count), "later").join(earlier, "earlier")
        similar = both.where(arrow_call("similarity", "double", similarity, "own", SAMPLE) >= self.threshold)
        return similar.groupBy(F.col("later").alias(_FOUND)).agg(F.min_by(ORIGIN, "earlier").alias("match"))


def _only_ids(schema: Schema) -> dict[str, SequenceColumn]:
    """The ids from which a text that was not kept can be decoded, by that text's name."""
    plain = (each for each in schema.tokens.values() if each.vocab and not each.role and not each.packed)
    return {each.stem: each for each in plain if each.stem not in schema.columns}


def _has_branches(frame: Frame, others: Sequence[Frame]) -> bool:
    return any(each.schema.multiplied for each in (frame, *others))


def _rank(tier: Column, frame: Frame, others: Sequence[Frame]) -> Column:
    place = tier.cast("bigint") + F.col(POSITION)
    return F.struct(place.alias("place"), F.col(BRANCH)) if _has_branches(frame, others) else place


def _candidates(signed: DataFrame) -> DataFrame:
    """Pairs of ranks. Exact copies meet only their first, so they crowd no bucket."""
    from pyspark.sql import Window

    rank = F.col(_RANK)
    rows = signed.select(
        _RANK, BANDS, F.first(rank).over(Window.partitionBy(WHOLE).orderBy(rank)).alias("first")
    )
    copies = rows.select(rank.alias("later"), F.col("first").alias("earlier"))
    buckets = rows.where(rank == F.col("first")).select(_RANK, F.explode(BANDS).alias("bucket"))
    bucket = Window.partitionBy("bucket").orderBy(rank)
    first = F.first(rank).over(bucket.rowsBetween(Window.unboundedPreceding, Window.currentRow))
    met = F.array(first, *(F.lag(rank, back).over(bucket) for back in range(1, _NEIGHBOURS + 1)))
    banded = buckets.select(_RANK, met.alias("met")).where(F.col("met")[0] != rank)
    return copies.union(banded.select(_RANK, F.explode("met"))).where(F.col("earlier") < F.col("later"))
