"""Warns when nothing heeds the field that says which rows are held out."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import SPLIT, SPLIT_FIELDS, SPLIT_WORDS, TRAIN, words_of
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.spark.sql import DataFrame, column
from sparkseq.engine.step import Step
from sparkseq.formats.base import ALL_FIELDS, Block, Parser, UnreadableError
from sparkseq.formats.csv.dialect import fold
from sparkseq.formats.json.nested import OUTWARD, levels_of
from sparkseq.formats.json.parser import JsonParser

_ROWS_SEEN = 200
_SPELLINGS = frozenset(word for words in SPLIT_WORDS.values() for word in words)

FirstValues = Mapping[str, Sequence[Any]]  # of every field, in order; empty where they are no split


def warn_of_unread_split(
    step: Step,
    columns: Sequence[str],
    chosen: Iterable[tuple[str, object]] | None,
    look: Callable[[], FirstValues],
) -> None:
    """`chosen` is the source's option `columns`, which may take a field by its number.

    A name such as `partition` is not enough, so the values tell.
    """
    idle = [name for name in _suspects(columns) if fold(name) != SPLIT and not step.may_go_by(name)]
    if SPLIT in columns or not (chosen or idle):
        return
    read = (field for name, field in chosen or zip(columns, columns, strict=True) if name not in idle)
    taken = {each if isinstance(each, int) else fold(str(each)) for each in read}
    for number, (name, values) in enumerate(look().items()):
        names_splits = any(str(value).strip().lower() in _SPELLINGS for value in values)
        is_called_so = fold(re.split("[./]", name)[-1]) == SPLIT or _is_flag(name)
        if taken.isdisjoint((number, fold(name), fold(name.partition(".")[0]))) and (
            names_splits or is_called_so
        ):
            remedy = f"Add {{{SPLIT}: {name if name == str(number) else repr(name)}}} to 'columns'"
            remedy = f"Make the column {SPLIT!r} from it with compute" if _is_flag(name) else remedy
            step.warn(
                "split_not_read",
                f"the data has a field {name!r}, which is not read as the split, so rows that it marks as "
                f"held out go to train. {remedy} or, if it is no split, read it under another name.",
            )


def first_values_in_table(df: DataFrame) -> FirstValues:
    suspects = _suspects(name for name, kind in df.dtypes if kind == "string")
    rows = df.select(*map(column, suspects)).limit(_ROWS_SEEN).collect() if suspects else []
    inner = _inner_splits({field.name: getattr(field.dataType, "names", ()) for field in df.schema})
    return {name: [row[name] for row in rows if name in suspects] for name in df.columns} | inner


def first_values_in_file(parser: Parser, file: InputFile) -> FirstValues:
    """As far as the file can be read. What cannot be is reported by the scan."""
    block, records = Block(file.path), []
    with contextlib.suppress(UnreadableError, StopIteration), file.location.open() as stream:
        if stream.peek(4).startswith(b"PAR1"):  # type: ignore[attr-defined]
            return _in_parquet(pq.ParquetFile(stream))
        batch = next(iter(parser.parse(stream, block)))
        records = [dict(fields or ()) for fields in batch[ALL_FIELDS.name][:_ROWS_SEEN].to_pylist()]
    shapes = block.facts if isinstance(block.facts, dict) else {}
    inner = _inner_splits({name: getattr(shape, "keys", None) or () for name, shape in shapes.items()})
    return _by_field(list(block.facts or ()), records) | inner | _in_holders(parser, file)


def _in_holders(parser: Parser, file: InputFile) -> dict[str, list[Any]]:
    """Fields such as `../split`, of the objects that hold the lists of records."""
    if not isinstance(parser, JsonParser) or not parser.records:
        return {}
    depths = range(1, len(levels_of(parser.records)) + 1)
    paths = tuple(OUTWARD * depth + name for depth in depths for name in sorted(SPLIT_FIELDS))
    outer = replace(parser, columns=tuple(zip(paths, paths, strict=True)), optional=paths)
    with contextlib.suppress(UnreadableError, StopIteration), file.location.open() as stream:
        batch = next(iter(outer.parse(stream, Block(file.path))))
        return {path: found for path in paths if (found := batch[path].drop_null().unique().to_pylist())}
    return {}


def _in_parquet(file: pq.ParquetFile) -> FirstValues:
    schema = file.schema_arrow
    suspects = _suspects(field.name for field in schema if not pa.types.is_nested(field.type))
    batch = next(file.iter_batches(_ROWS_SEEN, columns=suspects), None) if suspects else None
    structs = {outer.name: [f.name for f in outer.type] for outer in schema if pa.types.is_struct(outer.type)}
    return _by_field(schema.names, batch.to_pylist() if batch else []) | _inner_splits(structs)


def _inner_splits(keys: Mapping[str, Iterable[str]]) -> dict[str, list[Any]]:
    """Such as `meta.split`."""
    return {f"{outer}.{key}": [] for outer, inner in keys.items() for key in inner if fold(key) == SPLIT}


def _by_field(names: Sequence[str], records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    suspects = _suspects(names)
    values = {name: [record.get(name) for record in records] for name in names}
    return {name: each if name in suspects or _are_all_splits(each) else [] for name, each in values.items()}


def _are_all_splits(values: Sequence[Any]) -> bool:
    """Enough for a field of any name, or of none."""
    words = {str(value).strip().lower() for value in values if value}
    return words <= _SPELLINGS and not words.isdisjoint(SPLIT_WORDS[TRAIN])


def _suspects(names: Iterable[str]) -> list[str]:
    return [name for name in names if SPLIT_FIELDS.intersection(words_of(name)) or _is_flag(name)]


def _is_flag(name: str) -> bool:
    """Such as `is_test`. `is_valid` more often says that a row is sound."""
    first, *rest = words_of(name) or [""]
    return first == "is" and "".join(rest) in _SPELLINGS - {"valid"}
