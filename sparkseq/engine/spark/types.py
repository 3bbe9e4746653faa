"""Column types as Spark, Arrow and the plan each see them."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sparkseq.columns import is_hidden
from sparkseq.errors import ConfigError
from sparkseq.plan.schema import Kind, Schema

if TYPE_CHECKING:
    from pyspark.sql.types import StructType


def arrow_schema(struct: StructType) -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_type

    # Only newer versions of pyspark ask for the zone; the others use UTC.
    zone: dict[str, Any] = (
        {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_type).parameters else {}
    )
    fields = []
    for field in struct.fields:
        try:
            kind = _nullable(to_arrow_type(field.dataType, **zone))
        except TypeError:
            kind = pa.null()
        if pa.types.is_null(kind):
            raise ConfigError(
                f"column {field.name!r} is of type {field.dataType.simpleString()}, which cannot be stored. "
                "Cast it, or leave it out."
            )
        fields.append(pa.field(field.name, kind))
    return pa.schema(fields)


def spark_schema(schema: pa.Schema) -> StructType:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def with_real_types(schema: Schema, arrow: pa.Schema) -> Schema:
    """What the plan knew, with the columns that the data really has."""
    columns = {field.name: _kind_of(field.type) for field in arrow if not is_hidden(field.name)}
    by_lower: dict[str, str] = {}
    for name in (name for name in arrow.names if not is_hidden(name)):
        if name.lower() in by_lower:
            raise ConfigError(f"Spark cannot tell columns {by_lower[name.lower()]!r} and {name!r} apart")
        by_lower[name.lower()] = name
    return replace(schema, columns=columns, open=schema.blank)


def _kind_of(kind: pa.DataType) -> Kind:
    if pa.types.is_string(kind):
        return Kind.TEXT
    if pa.types.is_list(kind) and pa.types.is_integer(kind.value_type):
        return Kind.INTEGERS
    return Kind.OTHER


def _nullable(kind: pa.DataType) -> pa.DataType:
    """One spelling of each type, whatever Spark has inferred about nulls in it."""
    if pa.types.is_map(kind):
        return pa.map_(_nullable(kind.key_type), _nullable(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_nullable(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _nullable(field.type)) for field in kind])
    return kind
