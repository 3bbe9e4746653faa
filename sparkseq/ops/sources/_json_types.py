"""The types of the fields that JSON records turned out to have."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from sparkseq.engine.read.ingest import BlockFacts
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.spark.sql import Column, F
from sparkseq.engine.spark.types import spark_schema
from sparkseq.engine.step import Step
from sparkseq.errors import DataError
from sparkseq.formats.fields import TEXT_COLUMNS
from sparkseq.formats.json.parser import MAX_FIELDS, TOO_MANY_FIELDS
from sparkseq.formats.json.shape import Shape


@dataclass
class FoundField:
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
            step.warn(
                "mixed_types", f"column {name!r} is {mixed}, so it is text, with lists and objects as JSON."
            )
        kind = self.shape.arrow_type()
        return pa.string() if name in TEXT_COLUMNS and not pa.types.is_nested(kind) else kind


def found_fields(blocks: list[BlockFacts]) -> dict[str, FoundField]:
    found: dict[str, FoundField] = {}
    for block in blocks:
        for name, shape in (block.facts or {}).items():
            known = found.setdefault(name, FoundField(block.file))
            known.shape.absorb(shape)
            for kind, line in shape.kinds.items():
                what = {"list": "a list", "object": "an object"}.get(kind, "a single value")
                known.places.setdefault(what, block.place(line))
        if len(found) > MAX_FIELDS:
            raise DataError(f"{block.file.name}: {TOO_MANY_FIELDS}")
    return found


def parsed(text: Column, kind: pa.DataType) -> Column:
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
