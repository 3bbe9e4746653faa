from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.ingest import Ingested
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.fields import TEXT_COLUMNS
from sparkseq.formats.json.parser import JsonParser
from sparkseq.ops.sources._fields import (
    StagedField,
    check_found_names,
    check_records,
    declared_schema,
    named_fields,
    with_fields,
)
from sparkseq.ops.sources._files import FileSource
from sparkseq.ops.sources._json_types import found_fields
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class ReadJsonl(FileSource):
    """Reads JSON records: one a line, a file that is one array, or the lists that `records` names.

    Each column's type comes from all its values. In `text`, `encoder` and `decoder` a number is text.
    """

    columns: Mapping[str, str] | tuple[str, ...] | None = option(
        "The fields to read: a list, or `{new name: field}`. A field may be nested, as in `translation.en` "
        "or `answers[0].text`. By default, all.",
        None,
    )
    optional: tuple[str, ...] = option("The `columns` that a record may lack, or have null in.", ())
    records: str | None = option(
        "The list that holds the records inside a wrapper, as in `data` or `data[].paragraphs[].qas`. "
        "In `columns`, `../context` is then a field of the object that holds that list.",
        None,
    )

    def validate(self) -> None:
        super().validate()
        if self.optional and self.columns is None:
            raise ConfigError("option 'optional' names some of `columns`, so it needs that option too")
        check_records(self.records, named_fields(self.columns))
        names = [name for name, _ in named_fields(self.columns) or ()]
        for name in self.optional:
            if name not in names:
                raise ConfigError(f"optional column {name!r} is not in `columns`. {suggest(name, names)}")

    def fields(self) -> Schema:
        return declared_schema(named_fields(self.columns), Kind.UNKNOWN)

    def parser(self, files: list[InputFile]) -> JsonParser:
        parser = JsonParser(
            columns=named_fields(self.columns),
            optional=self.optional,
            records=self.records,
            encoding=self.encoding,
            max_line_bytes=self.max_line_bytes,
        )
        return parser if self.columns else replace(parser, required=_early_text_fields(parser, files))

    def typed(self, step: Step, ingested: Ingested) -> Frame:
        parser = ingested.scan.parser
        assert isinstance(parser, JsonParser)
        found = found_fields(ingested.blocks)
        if self.columns is None:
            check_found_names((name, each.file) for name, each in found.items())
            for name in TEXT_COLUMNS:
                if name in found and name not in parser.required:
                    first = next(block.file for block in ingested.blocks if block.facts)
                    raise DataError(
                        f"{found[name].file.name}: there is a field {name!r}, but the source's first records "
                        f"lack it. If {first.name} is no data, narrow 'path'. Otherwise name the field in "
                        "`columns`, so that such records can be found or quarantined."
                    )
        values = {}
        for name in parser.schema.names if self.columns else found:
            kind = found[name].arrow_type(name, step) if name in found else pa.string()
            values[name] = StagedField(name, kind, is_in_map=not self.columns)
        return with_fields(ingested.frame, values)


def _early_text_fields(parser: JsonParser, files: list[InputFile]) -> tuple[str, ...]:
    """The text columns that the first records have. Every record must then have them."""
    for file in files:
        block = Block(file.path)
        # A file that cannot be read is reported by the scan, with its place.
        with contextlib.suppress(UnreadableError), file.location.open() as stream:
            next((batch for batch in parser.parse(stream, block) if block.facts), None)
        if block.facts:
            return tuple(name for name in TEXT_COLUMNS if name in block.facts)
    return ()
