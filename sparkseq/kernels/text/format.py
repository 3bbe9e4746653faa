"""Fills a template from each row's columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.rows import RowError, with_columns, with_field
from sparkseq.errors import ConfigError
from sparkseq.kernels.base import Kernel, Tally


@dataclass(frozen=True)
class FormatKernel(Kernel):
    column: str
    literals: tuple[str, ...]  # before, between and after the fields
    fields: tuple[str, ...]
    missing: str | None

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        for name in self.fields:
            kind = incoming.field(name).type
            if pa.types.is_nested(kind) or pa.types.is_binary(kind):
                raise ConfigError(
                    f"column {name!r} is {kind}, which has no one way to be written as text. "
                    "Turn it into text first with compute, for example by array_join or to_json."
                )
        return with_field(incoming, self.column, pa.string())

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            parts = [pa.repeat(self.literals[0], batch.num_rows)]
            for name, literal in zip(self.fields, self.literals[1:], strict=True):
                parts += [self._text(batch, name), literal]
            filled = pc.binary_join_element_wise(*parts, "")
            yield with_columns(batch, self.schema(batch.schema), {self.column: filled})

    def _text(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        text = batch[name].cast(pa.string())
        if not text.null_count:
            return text
        if self.missing is None:
            raise RowError(
                f"the template needs column {name!r}, which is null. Give 'missing' a text to use "
                "in its place, or drop such rows first with where.",
                batch,
                pc.index(text.is_null(), True).as_py(),
            )
        return text.fill_null(self.missing)
