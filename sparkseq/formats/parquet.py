"""Parquet files. The first file's schema is the source's, and the others must fit it without loss."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from sparkseq.arrays.ragged import is_list, is_well_formed
from sparkseq.errors import suggest
from sparkseq.formats.arrow_types import convert, is_pandas_period, spark_type
from sparkseq.formats.base import Block, Parser, UnreadableError
from sparkseq.formats.batches import BATCH_BYTES, Fault, to_batch
from sparkseq.formats.fields import TEXT_COLUMNS, steps_of
from sparkseq.formats.lines import KEPT_BYTES

Columns = tuple[tuple[str, str], ...]  # each column's name, and its field

_MAX_BATCH_ROWS = 8192
_STORE_INDEX = "To have it, write the file with to_parquet(index=True)."
_CHECKSUMS = {"page_checksum_verification": True} if int(pa.__version__.split(".")[0]) >= 15 else {}
# In nanoseconds, the old INT96 timestamps that Spark writes would wrap around outside 1677 to 2262.
_OPTIONS = {"coerce_int96_timestamp_unit": "us", **_CHECKSUMS}


def first_schema(stream: BinaryIO, columns: Columns | None) -> pa.Schema:
    """The columns that a source gives whose first file this is. Reads the footer alone."""
    with _refusing_damage():
        stored = pq.ParquetFile(stream).schema_arrow
    no_rows = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in stored], schema=stored)
    fields = []
    for name, path in columns or _all_columns(stored):
        try:
            fields.append((name, spark_type(_select(no_rows, name, path).type)))
        except TypeError as error:
            raise UnreadableError(f"field {path!r}: {error}. Leave it out with `columns`.") from None
    return pa.schema(fields)


@dataclass(frozen=True, kw_only=True)
class ParquetParser(Parser):
    target: pa.Schema  # from `first_schema`
    columns: Columns | None = None

    @property
    def unit(self) -> str:
        return "row"

    @property
    def schema(self) -> pa.Schema:
        return self.target

    @property
    def parquet(self) -> ParquetParser:
        return self

    def fields_needed(self, stored: pa.Schema) -> list[str]:
        columns = self.columns or self._same_columns(stored)
        return list(dict.fromkeys(str(_steps(stored, path)[0]) for _, path in columns))

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        block.lines = 0
        with _refusing_damage():
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, **_OPTIONS)
            columns = self.columns or self._same_columns(file.schema_arrow)
            needed = self.fields_needed(file.schema_arrow)
            block.warnings += [
                f"field {name!r} holds pandas periods, which are read as their numbers, counted from 1970. "
                "To get dates, store it with to_timestamp()."
                for name in needed
                if is_pandas_period(file.schema_arrow.field(name))
            ]
            if self.columns is None and (lost := _unstored_index(file.schema_arrow)):
                block.warnings.append(f"its pandas index {lost!r} is not read. {_STORE_INDEX}")
            old_times = _int96_fields(file, needed)
            exact = pq.ParquetFile(stream, metadata=file.metadata) if old_times else None
            for index in _groups_in(file.metadata, block.span):
                group = file.metadata.row_group(index)
                rows = min(_MAX_BATCH_ROWS, 1 + BATCH_BYTES * group.num_rows // (1 + group.total_byte_size))
                finer = exact and exact.iter_batches(rows, [index], old_times, use_threads=False)
                for batch in file.iter_batches(rows, [index], needed, use_threads=False):
                    if finer:
                        _warn_if_finer(next(finer), batch, block)
                    arrays = [self._column(batch, name, path, block) for name, path in columns]
                    yield self._checked(arrays, block.lines + 1)
                    block.lines += batch.num_rows

    def _same_columns(self, stored: pa.Schema) -> Columns:
        names = [name for name, _ in _all_columns(stored)]
        wanted = self.target.names
        if sorted(names) != sorted(wanted):
            raise UnreadableError(
                f"its columns are {', '.join(names)}, but the first file's are {', '.join(wanted)}. "
                "Choose the ones they share in `columns`, or read them as two sources."
            )
        return tuple((name, name) for name in wanted)

    def _column(self, batch: pa.RecordBatch, name: str, path: str, block: Block) -> pa.Array:
        array, target = _select(batch, name, path), self.target.field(name).type
        try:
            try:
                array = convert(array, target)
            except pa.ArrowInvalid:
                array = convert(array, target, cut_nanoseconds=True)
                _warn_of_nanoseconds(path, block)
        except (TypeError, pa.ArrowException) as error:
            raise UnreadableError(
                f"field {path!r} cannot be read without loss as {target}, its type in the first file "
                f"({error}). Leave it out with `columns`, or read such files as a source of their own."
            ) from None
        if not is_well_formed(array):  # the Parquet reader does not check that strings are UTF-8
            row = next((row for row in range(len(array)) if not is_well_formed(array.take([row]))), 0)
            raise UnreadableError(
                f"field {path!r} holds text that is not UTF-8, or another value that its type rules out. "
                "Write the file again, or leave the field out with `columns`.",
                block.lines + row + 1,
            )
        return array

    def _checked(self, arrays: list[pa.Array], first: int) -> pa.RecordBatch:
        faults: dict[int, Fault] = {}

        def add(rows: pa.Array, problem: str, detail: str) -> None:
            for row in pc.indices_nonzero(rows).to_pylist():
                values = {
                    name: array[row].as_py() for name, array in zip(self.target.names, arrays, strict=True)
                }
                raw = json.dumps(values, ensure_ascii=False, default=str).encode()
                faults.setdefault(
                    row, Fault(problem, detail, raw[:KEPT_BYTES] if problem == "too_long" else raw)
                )

        for name, array in zip(self.target.names, arrays, strict=True):
            if name in TEXT_COLUMNS:
                add(array.is_null(), "missing_field", f"{name!r} is null or NaN, so there is no text.")
            if types.is_string(array.type):
                detail = (
                    f"{name!r} is longer than max_line_bytes ({self.max_line_bytes:,}). "
                    "Raise that limit if the text really is so long."
                )
                add(pc.greater(pc.binary_length(array), self.max_line_bytes), "too_long", detail)
        rows = np.arange(len(arrays[0]))
        if faults:
            good = pa.array(rows, mask=np.isin(rows, list(faults)))
            arrays = [array.take(good) for array in arrays]
        return to_batch(self.target, arrays, rows + first, faults)


def _groups_in(footer: pq.FileMetaData, span: range | None) -> list[int]:
    """Goes by the groups' sizes, since some writers get their offsets wrong."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    sizes = (sum(each.column(n).total_compressed_size for n in range(each.num_columns)) for each in groups)
    starts = itertools.islice(itertools.accumulate(sizes, initial=0), footer.num_row_groups)
    return [index for index, start in enumerate(starts) if span is None or start in span]


