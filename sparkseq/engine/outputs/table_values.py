"""Finds values that change when Spark casts them to the types of a table that exists."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from sparkseq.engine.spark.sql import DataFrame, F, quoted
from sparkseq.errors import DataError
from sparkseq.findings import Finding

_WHOLE = ("byte", "short", "integer", "long")
_ROUNDED = ("float", "double")
_NUMBERS = (*_WHOLE, *_ROUNDED, "decimal")


def changed_values(name: str, table: DataFrame, rows: DataFrame) -> Iterator[Finding]:
    """Refuses numbers that a column of integers cannot hold. Other rounding may be meant, and warns."""
    stored = {field.name.lower(): field.dataType for field in table.schema}
    for field in rows.schema:
        if (theirs := stored.get(field.name.lower())) is None:
            continue
        for condition, kind in _changes(quoted(field.name), field.dataType, theirs, 0):
            if rows.where(F.expr(condition)).isEmpty():
                continue
            found = (
                f"column {field.name!r} is {field.dataType.simpleString()}, but {theirs.simpleString()} in "
                f"table {name}, which cannot hold all its values. Cast it with compute, or give the table a "
                "wider type."
            )
            if kind in _WHOLE:
                raise DataError(f"{found} Nothing was written.")
            yield Finding("mixed_types", found)


def _changes(value: str, ours: Any, theirs: Any, depth: int) -> Iterator[tuple[str, str]]:
    """For each part of a value: SQL for whether the cast changes it, and the type that it gets."""
    kinds = ours.typeName(), theirs.typeName()

    def in_items(items: str, part: Callable[[Any], Any]) -> Iterator[tuple[str, str]]:
        for condition, kind in _changes(f"item{depth}", part(ours), part(theirs), depth + 1):
            yield f"exists({items}, item{depth} -> {condition})", kind

    if kinds == ("array", "array"):
        yield from in_items(value, lambda kind: kind.elementType)
    elif kinds == ("map", "map"):
        yield from in_items(f"map_keys({value})", lambda kind: kind.keyType)
        yield from in_items(f"map_values({value})", lambda kind: kind.valueType)
    elif kinds == ("struct", "struct"):
        named = {field.name.lower(): field.dataType for field in theirs}
        for field in (field for field in ours if field.name.lower() in named):
            inner = f"{value}.{quoted(field.name)}"
            yield from _changes(inner, field.dataType, named[field.name.lower()], depth)
    elif ours != theirs and _may_lose(*kinds):
        back = f"try_cast(try_cast({value} AS {theirs.simpleString()}) AS {ours.simpleString()})"
        yield f"NOT ({back} <=> {value})", kinds[1]


def _may_lose(ours: str, theirs: str) -> bool:
    """Spark itself refuses unlike types, and a float is known to be rounded."""
    if ours in _NUMBERS:
        return theirs in _NUMBERS and (ours in _WHOLE or theirs not in _ROUNDED)
    return ours.startswith("timestamp") and theirs == "date"
