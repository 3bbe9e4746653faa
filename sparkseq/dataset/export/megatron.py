"""Megatron's indexed dataset: ids end to end in `.bin`, and where each document lies in `.idx`."""

from __future__ import annotations

import logging
import struct
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.sequence_column import (
    PADDING_MASK,
    SequenceColumn,
    own_teaching,
    sequence_columns,
    tokenized,
)
from sparkseq.dataset.export.documents import whole_documents
from sparkseq.dataset.export.target import Target
from sparkseq.dataset.read.shard_reader import Shard, ShardReader
from sparkseq.errors import ConfigError, DataError
from sparkseq.figures import count

log = logging.getLogger("sparkseq")

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, document edges
_MASK_TYPE = "u1"
_TYPE_CODES = {_MASK_TYPE: 1, "<u2": 8, "<i4": 4, "<i8": 5}
_UINT16_BELOW = 65_500  # Megatron's own choice
_LENGTHS_AT_ONCE = 1 << 20


def write_megatron(manifest: dict[str, Any], shards: Sequence[Shard], target: Target) -> int:
    """A pair of files for each column of ids, and one for each loss mask. Each example is a document."""
    columns = tokenized(sequence_columns(manifest["columns"]))
    if not columns:
        raise ConfigError("the megatron format holds token ids, and this dataset has none. Add tokenize.")
    if left_out := [
        name for name in own_teaching(manifest["columns"]) if name not in (c.name for c in columns)
    ]:
        log.warning(
            "the megatron format leaves out %s, so a model would train on every token. It holds only ids, "
            "and the loss masks that sparkseq makes.",
            ", ".join(map(repr, left_out)),
        )
    was_cut = any(entry["op"] == "pack" and entry["added"] for entry in manifest.get("ledger", []))
    if was_cut and columns[0].packed and not all(ShardReader(shard).chunks() for shard in shards):
        log.warning(
            "pack cut long examples into chunks, and this dataset does not record which belong together, so "
            "each chunk becomes a document. For whole documents, write it again in a new folder."
        )
    base = (
        target.path.removesuffix(".bin") if target.path.endswith(".bin") else target.path.removesuffix(".idx")
    )
    prefixes = [base] if len(columns) == 1 else [f"{base}_{c.stem.replace('/', '_')}" for c in columns]
    dtypes = [
        {prefix: _dtype(column, manifest), **({f"{prefix}_loss": _MASK_TYPE} if column.loss else {})}
        for column, prefix in zip(columns, prefixes, strict=True)
    ]
    # Megatron looks for the index, so every index is published after the ids.
    bins, indexes = (
        {prefix: target.create(f"{prefix}.{suffix}") for each in dtypes for prefix in each}
        for suffix in ("bin", "idx")
    )
    documents = 0
    for column, each in zip(columns, dtypes, strict=True):
        with tempfile.TemporaryFile() as lengths:
            documents = _write_tokens(column, shards, [(bins[name], each[name]) for name in each], lengths)
            for prefix, dtype in each.items():
                _write_index(indexes[prefix], lengths, documents, dtype)
    return documents


def _dtype(column: SequenceColumn, manifest: dict[str, Any]) -> str:
    if column.vocab:
        return "<u2" if manifest["vocabs"][column.vocab]["size"] < _UINT16_BELOW else "<i4"
    kind = manifest["columns"][column.name]["type"]
    return "<i8" if "int64" in kind or "uint32" in kind else "<i4"


def _write_tokens(
    column: SequenceColumn,
    shards: Sequence[Shard],
    files: list[tuple[pa.NativeFile, str]],
    lengths: IO[bytes],
) -> int:
    tokens = documents = padding = 0
    for batch in whole_documents(column, shards):
        for values, (file, dtype) in zip(batch.values.T, files, strict=True):
            stored = values.astype(dtype)
            if len(changed := values[values != stored]):
                raise DataError(f"{column.name} holds {changed[0]}, which is not an id of its vocabulary.")
            file.write(stored.tobytes())
        tokens += len(batch.values)
        if PADDING_MASK.search(column.name):
            padding += int(np.count_nonzero(batch.values == 0))
        documents += lengths.write(batch.lengths.astype("<i4").tobytes()) // 4
    if padding:
        log.warning(
            "%r marks %s as padding, which another tool added and the megatron format takes for text. "
            "Remove it in the pipeline, with compute.",
            *(column.name, count(padding, "token")),
        )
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
