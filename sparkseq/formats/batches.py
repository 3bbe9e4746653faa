"""Records, good and bad, to the batches that a parser yields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sparkseq.formats.base import BOOKKEEPING

BATCH_BYTES = 4 << 20
BATCH_ROWS = 20_000


class Fault(NamedTuple):
    """A bad record's PROBLEM, DETAIL and RAW."""

    problem: str
    detail: str
    raw: bytes


# Where it starts, about how many bytes it holds, and its values in the schema's order.
Record = tuple[int, int, Sequence[Any] | Fault]


def to_batch(
    schema: pa.Schema, columns: Sequence[pa.Array], lines: np.ndarray, faults: Mapping[int, Fault]
) -> pa.RecordBatch:
    """Adds the bookkeeping columns. `faults` is keyed by row, and those rows' values must be null."""
    kinds = BOOKKEEPING.types[1:]
    if faults:
        rows = [faults.get(row, (None, None, None)) for row in range(len(lines))]
        notes = [pa.array(values, kind) for values, kind in zip(zip(*rows, strict=True), kinds, strict=True)]
    else:
        notes = [pa.nulls(len(lines), kind) for kind in kinds]
    arrays = [*columns, pa.array(lines, pa.int64()), *notes]
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema([*schema, *BOOKKEEPING]))


def in_batches(schema: pa.Schema, records: Iterable[Record | pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """For parsers that work a record at a time. Ready batches among the records keep their place."""
    held: list[Record] = []
    size = 0
    has_fault = False
    for record in records:
        if isinstance(record, pa.RecordBatch):
            if held:
                yield _transpose(schema, held)
                held, size = [], 0
            yield record
            continue
        held.append(record)
        size += record[1]
        # The first fault goes out at once, so that a run that stops at it does not read on.
        is_first_fault = not has_fault and type(record[2]) is Fault
        has_fault |= is_first_fault
        if size >= BATCH_BYTES or len(held) >= BATCH_ROWS or is_first_fault:
            yield _transpose(schema, held)
            held, size = [], 0
    if held:
        yield _transpose(schema, held)


def as_map(keys: Sequence[str], columns: Sequence[pa.Array], rows: int) -> pa.Array:
    """String columns as one column of ALL_FIELDS, without their nulls."""
    is_valid = np.array([column.is_valid().to_numpy(zero_copy_only=False) for column in columns], bool)
    row, key = np.nonzero(is_valid.reshape(len(keys), rows).T)
    offsets = pa.array(np.searchsorted(row, np.arange(rows + 1)), pa.int32())
    values = pa.concat_arrays([*columns, pa.array([], pa.string())]).take(key * rows + row)
    return pa.MapArray.from_arrays(offsets, pa.array(keys, pa.string()).take(key), values)


def _transpose(schema: pa.Schema, records: list[Record]) -> pa.RecordBatch:
    lines, _, rows = zip(*records, strict=True)
    faults = {index: row for index, row in enumerate(rows) if type(row) is Fault}
    nulls = [None] * len(schema)
    values = zip(*(nulls if type(row) is Fault else row for row in rows), strict=True)
    columns = [pa.array(column, kind) for column, kind in zip(values, schema.types, strict=True)]
    return to_batch(schema, columns, np.array(lines), faults)
