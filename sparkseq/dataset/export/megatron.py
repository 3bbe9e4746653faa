"""Megatron's indexed dataset: ids end to end in `.bin`, and where each document lies in `.idx`."""

from __future__ import annotations

import struct
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.sequence_column import SequenceColumn, sequence_columns, tokenized
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.dataset.export.target import Target
from sparkseq.dataset.read.shard_reader import Shard, scan
from sparkseq.errors import ConfigError, DataError

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, document edges
_TYPE_CODES = {"<u2": 8, "<i4": 4, "<i8": 5}
_UINT16_BELOW = 65_500  # Megatron's own choice
_LENGTHS_AT_ONCE = 1 << 20


def write_megatron(manifest: dict[str, Any], shards: Sequence[Shard], target: Target) -> int:
    """One pair of files for each column of ids. Each example is a document, packed or not."""
    columns = tokenized(sequence_columns(manifest["columns"]))
    if not columns:
        raise ConfigError("the megatron format holds token ids, and this dataset has none. Add tokenize.")
    base = (
        target.path.removesuffix(".bin") if target.path.endswith(".bin") else target.path.removesuffix(".idx")
    )
    prefixes = [base] if len(columns) == 1 else [f"{base}_{c.stem.replace('/', '_')}" for c in columns]
    # Megatron looks for the index, so every index is published after the ids.
    bins, indexes = (
        [target.create(f"{prefix}.{suffix}") for prefix in prefixes] for suffix in ("bin", "idx")
    )
    documents = 0
    for column, ids, index in zip(columns, bins, indexes, strict=True):
        dtype = _dtype(column, manifest)
        with tempfile.TemporaryFile() as lengths:
            documents = _write_ids(column, shards, dtype, ids, lengths)
            _write_index(index, lengths, documents, dtype)
    return documents


def _dtype(column: SequenceColumn, manifest: dict[str, Any]) -> str:
    if column.vocab:
        return "<u2" if manifest["vocabs"][column.vocab]["size"] < _UINT16_BELOW else "<i4"
    kind = manifest["columns"][column.name]["type"]
    return "<i8" if "int64" in kind or "uint32" in kind else "<i4"


def _write_ids(
    column: SequenceColumn, shards: Sequence[Shard], dtype: str, file: pa.NativeFile, lengths: IO[bytes]
) -> int:
    tokens = documents = 0
    for batch in scan(shards, [column.name, *column.companions]):
        ids = TokenRows.of(column, batch).ids.values
        stored = ids.astype(dtype)
        if len(changed := ids[ids != stored]):
            raise DataError(f"{column.name} holds {changed[0]}, which is not an id of its vocabulary.")
        file.write(stored.tobytes())
        tokens += len(ids)
        documents += lengths.write(column.example_lengths(batch).astype("<i4").tobytes()) // 4
    if not tokens:
        raise DataError(f"{column.name} has no tokens in this split, and Megatron cannot open an empty file.")
    return documents


def _write_index(file: pa.NativeFile, lengths: IO[bytes], documents: int, dtype: str) -> None:
    file.write(_HEADER.pack(b"MMIDIDX\0\0", 1, _TYPE_CODES[dtype], documents, documents + 1))
    for chunk in _chunks(lengths):
        file.write(chunk.tobytes())
    offset = 0
    for chunk in _chunks(lengths):
        sizes = chunk.astype(np.int64) * np.dtype(dtype).itemsize
        file.write((offset + np.cumsum(sizes) - sizes).astype("<i8").tobytes())
        offset += int(sizes.sum())
    for first in range(0, documents + 1, _LENGTHS_AT_ONCE):
        file.write(np.arange(first, min(first + _LENGTHS_AT_ONCE, documents + 1), dtype="<i8").tobytes())


def _chunks(lengths: IO[bytes]) -> Iterator[np.ndarray]:
    lengths.seek(0)
    while content := lengths.read(4 * _LENGTHS_AT_ONCE):
        yield np.frombuffer(content, "<i4")
