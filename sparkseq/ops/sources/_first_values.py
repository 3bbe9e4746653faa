"""The first values of every field of a source, also of those that it does not read."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import SPLIT_FIELDS
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.spark.sql import DataFrame, column
from sparkseq.formats.base import ALL_FIELDS, Block, Parser, UnreadableError
from sparkseq.formats.csv.dialect import fold
from sparkseq.formats.json.nested import OUTWARD, levels_of
from sparkseq.formats.json.parser import JsonParser
from sparkseq.ops.shared.first_ids import FirstValues
from sparkseq.ops.sources._unread_split import as_object, is_named_as_split, may_hold_split

_ROWS_SEEN = 200
_MOST_BYTES_A_VALUE = 100  # a Parquet column of longer ones holds text, and is not worth reading for this


def first_values_in_table(df: DataFrame, is_wanted: Callable[[str], bool]) -> FirstValues:
    """Only of the wanted columns, and of fields that may hold a split, as it takes a query."""
    inner = _inner_splits(_in_spark_struct(df.schema), _in_spark_struct)
    places: dict[str, tuple[str, ...]] = {name: (name,) for name, kind in df.dtypes if kind == "string"}
    places |= {".".join(steps): steps for steps in inner}
    seen = {name: steps for name, steps in places.items() if is_wanted(name)}
    values = (functools.reduce(operator.getitem, rest, column(top)) for top, *rest in seen.values())
    rows = df.select(*values).limit(_ROWS_SEEN).collect() if seen else []
    found = {name: [row[number] for row in rows] for number, name in enumerate(seen)}
    return {name: found.get(name, []) for name in (*df.columns, *places)}


def first_values_in_file(parser: Parser, file: InputFile) -> FirstValues:
    """As far as the file can be read. What cannot be is reported by the scan."""
    block, records = Block(file.path), []
    with contextlib.suppress(UnreadableError, StopIteration), file.location.open() as stream:
        if stream.peek(4).startswith(b"PAR1"):  # type: ignore[attr-defined]
            return _in_parquet(pq.ParquetFile(stream))
        batch = next(iter(parser.parse(stream, block)))
        records = [dict(fields or ()) for fields in batch[ALL_FIELDS.name][:_ROWS_SEEN].to_pylist()]
    shapes = block.facts if isinstance(block.facts, dict) else {}
    keys = {name: name if shapes else fold(name) for name in block.facts or ()}  # those of CSV are folded
    values = {name: [record.get(key) for record in records] for name, key in keys.items()}
    for top, *rest in _inner_splits(shapes, lambda shape: getattr(shape, "keys", None) or {}):
        values[".".join([top, *rest])] = [_inside(as_object(text), rest) for text in values[top]]
    return values | _in_holders(parser, file)


def _inside(value: Any, steps: Iterable[str]) -> Any:
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _in_holders(parser: Parser, file: InputFile) -> dict[str, list[Any]]:
    """Fields such as `../split`, of the objects that hold the lists of records."""
    if not isinstance(parser, JsonParser) or not parser.records:
        return {}
    depths = range(1, len(levels_of(parser.records)) + 1)
    paths = tuple(OUTWARD * depth + name for depth in depths for name in sorted(SPLIT_FIELDS))
    outer = replace(parser, columns=tuple(zip(paths, paths, strict=True)), optional=paths)
    with contextlib.suppress(UnreadableError, StopIteration), file.location.open() as stream:
        batch = next(iter(outer.parse(stream, Block(file.path))))
        return {path: found for path in paths if (found := batch[path].drop_null().unique().to_pylist())}
    return {}


def _in_parquet(file: pq.ParquetFile) -> FirstValues:
    schema = file.schema_arrow
    found: dict[str, list[Any]] = {}
    plain = {field.name for field in schema if _is_label_or_id(field.type)}
    group = file.metadata.row_group(0) if file.num_row_groups else None
    chunks = [group.column(number) for number in range(group.num_columns)] if group else []
    short = [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.path_in_schema in plain
        and (
            may_hold_split(chunk.path_in_schema)
            or chunk.total_uncompressed_size < _MOST_BYTES_A_VALUE * (chunk.num_values + 10)
        )
    ]
    inner = {
        ".".join(steps): steps
        for steps in _inner_splits(_in_arrow_struct(pa.struct(schema)), _in_arrow_struct)
    }
    with contextlib.suppress(StopIteration, UnicodeDecodeError):
        wanted = [*short, *inner]
        found = next(file.iter_batches(_ROWS_SEEN, columns=wanted)).to_pydict() if wanted else {}
    nested = {
        name: [_inside(each, rest) for each in found.get(top, [])] for name, (top, *rest) in inner.items()
    }
    return {name: found.get(name, []) for name in schema.names} | nested


def _is_label_or_id(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or pa.types.is_boolean(kind) or str(kind).endswith("string")


def _inner_splits(
    fields: Mapping[str, Any], inside: Callable[[Any], Mapping[str, Any]], outer: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """The ways to fields such as `meta.subset`, at any depth. `inside` gives a struct's fields."""
    for name, kind in fields.items():
        if outer and is_named_as_split(name):
            yield (*outer, name)
        yield from _inner_splits(inside(kind), inside, (*outer, name))


def _in_spark_struct(kind: Any) -> dict[str, Any]:
    return {field.name: field.dataType for field in getattr(kind, "fields", ())}


def _in_arrow_struct(kind: pa.DataType) -> dict[str, Any]:
    return {field.name: field.type for field in kind} if pa.types.is_struct(kind) else {}
