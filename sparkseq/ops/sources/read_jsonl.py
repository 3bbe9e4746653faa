from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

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
from sparkseq.formats.json.nested import levels_of, split_outward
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
        if self.records == "":
            raise ConfigError("option 'records' is empty. Name a list, or leave the option out.")
        for _, path in named_fields(self.columns) or ():
            if self.records and split_outward(path)[0] > len(levels_of(self.records)):
                raise ConfigError(
                    f"option 'columns' holds {path!r}, which goes out of more lists than `records` goes into"
                )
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
                known.places.setdefault(what, block.place(line))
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
        value = F.from_json(text, spark_type, {"mode": "FAILFAST"})  # type: ignore[arg-type]
        return _empty_objects_as_null(value, kind, spark_type)
    return text.cast(spark_type)


def _empty_objects_as_null(value: Column, kind: pa.DataType, spark_type: Any) -> Column:
    """Objects that never have a key are typed as maps, and an empty map would be read back as a list."""
    if pa.types.is_map(kind):
        return F.lit(None).cast(spark_type)
    if "map<" not in str(kind):
        return value
    if pa.types.is_list(kind):
        return F.transform(
            value, lambda item: _empty_objects_as_null(item, kind.value_type, spark_type.elementType)
        )
    fields = (
        _empty_objects_as_null(value[each.name], each.type, spark_type[each.name].dataType).alias(each.name)
        for each in kind
    )
    return F.when(value.isNotNull(), F.struct(*fields))
