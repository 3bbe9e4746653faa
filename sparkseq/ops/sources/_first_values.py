"""The first values of every field of a source, also of those that it does not read."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import SPLIT, SPLIT_FIELDS
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.spark.sql import DataFrame, column
from sparkseq.formats.base import ALL_FIELDS, Block, Parser, UnreadableError
from sparkseq.formats.csv.dialect import fold
from sparkseq.formats.json.nested import OUTWARD, levels_of
from sparkseq.formats.json.parser import JsonParser
from sparkseq.ops.shared.first_ids import FirstValues

_ROWS_SEEN = 200
_MOST_BYTES_A_VALUE = 100  # a Parquet column of longer ones holds text, and is not worth reading for this


def first_values_in_table(df: DataFrame, names: Iterable[str]) -> FirstValues:
    """Only of these columns, as it takes a query."""
    seen = [name for name in names if dict(df.dtypes)[name] == "string"]
    rows = df.select(*map(column, seen)).limit(_ROWS_SEEN).collect() if seen else []
    inner = _inner_splits(_in_spark_struct(df.schema), _in_spark_struct)
    return {name: [row[name] for row in rows if name in seen] for name in df.columns} | inner


def first_values_in_file(parser: Parser, file: InputFile) -> FirstValues:
    """As far as the file can be read. What cannot be is reported by the scan."""
    block, records = Block(file.path), []
    with contextlib.suppress(UnreadableError, StopIteration), file.location.open() as stream:
        if stream.peek(4).startswith(b"PAR1"):  # type: ignore[attr-defined]
            return _in_parquet(pq.ParquetFile(stream))
        batch = next(iter(parser.parse(stream, block)))
        records = [dict(fields or ()) for fields in batch[ALL_FIELDS.name][:_ROWS_SEEN].to_pylist()]
    shapes = block.facts if isinstance(block.facts, dict) else {}
    inner = _inner_splits(shapes, lambda shape: getattr(shape, "keys", None) or {})
    keys = {name: name if shapes else fold(name) for name in block.facts or ()}  # those of CSV are folded
    values = {name: [record.get(key) for record in records] for name, key in keys.items()}
    return values | inner | _in_holders(parser, file)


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
        and chunk.total_uncompressed_size < _MOST_BYTES_A_VALUE * (chunk.num_values + 10)
    ]
    with contextlib.suppress(StopIteration, UnicodeDecodeError):
        found = next(file.iter_batches(_ROWS_SEEN, columns=short)).to_pydict() if short else {}
    inner = _inner_splits(_in_arrow_struct(pa.struct(schema)), _in_arrow_struct)
    return {name: found.get(name, []) for name in schema.names} | inner


def _is_label_or_id(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_dictionary(kind) or str(kind).endswith("string")


def _inner_splits(
    fields: Mapping[str, Any], inside: Callable[[Any], Mapping[str, Any]]
) -> dict[str, list[Any]]:
    """Such as `meta.split`, at any depth. `inside` gives the fields of a struct's type."""
    inner = {f"{outer}.{key}": own for outer, kind in fields.items() for key, own in inside(kind).items()}
    found: dict[str, list[Any]] = {path: [] for path in inner if fold(path.rpartition(".")[2]) == SPLIT}
    return found | (_inner_splits(inner, inside) if inner else {})


def _in_spark_struct(kind: Any) -> dict[str, Any]:
    return {field.name: field.dataType for field in getattr(kind, "fields", ())}


def _in_arrow_struct(kind: pa.DataType) -> dict[str, Any]:
    return {field.name: field.type for field in kind} if pa.types.is_struct(kind) else {}
