"""Batches of rows: changing their columns, and naming the row that is at fault."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from sparkseq.columns import BRANCH, MATCH, ORIGINS, POSITION, is_hidden
from sparkseq.errors import DataError

EXAMPLE_CHARS = 300
EXAMPLE_ITEMS = 40


class RowError(DataError):
    """Bad data in one row. The engine puts the row's file and line before the message."""

    def __init__(self, message: str, batch: pa.RecordBatch | None = None, row: int = 0) -> None:
        super().__init__(message)
        self.example = describe_row(batch, row) if batch and POSITION in batch.schema.names else None


def describe_row(batch: pa.RecordBatch, row: int) -> dict[str, Any]:
    """A row cut down to a small JSON-ready example."""
    names = batch.schema.names
    return {
        "order": [batch[POSITION][row].as_py(), batch[BRANCH][row].as_py()],
        "origins": {name: _shorten(batch[name][row].as_py()) for name in ORIGINS if name in names},
        "match": batch[MATCH][row].as_py() if MATCH in names else None,
        "values": {name: _shorten(batch[name][row].as_py()) for name in names if not is_hidden(name)},
    }


def _shorten(value: Any) -> Any:
    if isinstance(value, list):
        return [_shorten(item) for item in value[:EXAMPLE_ITEMS]]
    if value is None or isinstance(value, int):
        return value
    text = str(value)
    return text if len(text) <= EXAMPLE_CHARS else text[:EXAMPLE_CHARS] + "…"


def with_field(schema: pa.Schema, name: str, kind: pa.DataType) -> pa.Schema:
    """The schema with this column replaced in place, or added at the end."""
    index = schema.get_field_index(name)
    return schema.append(pa.field(name, kind)) if index < 0 else schema.set(index, pa.field(name, kind))


def with_columns(batch: pa.RecordBatch, schema: pa.Schema, changed: dict[str, pa.Array]) -> pa.RecordBatch:
    """A batch of `schema`, whose columns come from `changed` or else from `batch`."""
    arrays = [changed[name] if name in changed else batch[name] for name in schema.names]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def python_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    try:
        return batch.to_pylist()
    except OverflowError:
        times = [repr(field.name) for field in batch.schema if re.search("timestamp|date", str(field.type))]
        raise DataError(
            f"{' or '.join(times)} holds a time outside the years 1 to 9999, which Python cannot hold. Its "
            "file may state the wrong unit. Mend it with compute, or leave the column out."
        ) from None


def nested_fields(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    """Those inside structs, at any depth, with names such as `meta.split`."""
    for outer in (field for field in fields if pa.types.is_struct(field.type)):
        inner = [field.with_name(f"{outer.name}.{field.name}") for field in outer.type]
        yield from inner
        yield from nested_fields(inner)
