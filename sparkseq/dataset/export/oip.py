"""Requests of the Open Inference Protocol (KServe, Triton, MLServer), one JSON body a line."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from sparkseq.dataset.batching.batches import integer
from sparkseq.dataset.batching.grids import is_tensor
from sparkseq.dataset.export.jsonl import write_lines
from sparkseq.dataset.export.target import Target
from sparkseq.dataset.format.json_ready import as_text
from sparkseq.dataset.read.shard_reader import Shard, scan
from sparkseq.errors import ConfigError, DataError, suggest

_DATATYPES = {
    **{name: name.upper() for sign in ("", "u") for name in (f"{sign}int{bits}" for bits in (8, 16, 32, 64))},
    **{"bool": "BOOL", "halffloat": "FP16", "float": "FP32", "double": "FP64"},
    **{"string": "BYTES", "large_string": "BYTES"},
}


class _Record(NamedTuple):
    number: int
    id: str
    inputs: list[dict[str, Any]]


def write_oip(
    manifest: dict[str, Any],
    shards: Sequence[Shard],
    target: Target,
    id_column: str | None,
    batch_size: int | None,
) -> int:
    size = 1 if batch_size is None else integer("batch_size", batch_size, 1)
    columns = manifest["columns"]
    if id_column is not None and id_column not in columns:
        raise ConfigError(f"unknown id column {id_column!r}. {suggest(id_column, columns)}")
    names = [name for name, entry in columns.items() if entry["type"].startswith("struct<values: ")]
    if not names:
        raise ConfigError("this dataset has no tensors to send. Name a model's inputs with the tensors op.")
    file = target.create(target.path)
    rows = _rows(shards, names, id_column)
    requests = 0
    while group := list(islice(rows, size)):
        requests += write_lines(file, [_request(group) if size > 1 else _single(group[0])])
    return requests


def _rows(shards: Sequence[Shard], names: list[str], id_column: str | None) -> Iterator[_Record]:
    number = 0
    for batch in scan(shards, names if id_column in (None, *names) else [*names, str(id_column)]):
        datatypes = {name: _datatype(name, batch[name].type) for name in names}
        for row in batch.to_pylist():
            if id_column is not None and row[id_column] is None:
                raise DataError(f"row {number:,} has no {id_column}. Choose an id column without nulls.")
            inputs = [_input(name, datatypes[name], row[name], number) for name in names]
            yield _Record(number, as_text(number if id_column is None else row[id_column]), inputs)
            number += 1


def _datatype(name: str, kind: pa.DataType) -> str:
    if not is_tensor(kind) or str(kind["values"].type.value_type) not in _DATATYPES:
        raise ConfigError(
            f"{name} is a {kind}, for which the protocol has no JSON form. Make it with tensors."
        )
    return _DATATYPES[str(kind["values"].type.value_type)]


def _input(name: str, datatype: str, tensor: dict[str, Any] | None, number: int) -> dict[str, Any]:
    data = None if tensor is None else tensor["values"]
    if tensor is None or data is None or None in data:
        raise DataError(
            f"{name} has a null in row {number:,}, which a request cannot hold. Filter such rows."
        )
    if datatype.startswith("FP") and not all(map(math.isfinite, data)):
        raise DataError(
            f"{name} has NaN or infinity in row {number:,}, which JSON cannot hold. Filter such rows."
        )
    return {"name": name, "shape": tensor["shape"], "datatype": datatype, "data": data}


def _single(row: _Record) -> dict[str, Any]:
    return {"id": row.id, "inputs": row.inputs}


def _request(rows: list[_Record]) -> dict[str, Any]:
    """Joins rows along the first axis, and their ids with commas."""
    for row in rows:
        if "," in row.id:
            raise DataError(
                f"the id {row.id!r} of row {row.number:,} holds a comma, which separates the ids of a batch. "
                "Choose another id column, or export without a batch size."
            )
    inputs = [_joined(rows, index) for index in range(len(rows[0].inputs))]
    return {"id": ",".join(row.id for row in rows), "inputs": inputs}


def _joined(rows: list[_Record], index: int) -> dict[str, Any]:
    first = rows[0].inputs[index]
    if first["shape"][:1] != [1]:
        raise DataError(
            f"{first['name']} has the shape {first['shape']} in row {rows[0].number:,}, but a batch needs "
            "a first axis of 1 to join rows along. Give it a shape such as [1, -1]."
        )
    for row in rows:
        if (shape := row.inputs[index]["shape"]) != first["shape"]:
            raise DataError(
                f"{first['name']} has the shape {first['shape']} in row {rows[0].number:,} and {shape} in "
                f"row {row.number:,}, so they cannot share a request. Add pad before tensors, or export "
                "without a batch size."
            )
    data = [value for row in rows for value in row.inputs[index]["data"]]
    return {**first, "shape": [len(rows), *first["shape"][1:]], "data": data}