def _int96_fields(file: pq.ParquetFile, names: Sequence[str]) -> list[str]:
    paths = [f"{leaf.path}." for leaf in file.schema if leaf.physical_type == "INT96"]
    return [name for name in names if any(path.startswith(f"{name}.") for path in paths)]


def _warn_if_finer(in_nanoseconds: pa.RecordBatch, batch: pa.RecordBatch, block: Block) -> None:
    """Far dates wrap around in both alike, so the two differ only by what was cut."""
    for field, times in zip(in_nanoseconds.schema, in_nanoseconds.columns, strict=True):
        pairs = zip(_times_in(times), _times_in(batch[field.name]), strict=True)
        if not all(coarse.cast(fine.type, safe=False).equals(fine) for fine, coarse in pairs):
            _warn_of_nanoseconds(field.name, block)


def _times_in(array: pa.Array) -> Iterator[pa.Array]:
    if types.is_timestamp(array.type):
        yield array
    elif types.is_struct(array.type):
        for child in array.flatten():
            yield from _times_in(child)
    elif types.is_map(array.type) or is_list(array.type):
        yield from _times_in(array.values)


def _warn_of_nanoseconds(path: str, block: Block) -> None:
    warning = (
        f"field {path!r} has times with nanoseconds, which were cut to the microseconds that "
        "Spark holds. To keep them, store the field as whole numbers or as text."
    )
    if warning not in block.warnings:
        block.warnings.append(warning)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise UnreadableError(
            f"pyarrow cannot read it ({error}). Write it again with another type."
        ) from None
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):  # not the file's fault
            raise
        reason = str(error).strip().partition("\n")[0]
        raise UnreadableError(
            f"this is not a whole Parquet file ({reason}). Copy it again, or narrow `path` to leave it out."
        ) from None


def _all_columns(stored: pa.Schema) -> Columns:
    # pandas stores an unnamed index, which is no column to its users, after any filter or shuffle.
    return tuple((name, name) for name in stored.names if not name.startswith("__index_level_"))


def _unstored_index(stored: pa.Schema) -> str | None:
    """The name of an index that pandas kept only as a range in the footer."""
    with suppress(ValueError, TypeError, KeyError):
        ranges = (each for each in stored.pandas_metadata["index_columns"] if isinstance(each, dict))
        return next((each["name"] for each in ranges if each["name"] not in stored.names), None)
    return None


def _steps(stored: pa.Schema, path: str) -> Sequence[str | int]:
    steps = (path,) if path in stored.names else steps_of(path)
    if steps[0] not in stored.names:
        if steps[0] == _unstored_index(stored):
            raise UnreadableError(f"{path!r} is a pandas index that is no field. {_STORE_INDEX}")
        raise UnreadableError(f"there is no field {path!r}. {suggest(steps[0], stored.names)}")
    if stored.names.count(steps[0]) > 1:
        raise UnreadableError(
            f"it has two columns named {steps[0]!r}. Write the file again with other names."
        )
    return steps


def _select(batch: pa.RecordBatch, name: str, path: str) -> pa.Array:
    top, *steps = _steps(batch.schema, path)
    array = batch[top]
    for step in steps:
        kind = array.type
        keys = [each.name for each in kind] if types.is_struct(kind) else []
        if step in keys:
            array = array.flatten()[keys.index(step)]
        elif isinstance(step, int) and is_list(kind):
            array = _item(array, step)
        elif isinstance(step, str) and types.is_map(kind) and types.is_string(kind.key_type):
            array = pc.map_lookup(array, step, "last")
        else:
            hint = suggest(step, keys) if keys else f"What comes before {step!r} is of type {kind}."
            raise UnreadableError(f"there is no field {path!r}. {hint}")
    kind = array.type
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    if name in TEXT_COLUMNS and (is_number or types.is_binary(kind) or types.is_large_binary(kind)):
        if types.is_floating(kind) and kind != pa.float16():  # NaN is how pandas says that a value is missing
            array = pc.if_else(pc.is_nan(array), pa.scalar(None, kind), array)
        return array.cast(pa.string(), safe=False)  # validated with the other strings
    return array


def _item(lists: pa.Array, index: int) -> pa.Array:
    """Each list's item at `index`, or null where it has none."""
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    within = sizes + index if index < 0 else np.full(len(sizes), index)
    return lists.flatten().take(
        pa.array(sizes.cumsum() - sizes + within, mask=(within < 0) | (within >= sizes))
    )
