"""Lines of JSON parsed by Arrow, about twice as fast as by Python, where that surely gives the same."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from sparkseq.arrays.ragged import text_buffers
from sparkseq.formats.fields import steps_of
from sparkseq.formats.json.shape import Shape

# Of any other type, Arrow does not keep the spelling.
_EXACT = (pa.string(), pa.int64(), pa.bool_())


class ColumnRun(NamedTuple):
    """Good records, by field. No value is null."""

    lines: Sequence[int]
    values: dict[str, pa.Array]


def parse_in_bulk(
    columns: Sequence[tuple[str, str]] | None,
    required: Sequence[str],
    numbers: Sequence[int],
    lines: pa.Array,
) -> ColumnRun | None:
    """None if a record differs in form from the first: Python must read those lines, and name any fault."""
    if len(lines) < 2 or lines.null_count or not _are_braced(lines):
        return None
    try:
        schema = _schema_of(lines[0].as_py())
        fields = columns or [(name, name) for name in (*schema.names, *required)]
        paths = {name: (path,) if path in schema.names else steps_of(path) for name, path in fields}
        if not paths or any(_type_at(schema, path) not in _EXACT for path in paths.values()):
            return None
        records = _read(lines, schema)
        values = {name: pc.struct_field(records, list(path)) for name, path in paths.items()}
        for column in values.values():
            column.validate(full=True)  # half a surrogate pair makes no UTF-8
    except (ValueError, RecursionError, pa.ArrowException):
        return None
    is_whole = len(records) == len(lines) and not any(column.null_count for column in values.values())
    return ColumnRun(numbers, values) if is_whole and _is_finite(records) else None


def _are_braced(lines: pa.Array) -> bool:
    """Arrow ignores line ends. In valid JSON, `}` and `{` are neighbours only between two records."""
    return bool(pc.all(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).as_py())


def _schema_of(line: str) -> pa.Schema:
    """A shape's type is bounded in width and depth, and so then is every record that fits it."""
    shape = Shape()
    shape.observe(json.loads(line), 0)
    kind = shape.arrow_type()
    return pa.schema(list(kind) if pa.types.is_struct(kind) else [])


def _type_at(schema: pa.Schema, path: Sequence[str | int]) -> pa.DataType | None:
    kind = pa.struct(list(schema))
    for step in path:
        if not pa.types.is_struct(kind) or isinstance(step, int) or kind.get_field_index(step) < 0:
            return None
        kind = kind.field(step).type
    return kind


def _read(lines: pa.Array, schema: pa.Schema) -> pa.StructArray:
    content, _ = text_buffers(pc.binary_join_element_wise(lines, "", "\n").cast(pa.large_string()))
    table = pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(content)),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(content)),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    )
    return pa.StructArray.from_arrays([column.chunk(0) for column in table.columns], table.column_names)


def _is_finite(values: pa.Array) -> bool:
    """Arrow also takes spellings, such as `Inf`, that Python refuses."""
    if pa.types.is_struct(values.type):
        return all(map(_is_finite, values.flatten()))
    if pa.types.is_list(values.type):
        return _is_finite(values.flatten())
    return not pa.types.is_floating(values.type) or pc.all(pc.is_finite(values)).as_py() is not False
