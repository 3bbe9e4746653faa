from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.file_checks import opposite_directions
from sparkseq.engine.read.ingest import Ingested
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError
from sparkseq.formats.csv.dialect import fold
from sparkseq.formats.csv.parser import CsvParser
from sparkseq.ops.sources._fields import (
    StagedField,
    check_found_names,
    declared_schema,
    named_fields,
    with_fields,
)
from sparkseq.ops.sources._files import FileSource
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class ReadCsv(FileSource):
    """Reads CSV (RFC 4180) or TSV. Every value stays a string."""

    columns: Mapping[str, str | int] | tuple[str | int, ...] | None = option(
        "The fields to read, by name or by number from 0: a list, or `{new name: field}`. By default, all.",
        None,
    )
    delimiter: str | None = option("By default, the one under which the header holds the named fields.", None)
    header: bool = option("With `false`, the first row is data and fields go by number.", True)
    quoting: bool | None = option(
        "Whether quote marks enclose values. By default, unless tab-separated.", None
    )

    def validate(self) -> None:
        super().validate()
        if self._delimiter is not None and (len(self._delimiter) != 1 or self._delimiter in '"\r\n\0'):
            raise ConfigError(
                f"option 'delimiter' must be one character, such as ';' or '\\t', and no quote mark or line "
                f"end, but is {self.delimiter!r}"
            )
        for _, field in self._columns or ():
            if isinstance(field, int) and field < 0:
                raise ConfigError(f"fields are numbered from 0, but option 'columns' holds {field}")
            if isinstance(field, str) and not self.header:
                raise ConfigError(
                    f"with header: false there is no field named {field!r}. "
                    "Give fields by number, as in columns: {encoder: 0, decoder: 1}."
                )

    def fields(self) -> Schema:
        return declared_schema(self._columns, Kind.TEXT)

    def parser(self, files: list[InputFile]) -> CsvParser:
        return CsvParser(
            columns=self._columns,
            delimiter=self._delimiter,
            header=self.header,
            quoting=self.quoting,
            encoding=self.encoding,
            max_line_bytes=self.max_line_bytes,
        )

    def typed(self, step: Step, ingested: Ingested) -> Frame:
        headers = [block for block in ingested.blocks if block.facts]
        names: list[str] = headers[0].facts if headers else []
        goes_by_place = not self.header and not ingested.scan.captures
        if goes_by_place and (found := opposite_directions(file.name for file in ingested.scan.files)):
            step.warn(
                "parsing",
                f"{found}, but their fields are taken in one order. If that is not meant, read them as two "
                "sources.",
            )
        if self._columns is not None:
            unlike = (block for block in headers if [*map(fold, block.facts)] != [*map(fold, names)])
            if other := next(unlike, None):
                here, there = (
                    str(each) if self.header else f"from {len(each)} fields" for each in (names, other.facts)
                )
                step.warn(
                    "parsing",
                    f"the numbers in `columns` pick {here} in {headers[0].file.name}, but {there} in "
                    f"{other.file.name}. If the files differ in their order, read them as two sources.",
                )
            return ingested.frame
        for block in headers:
            if set(map(fold, block.facts)) != set(map(fold, names)):
                raise DataError(
                    f"{block.file.name} has fields {block.facts}, but {headers[0].file.name} has {names}. "
                    "Choose the ones they share in `columns`, or read them as two sources."
                )
        check_found_names((name, headers[0].file) for name in names)
        return with_fields(ingested.frame, {name: StagedField(fold(name)) for name in names})

    @property
    def _delimiter(self) -> str | None:
        return "\t" if self.delimiter == "\\t" else self.delimiter  # YAML unescapes only in double quotes

    @property
    def _columns(self) -> tuple[tuple[str, str | int], ...] | None:
        columns = named_fields(self.columns)
        if columns is None or self.header:
            return columns
        return tuple((name, int(field) if str(field).isdecimal() else field) for name, field in columns)
