"""Columns of ids back to text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.arrays.token_rows import TokenRows
from sparkseq.columns import stem
from sparkseq.errors import DataError
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.vocab.tokenizer import Tokenizer


@dataclass(frozen=True)
class DetokenizeKernel(Kernel):
    vocabs: Mapping[str, Tokenizer]  # by id column
    keep_ids: bool = False
    padded: Mapping[str, SequenceColumn] = field(default_factory=dict)

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        for name in self.vocabs:
            incoming = with_field(incoming, stem(name), pa.string())
            if not self.keep_ids and stem(name) != name:
                incoming = incoming.remove(incoming.get_field_index(name))
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            real = {name: TokenRows.of(column, batch).ids.to_arrow() for name, column in self.padded.items()}
            bare = with_columns(batch, batch.schema, real)
            made = {stem(name): _decode(bare, name, vocab) for name, vocab in self.vocabs.items()}
            yield with_columns(batch, self.schema(batch.schema), made)


def _decode(batch: pa.RecordBatch, name: str, vocab: Tokenizer) -> pa.Array:
    try:
        return vocab.decode(batch[name])
    except DataError:
        for row, ids in enumerate(batch[name].to_pylist()):
            try:
                vocab.checked(ids or [])
            except DataError as error:
                raise RowError(f"in column {name!r}, {error}", batch, row) from None
        raise
