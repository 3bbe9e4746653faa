"""CSV and TSV. Every value stays a string."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.formats.base import ALL_FIELDS, BOOKKEEPING, Block, Parser, UnreadableError
from sparkseq.formats.batches import Fault, Record, as_map, in_batches, to_batch
from sparkseq.formats.csv.dialect import (
    CsvRow,
    Dialect,
    field_index,
    find_dialect,
    fold,
    starts_with_names,
    starts_with_usual_names,
    usual_delimiter,
)
from sparkseq.formats.csv.rows import RowReader
from sparkseq.formats.decoding import Decoded


@dataclass(frozen=True, kw_only=True)
class CsvParser(Parser):
    """With `columns` it gives those. Without, it gives one map keyed by the folded header names.

    `Block.facts` has the header's names for the fields that are read, unless `columns` names them all.
    Without a header, it has the numbers of all fields.
    """

    columns: tuple[tuple[str, str | int], ...] | None = None  # each column's name, and its field
    delimiter: str | None = None
    header: bool = True
    quoting: bool | None = None

    @property
    def schema(self) -> pa.Schema:
        if self.columns is None:
            return pa.schema([ALL_FIELDS])
        return pa.schema([(name, pa.string()) for name, _ in self.columns])

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        source = Decoded(stream, block, self.encoding)
        dialect = find_dialect(
            block.name,
            source.head,
            fields=[field for _, field in self.columns or () if isinstance(field, str)],
            delimiter=self.delimiter,
            header=self.header,
            quoting=self.quoting,
        )
        if not dialect.rows:
            return
        if not self.header and self.delimiter is None and dialect.delimiter != usual_delimiter(block.name):
            block.warnings.append(
                f"its rows were cut at {dialect.delimiter!r}, which is a guess. Set `delimiter` to that if "
                "it is right, or use read_text if each line is one text."
            )
        is_by_number = self.columns and all(isinstance(field, int) for _, field in self.columns)
        if self.header and is_by_number and not starts_with_names(dialect):
            block.warnings.append(
                f"line {dialect.rows[0].line} looks like data, but was taken as the header and is no row. If "
                "it is data, set `header: false`. If not, give a field by its name in `columns`."
            )
        if not self.header and starts_with_usual_names(dialect):
            block.warnings.append(
                f"line {dialect.rows[0].line} looks like a header, but is read as a row. If it is one, read "
                "this file without `header: false`."
            )
        table = _Table(self, source, block, dialect)
        if self.columns is None:
            yield from self._all_fields(table, block)
            return
        positions = [field_index(field, table.first) for _, field in self.columns]
        if not self.header:
            block.facts = [str(index) for index in range(len(table.first.cells))]
        elif any(isinstance(field, int) for _, field in self.columns):
            block.facts = [table.first.cells[index].strip() for index in positions]
        yield from table.batches(self.schema, positions)

    def _all_fields(self, table: _Table, block: Block) -> Iterator[pa.RecordBatch]:
        line, cells = table.first
        names = [cell.strip() if self.header and fold(cell) else str(i) for i, cell in enumerate(cells)]
        keys = [fold(name) for name in names]
        if len(set(keys)) < len(keys):
            repeated = next(name for name in names if keys.count(fold(name)) > 1)
            raise UnreadableError(
                f"the header has {repeated!r} more than once. Choose fields by number in `columns`.", line
            )
        # A delimiter that ends every line makes no column, unless some row has a value after it.
        named = max(i + 1 for i, cell in enumerate(cells) if fold(cell) or not self.header or not i)
        block.facts = names[:named]
        for batch in table.batches(pa.schema([(key, pa.string()) for key in keys]), list(range(len(keys)))):
            values, bookkeeping = batch.columns[: len(keys)], batch.columns[len(keys) :]
            if any(pc.any(pc.not_equal(column, "")).as_py() for column in values[named:]):
                if named == 1 and block.facts != names:
                    block.warnings.append(
                        f"line {line} was taken as the header, though it names only the first field. If it "
                        "is a title, name the fields in `columns`."
                    )
                block.facts = names
            arrays = [as_map(keys, values, len(batch)), *bookkeeping]
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema([ALL_FIELDS, *BOOKKEEPING]))


class _Table:
    """A file's rows, checked against its header or else its first row."""

    def __init__(self, parser: CsvParser, source: Decoded, block: Block, dialect: Dialect) -> None:
        self._source, self._block, self._dialect, self._has_header = source, block, dialect, parser.header
        reader = RowReader(source, block, dialect, parser.max_line_bytes, header=parser.header)
        reader.warns_of_quotes = parser.quoting is None and not dialect.quoting
        rows = reader.rows()
        line, _, cells = row = next(rows)
        self._rows = rows if parser.header else itertools.chain([row], rows)
        if parser.header and isinstance(cells, Fault):
            raise UnreadableError(f"the header cannot be read: {cells.detail}", line)
        # The dialect's own first row is cut short if it is very long.
        self.first = dialect.rows[0] if isinstance(cells, Fault) else CsvRow(line, cells)
        reader.width = len(self.first.cells)
        if dialect.has_title:
            block.warnings.append(f"the header is on line {line}; the text above it was skipped.")

    def batches(self, schema: pa.Schema, positions: list[int]) -> Iterator[pa.RecordBatch]:
        return in_batches(schema, self._records(schema, positions))

    def _records(self, schema: pa.Schema, positions: list[int]) -> Iterator[Record | pa.RecordBatch]:
        header = list(map(_in_any_case, self.first.cells)) if self._has_header else []
        names = set(header)
        for row in self._rows:
            if isinstance(row, pa.Table):
                lines = np.arange(self._block.lines - len(row), self._block.lines) + 1
                yield to_batch(schema, [row[index].combine_chunks() for index in positions], lines, {})
                continue
            line, raw, cells = row
            if isinstance(cells, Fault):
                yield line, len(raw), cells
            elif len(cells) != len(self.first.cells):
                detail = self._describe_width(len(cells), raw)
                yield line, len(raw), Fault("field_count", detail, self._source.original(raw))
            elif (
                len(names) < 2
                or _in_any_case(cells[0]) not in names
                or set(map(_in_any_case, cells)) != names
            ):
                yield line, len(raw), [cells[index] for index in positions]
            elif list(map(_in_any_case, cells)) != header:
                raise UnreadableError(
                    "this row is the header again, in another order. Keep the joined files apart.", line
                )
            else:
                if not self._block.skipped["repeated_header"]:
                    self._block.warnings.append(
                        f"line {line} repeats the header; all such lines were skipped."
                    )
                self._block.skip("repeated_header", line)

    def _describe_width(self, count: int, raw: bytes) -> str:
        dialect, (line, cells) = self._dialect, self.first
        model = "header" if self._has_header else "first row"
        found = (
            f"the row has {count} field{'s' * (count != 1)}, but the {model} "
            f"(line {line}) has {len(cells)}, split at {dialect.delimiter!r}."
        )
        if dialect.agreement <= 0.5 and len(dialect.rows) > 2:
            return f"{found} Check `delimiter`. If line {line} is a title, name the fields in `columns`."
        if not dialect.quoting and b'"' in raw:
            return f"{found} If the file puts values in quote marks, set `quoting: true`."
        if dialect.quoting:
            return f"{found} A value that holds the delimiter or a line break must be in quote marks."
        return f"{found} Mend the row."


def _in_any_case(cell: str) -> bytes:
    """Only A to Z, as in the check that leaves such rows to Python."""
    return cell.encode().lower()
