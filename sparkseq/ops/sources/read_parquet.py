from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from sparkseq.engine.read.listing import InputFile
from sparkseq.errors import DataError
from sparkseq.formats.base import UnreadableError
from sparkseq.formats.parquet import ParquetParser, first_schema
from sparkseq.ops.sources._fields import check_found_names, declared_schema, named_fields
from sparkseq.ops.sources._files import FileSource
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class ReadParquet(FileSource):
    """Reads Parquet files. The first gives the column types, and the others must fit them without loss."""

    empty_parts_are_usual: ClassVar[bool] = True  # Spark writes one for an empty first partition

    columns: Mapping[str, str] | tuple[str, ...] | None = option(
        "The fields to read: a list, or `{new name: field}`. A field may be nested, as in `translation.en` "
        "or `answers[0].text`. By default, all.",
        None,
    )

    def fields(self) -> Schema:
        return declared_schema(named_fields(self.columns), Kind.UNKNOWN)

    def parser(self, files: list[InputFile]) -> ParquetParser:
        columns = named_fields(self.columns)
        target = pa.schema([(name, pa.string()) for name, _ in columns or ()])
        if files:
            try:
                with files[0].location.open() as stream:
                    target = first_schema(stream, columns)
            except UnreadableError as error:
                raise DataError(f"{files[0].name}: {error}") from None
            check_found_names((name, files[0]) for name in target.names)
        return ParquetParser(target=target, columns=columns, max_line_bytes=self.max_line_bytes)
