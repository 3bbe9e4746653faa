"""Drops rows by their places, without moving any row."""

from __future__ import annotations

import functools

import numpy as np
import pyarrow as pa

from sparkseq.columns import BRANCH, HIDDEN_PREFIX, POSITION
from sparkseq.engine.execute.frame import DROPPED_BY, Frame
from sparkseq.engine.spark.sql import Column, DataFrame, F
from sparkseq.engine.step import Step

PLACE = [POSITION, BRANCH]
_FOUND, _NUMBER, _PAGE, _WORDS = (HIDDEN_PREFIX + name for name in ("found", "number", "page", "words"))
_WORDS_IN_A_PAGE = 64
_MOST_BITS = 1 << 27  # one for each row goes to every task


def drop_staged_places(step: Step, frame: Frame, places: Frame, reason: str) -> Frame:
    """As `drop_places`. If Python can read both frames itself, it can still read the result."""
    marked = drop_places(step, frame, places.df, places.total.rows, reason)
    is_simple = not frame.schema.multiplied and DROPPED_BY not in frame.df.columns
    if not (frame.feed and places.feed and is_simple and frame.span <= _MOST_BITS):
        return marked
    bits = np.zeros(frame.span // 8 + 1, np.uint8)
    for batch in places.feed.read(0, places.total.rows):
        positions = batch[POSITION].to_numpy()
        np.bitwise_or.at(bits, positions >> 3, (1 << (positions & 7)).astype(np.uint8))
    return marked.fed_from(frame, step.drop_from_feed(frame, reason, functools.partial(_is_set, bits)))


def _is_set(bits: np.ndarray, batch: pa.RecordBatch) -> np.ndarray:
    positions = batch[POSITION].to_numpy()
    return (bits[positions >> 3] >> (positions & 7)) & 1 == 1


def drop_places(step: Step, frame: Frame, places: DataFrame, rows: int, reason: str) -> Frame:
    """`places` has the PLACE of each row to drop, once. `rows` is their number, or as much as is known."""
    if not rows:
        return frame
    if step.is_small(rows):
        joined = frame.df.join(
            places.select(*PLACE, F.lit(True).alias(_FOUND)).hint("broadcast"), PLACE, "left"
        )
        marked = step.drop(frame.with_df(joined), {reason: F.col(_FOUND)})
        return marked.with_df(marked.df.drop(_FOUND))
    # Too many to send to every executor as they are, they go as one bit for each row.
    number = F.col(POSITION)
    if frame.schema.multiplied:  # several rows have one position
        frame, number = (
            step.stage(frame.with_columns({_NUMBER: F.monotonically_increasing_id()})),
            F.col(_NUMBER),
        )
        places = frame.df.select(*PLACE, _NUMBER).join(places.select(*PLACE), PLACE, "left_semi")
    pages, count = step.save(_pages(places, number), "a bit for each row to drop")
    page, word, bit = _address(number)
    joined = frame.df.join(step.broadcast_if_small(pages, count), page == F.col(_PAGE), "left")
    marked = step.drop(frame.with_df(joined), {reason: F.getbit(F.col(_WORDS)[word], bit) == 1})
    return marked.with_df(marked.df.drop(_NUMBER, _PAGE, _WORDS))


def _address(number: Column) -> tuple[Column, Column, Column]:
    word = F.shiftright(number, 6)
    return F.shiftright(word, 6), (word % _WORDS_IN_A_PAGE).cast("int"), (number % 64).cast("int")


def _pages(places: DataFrame, number: Column) -> DataFrame:
    page, word, bit = _address(number)
    bits = places.select(page.alias(_PAGE), word.alias("word"), bit.alias("bit"))
    words = bits.groupBy(_PAGE, "word").agg(F.expr("bit_or(shiftleft(1L, bit))").alias("bits"))
    pages = words.groupBy(_PAGE).agg(
        F.map_from_entries(F.collect_list(F.struct("word", "bits"))).alias("set")
    )
    every = F.sequence(F.lit(0), F.lit(_WORDS_IN_A_PAGE - 1))
    filled = F.transform(every, lambda each: F.coalesce(F.try_element_at("set", each), F.lit(0)))
    return pages.select(_PAGE, filled.alias(_WORDS))
