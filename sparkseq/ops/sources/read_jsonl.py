from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.ingest import BlockFacts, Ingested
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.spark.sql import Column, F, column
from sparkseq.engine.spark.types import spark_schema
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.fields import TEXT_COLUMNS
from sparkseq.formats.json.parser import MAX_FIELDS, TOO_MANY_FIELDS, JsonParser
from sparkseq.formats.json.shape import Shape
from sparkseq.ops.sources._fields import (
    check_found_names,
    declared_schema,
    named_fields,
    staged_field,
    with_fields,
)
from sparkseq.ops.sources._files import FileSource
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class ReadJsonl(FileSource):
    """Reads JSON records: one a line, or a file that is one array.

    Each column's type comes from all its values. In `text`, `encoder` and `decoder` a number is text.
    """

    columns: Mapping[str, str] | tuple[str, ...] | None = option(
        "The fields to read: a list, or `{new name: field}`. A field may be nested, as in `translation.en` "
        "or `answers[0].text`. By default, all.",
        None,
    )
    optional: tuple[str, ...] = option("The `columns` that a record may lack, or have null in.", ())

    def validate(self) -> None:
        super().validate()
        if self.optional and self.columns is None:
            raise ConfigError("option 'optional' names some of `columns`, so it needs that option too")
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
            encoding=self.encoding,
            max_line_bytes=self.max_line_bytes,
        )
        return parser if self.columns else replace(parser, required=_early_text_fields(parser, files))

    def typed(self, step: Step, ingested: Ingested) -> Frame:
        parser = ingested.scan.parser
        assert isinstance(parser, JsonParser)
        found = _found_fields(ingested.blocks)
        if self.columns is None:
            check_found_names((name, each.file) for name, each in found.items())
            for name in TEXT_COLUMNS:
                if name in found and name not in parser.required:
                    raise DataError(
                        f"{found[name].file.name}: there is a field {name!r}, but the source's first records "
                        "lack it. Name it in `columns`, so that such records can be found or quarantined."
                    )
        values = {}
        for name in parser.schema.names if self.columns else found:
            kind = found[name].arrow_type(name, step) if name in found else pa.string()
            values[name] = _parsed(column(name) if self.columns else staged_field(name), kind)
        return with_fields(ingested.frame, values)


@dataclass
class _Field:
    file: InputFile  # the first to have it
    shape: Shape = field(default_factory=Shape)
    places: dict[str, str] = field(default_factory=dict)  # where each of these was first seen

    def arrow_type(self, name: str, step: Step) -> pa.DataType:
        if len(self.places) > 1:
            mixed = " but ".join(f"{what} at {place}" for what, place in self.places.items())
            if name in TEXT_COLUMNS:
                raise DataError(
                    f"column {name!r} is {mixed}. Make the records agree, or name a field inside it in "
                    "`columns`, so that those without it can be quarantined."
                )
            step.warn(f"column {name!r} is {mixed}, so it is text, with lists and objects as JSON.")
        kind = self.shape.arrow_type()
        return pa.string() if name in TEXT_COLUMNS and not pa.types.is_nested(kind) else kind


def _found_fields(blocks: list[BlockFacts]) -> dict[str, _Field]:
    found: dict[str, _Field] = {}
    for block in blocks:
        for name, shape in (block.facts or {}).items():
            known = found.setdefault(name, _Field(block.file))
            known.shape.absorb(shape)
            for kind, line in shape.kinds.items():
                what = {"list": "a list", "object": "an object"}.get(kind, "a single value")
                known.places.setdefault(what, f"{block.file.name}:{block.lines_before + line}")
        if len(found) > MAX_FIELDS:
            raise DataError(f"{block.file.name}: {TOO_MANY_FIELDS}")
    return found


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


def _parsed(text: Column, kind: pa.DataType) -> Column:
    spark_type = spark_schema(pa.schema([("value", kind)]))["value"].dataType
    if pa.types.is_nested(kind):
        return F.from_json(text, spark_type, {"mode": "FAILFAST"})  # type: ignore[arg-type]
    return text.cast(spark_type)
