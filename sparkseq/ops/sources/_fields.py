"""What the sources of records with named fields share."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.columns import HIDDEN_PREFIX, is_hidden
from sparkseq.engine.execute.feed import Mapped
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.spark.sql import Column, F, column
from sparkseq.errors import ConfigError, DataError
from sparkseq.formats.base import ALL_FIELDS
from sparkseq.formats.json.nested import levels_of, split_outward
from sparkseq.ops.sources._json_types import parsed
from sparkseq.plan.schema import Kind, Schema

_F = TypeVar("_F")


def named_fields(columns: Mapping[str, _F] | Sequence[_F] | None) -> tuple[tuple[str, _F], ...] | None:
    """A `columns` option as pairs of a column's name and its field."""
    if columns is None:
        return None
    pairs = columns.items() if isinstance(columns, Mapping) else [(str(field), field) for field in columns]
    return tuple(pairs)


def declared_schema(columns: Sequence[tuple[str, object]] | None, kind: Kind) -> Schema:
    if columns is None:
        return Schema(open=True)
    if not columns:
        raise ConfigError(
            "option 'columns' is empty. Name a field, or leave the option out to read them all."
        )
    schema = Schema()
    for name, _ in columns:
        if name.lower() in map(str.lower, schema.columns):
            raise ConfigError(f"column {name!r} is named twice (Spark ignores case)")
        schema = schema.with_column(name, kind)
    return schema


def check_records(records: str | None, columns: Sequence[tuple[str, str]] | None) -> None:
    if records == "":
        raise ConfigError("option 'records' is empty. Name a list, or leave the option out.")
    for _, path in columns or ():
        if records and split_outward(path)[0] > len(levels_of(records)):
            raise ConfigError(
                f"option 'columns' holds {path!r}, which goes out of more lists than `records` goes into"
            )


def check_found_names(found: Iterable[tuple[str, InputFile]]) -> None:
    """Refuses fields from the data that cannot be columns under their own names."""
    taken: dict[str, str] = {}
    for name, file in found:
        captures = {capture.lower(): f"{{{capture}}} in the path" for capture in file.captures}
        if not name or is_hidden(name.lower()):
            fault = f"is empty or starts with {HIDDEN_PREFIX!r}"
        elif other := taken.get(name.lower()) or captures.get(name.lower()):
            fault = f"is to Spark the same as {other}"
        else:
            taken[name.lower()] = repr(name)
            continue
        raise DataError(
            f"{file.name}: the field name {name!r} {fault}. Choose and rename fields in `columns`."
        )


class StagedField(NamedTuple):
    """A parser's column, or a key in its map of all fields. Either holds text, or JSON for `kind`."""

    name: str
    kind: pa.DataType = pa.string()
    is_in_map: bool = True


def with_fields(frame: Frame, fields: Mapping[str, StagedField]) -> Frame:
    """Puts the final columns in the place of the parser's. The rows are still those that were staged."""
    others = [name for name in frame.df.columns if name not in fields and name != ALL_FIELDS.name]
    values = [parsed(_staged(field), field.kind).alias(name) for name, field in fields.items()]
    typed = replace(frame, df=frame.df.select(*values, *map(column, others)))
    if frame.feed and all(field.kind == pa.string() for field in fields.values()):
        return typed.with_feed(Mapped(frame.feed, functools.partial(_with_texts, fields, others)))
    return typed


def _staged(field: StagedField) -> Column:
    return (
        F.try_element_at(F.col(ALL_FIELDS.name), F.lit(field.name)) if field.is_in_map else column(field.name)
    )


def _with_texts(
    fields: Mapping[str, StagedField], others: list[str], batch: pa.RecordBatch
) -> pa.RecordBatch:
    texts = [
        pc.map_lookup(batch[ALL_FIELDS.name], field.name, "first") if field.is_in_map else batch[field.name]
        for field in fields.values()
    ]
    return pa.RecordBatch.from_arrays([*texts, *(batch[name] for name in others)], [*fields, *others])
