"""Spark expressions for comparing text and conversations."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import pyarrow as pa

from sparkseq.arrays.conversations import EXTRA, REASONING_KEYS, is_conversation
from sparkseq.engine.spark.sql import Column, F, arrow_call, as_json, column
from sparkseq.kernels.text.loose import loosen

_CALLS = ("tool_calls[*].function", "tool_calls[*]", "function_call")


def comparable(text: Column) -> Column:
    """Text without case, spacing, invisible characters and such punctuation as changes no number."""
    # Even with the trip to Python, this takes under half the time of Spark's `regexp_replace`.
    return arrow_call("comparable", "binary", loosen, text.cast("binary")).cast("string")


def split_text(text: Column) -> Column:
    """Like `comparable`, but without any punctuation. The rows that `split` chooses depend on it."""
    kernel = functools.partial(loosen, keep_numbers=False)
    return arrow_call("split_text", "binary", kernel, text.cast("binary")).cast("string")


def conversations_among(schema: pa.Schema, names: Iterable[str]) -> list[str]:
    return [name for name in names if is_conversation(schema.field(name).type)]


def turns(name: str, role: str | None = None) -> Column:
    """A conversation's contents, as an array: of one role, or else of all but the system prompt."""

    def is_wanted(message: Column) -> Column:
        speaks = message["role"] == role if role else ~message["role"].isin("system", "developer")
        return speaks & message["content"].isNotNull()

    contents = F.transform(F.filter(column(name), is_wanted), lambda message: message["content"])
    return F.coalesce(contents, F.array().cast("array<string>"))


def whole_conversation(schema: pa.Schema, name: str) -> Column:
    """The turns, their reasoning and their tool calls, as one text. Call ids differ even in copies."""
    if schema.field(name).type.value_type.get_field_index(EXTRA) < 0:
        return F.array_join(turns(name), "\n")

    def first_of(paths: Sequence[str]) -> Column:
        return F.transform(
            column(name), lambda each: F.coalesce(*(F.get_json_object(each[EXTRA], f"$.{p}") for p in paths))
        )

    calls = (first_of([f"{call}.{key}" for call in _CALLS]) for key in ("name", "arguments"))
    return F.concat_ws("\n", turns(name), first_of(REASONING_KEYS), *calls)


def opening(name: str) -> Column:
    """A conversation's first user turn or, without one, its first turn."""
    return F.try_element_at(F.concat(turns(name, "user"), turns(name)), F.lit(1))


def exact_value(schema: pa.Schema, name: str) -> Column:
    """What to hash, so that only equal values get equal hashes."""
    kind, value = schema.field(name).type, column(name)
    if pa.types.is_map(kind):  # the order of its entries means nothing
        value = F.array_sort(F.transform(F.map_entries(value), lambda entry: as_json(entry.alias("entry"))))
    return as_json(value.alias("value")) if pa.types.is_nested(kind) else value
