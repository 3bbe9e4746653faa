"""The rows at one point of a run: a DataFrame, and what the engine knows about it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkseq.columns import HIDDEN_PREFIX, POSITION, SPLIT, TRAIN, is_hidden
from sparkseq.engine.execute.feed import Chained, Columns, Feed
from sparkseq.engine.spark.sql import F, column
from sparkseq.engine.spark.types import arrow_schema
from sparkseq.errors import ConfigError
from sparkseq.kernels.base import Kernel
from sparkseq.plan.schema import Schema

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

    from sparkseq.vocab.tokenizer import Tokenizer

# Counts travel with the data, in mark columns, until the next stage tallies and removes them.
# So a dropped row stays in the DataFrame for a while, and a retried task counts nothing twice.
MARK_PREFIX = HIDDEN_PREFIX + "mark_"
DROPPED_BY = MARK_PREFIX + "dropped"  # null, or the ledger's code for a step and a reason
ADDED_BY = MARK_PREFIX + "added"  # null, or the step that made the row
VALUES_AT = MARK_PREFIX + "values_"  # and a step's number: null, or the row as it was when that dropped it

# Set by an op whose output rows belong in one split; `split` then groups by it.
GROUP = HIDDEN_PREFIX + "group"


@dataclass(frozen=True)
class Extent:
    """The size of one split, and the range of its positions."""

    rows: int = 0
    bytes: int = 0
    first: int = 0
    last: int = 0

    def __add__(self, other: Extent) -> Extent:
        if not self.rows or not other.rows:
            return self if self.rows else other
        first, last = min(self.first, other.first), max(self.last, other.last)
        return Extent(self.rows + other.rows, self.bytes + other.bytes, first, last)

    def moved(self, offset: int) -> Extent:
        return replace(self, first=self.first + offset, last=self.last + offset)

    def scaled(self, factor: float) -> Extent:
        rows = max(round(self.rows * factor), 1) if self.rows and factor else 0
        return replace(self, rows=rows, bytes=round(self.bytes * factor))


@dataclass(frozen=True)
class Part:
    """A file or table, which takes up `rows` positions."""

    name: str
    rows: int
    unit: str = "line"
    gaps: int = 0  # the sum, over its rows, of the skipped records before each


@dataclass(frozen=True)
class Frame:
    df: DataFrame  # with hidden columns, and rows that are marked as dropped
    schema: Schema = field(default_factory=Schema)
    # By split. Exact when `staged`; otherwise estimates that depend on the data alone, since they
    # choose the shards.
    extents: Mapping[str, Extent] = field(default_factory=dict)
    parts: tuple[Part, ...] = ()
    vocabs: Mapping[str, Tokenizer] = field(default_factory=dict)
    kernels: tuple[tuple[int, Kernel], ...] = ()  # with their steps; still to run on `df`
    staged: bool = False  # `df` is a plain read of stored rows, all of them live
    gapless: bool = False  # every position in `parts` has a row
    partial: bool = False  # a preview has read only the start of the source
    fed: tuple[DataFrame, Feed] | None = None  # a feed, and the `df` that has the same rows

    @property
    def feed(self) -> Feed | None:
        """The rows of `df`, for as long as no step has changed that in SQL."""
        return self.fed[1] if self.fed and self.fed[0] is self.df else None

    def with_feed(self, feed: Feed | None) -> Frame:
        return replace(self, fed=(self.df, feed) if feed else None)

    def fed_from(self, earlier: Frame, compute: Columns) -> Frame:
        """Keeps the feed of `earlier`, if any. `compute` gives the same columns as SQL has given since."""
        return self.with_feed(earlier.feed and earlier.feed.with_columns(compute))

    def without(self, *hidden: str) -> Frame:
        """The same rows, staged or not, less these columns."""
        rest = replace(self, df=self.df.drop(*hidden))
        return rest.with_feed(self.feed and self.feed.select({name: name for name in rest.df.columns}))

    def with_df(self, df: DataFrame, **changes: Any) -> Frame:
        return replace(self, df=df, staged=False, **changes)

    def with_columns(self, columns: Mapping[str, Column]) -> Frame:
        """Adds or replaces columns. The expressions also run on dropped rows, unless under `if_live`."""
        kept = [columns[name].alias(name) if name in columns else column(name) for name in self.df.columns]
        added = [value.alias(name) for name, value in columns.items() if name not in self.df.columns]
        return self.with_df(self.df.select(*kept, *added))

    def select(self, sources: Mapping[str, str]) -> Frame:
        """Keeps the hidden columns and these, as {new name: old name}."""
        kept = {**sources, **{name: name for name in self.df.columns if is_hidden(name)}}
        df = self.df.select(*(column(old).alias(new) for new, old in kept.items()))
        selected = self.with_df(df, schema=self.schema.select(sources))
        return selected.with_feed(self.feed and self.feed.select(kept))

    def if_live(self, value: Column, otherwise: Column | None = None) -> Column:
        """Null or `otherwise` on dropped rows: a filter must shield the expressions after it."""
        if DROPPED_BY not in self.df.columns:
            return value
        return F.when(F.col(DROPPED_BY).isNull(), value).otherwise(otherwise)

    @property
    def split(self) -> Column:
        return F.col(SPLIT) if SPLIT in self.df.columns else F.lit(TRAIN)

    @property
    def marked(self) -> bool:
        return any(name.startswith(MARK_PREFIX) for name in self.df.columns)

    @property
    def total(self) -> Extent:
        return sum(self.extents.values(), Extent())

    @property
    def span(self) -> int:
        """All positions are below this."""
        return sum(part.rows for part in self.parts)

    @property
    def kernel_input(self) -> pa.Schema:
        schema = arrow_schema(self.df.schema)
        return pa.schema([field for field in schema if not field.name.startswith(MARK_PREFIX)])

    @functools.cached_property
    def arrow(self) -> pa.Schema:
        """The columns once the kernels have run."""
        return functools.reduce(lambda schema, k: k[1].schema(schema), self.kernels, self.kernel_input)


def add_extents(extents: Iterable[Mapping[str, Extent]]) -> dict[str, Extent]:
    total: dict[str, Extent] = {}
    for by_split in extents:
        for name, extent in by_split.items():
            total[name] = total.get(name, Extent()) + extent
    return total


def union(frames: Sequence[Frame]) -> Frame:
    """The rows of each frame after those of the one before, by column name. Takes no kernels."""
    if len(frames) == 1:
        return frames[0]
    _check_same_types(frames)
    any_split = any(SPLIT in frame.df.columns for frame in frames)
    offset, dfs, extents = 0, [], []
    for frame in frames:
        moved = {POSITION: F.col(POSITION) + offset, **({SPLIT: frame.split} if any_split else {})}
        dfs.append(frame.with_columns(moved).df)
        extents.append({name: extent.moved(offset) for name, extent in frame.extents.items()})
        offset += frame.span
    fields = set(frames[0].feed.schema) if frames[0].feed else None
    feeds = [frame.feed for frame in frames if frame.feed and set(frame.feed.schema) == fields]
    return Frame(
        df=functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), dfs),
        extents=add_extents(extents),
        parts=tuple(part for frame in frames for part in frame.parts),
        vocabs={name: vocab for frame in frames for name, vocab in frame.vocabs.items()},
        gapless=all(frame.gapless for frame in frames),
        partial=any(frame.partial for frame in frames),
    ).with_feed(Chained(feeds, [frame.span for frame in frames]) if len(feeds) == len(frames) else None)


def _check_same_types(frames: Sequence[Frame]) -> None:
    """Spark would quietly turn numbers into text, or text into numbers."""
    seen: dict[str, str] = {}
    for frame in frames:
        for name, kind in frame.df.dtypes:
            first = seen.setdefault(name, kind)
            if not is_hidden(name) and widened(first) != widened(kind):
                raise ConfigError(
                    f"column {name!r} is {first} in one input and {kind} in another. "
                    "Cast one with compute, or leave it out with select."
                )


def widened(kind: str) -> str:
    """A Spark type's name, with all integer widths as one."""
    for narrow in ("tinyint", "smallint", "bigint"):
        kind = kind.replace(narrow, "int")
    return kind
