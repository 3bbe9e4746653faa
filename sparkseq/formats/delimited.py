"""CSV and TSV. Every value stays a string."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa

from sparkseq.formats.base import ALL_FIELDS, Block, Parser, UnreadableError
from sparkseq.formats.batches import Fault, Record, in_batches
from sparkseq.formats.csv_layout import Layout, Row, find_layout, fold, position
from sparkseq.formats.decoding import Decoded
from sparkseq.formats.lines import too_long, whole_lines, without_marks

_HIDDEN_CR = "\ud800"  # never in decoded text; keeps the csv module from ending a row at a lone CR
_QUOTED_WITH_DOUBLED_QUOTES = re.compile(rb'(?:^|\t)"[^\t]*""[^\t]*"(?:\t|\r*$)')

# Where a row starts, its bytes without the last line end, and its cells.
_RawRow = tuple[int, bytes, list[str] | Fault]


@dataclass(frozen=True, kw_only=True)
class CsvParser(Parser):
    """With `columns` it gives those. Without, it gives one map keyed by the folded header names,
    and reports the names as written in `Block.facts`.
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
        layout = find_layout(
            block.name,
            source.head,
            fields=[field for _, field in self.columns or () if isinstance(field, str)],
            delimiter=self.delimiter,
            header=self.header,
            quoting=self.quoting,
        )
        if layout.rows:
            yield from in_batches(self.schema, self._records(source, block, layout))

    def _records(self, source: Decoded, block: Block, layout: Layout) -> Iterator[Record]:
        rows = _RowReader(source, block, layout, self.max_line_bytes, self.header and layout.is_spaced).rows()
        first = layout.rows[0]
        if self.header:
            line, _, cells = next(rows)
            if isinstance(cells, Fault):
                raise UnreadableError(f"the header cannot be read: {cells.detail}", line)
            first = Row(line, cells)
            if layout.has_title:
                block.warnings.append(f"the header is on line {line}; the text above it was skipped.")
        values_of = self._picker(first, block)
        width = len(first.cells)
        names = set(first.cells) if self.header and width > 1 else set()
        may_be_quoted = self.quoting is None and not layout.quoting
        repeats: list[str] = []
        for line, raw, cells in rows:
            if isinstance(cells, Fault):
                yield line, len(raw), cells
            elif len(cells) != width:
                detail = self._describe_width(len(cells), first, layout, raw)
                yield line, len(raw), Fault("field_count", detail, source.original(raw))
            elif cells[0] in names and set(cells) == names and len(names) > 1:
                if cells != first.cells:
                    raise UnreadableError(
                        "this row is the header again, in another order. Keep the joined files apart.", line
                    )
                repeats = repeats or [f"line {line} repeats the header; all such lines were skipped."]
            else:
                if may_be_quoted and b'""' in raw and _QUOTED_WITH_DOUBLED_QUOTES.search(raw):
                    may_be_quoted = False
                    block.warnings.append(
                        f"line {line} looks quoted, but its quote marks were kept as text. If a spreadsheet "
                        "or pandas wrote the file, set `quoting: true`; if not, `quoting: false`."
                    )
                yield line, len(raw), values_of(cells)
        block.warnings += repeats

    def _picker(self, first: Row, block: Block) -> Callable[[list[str]], list[Any]]:
        if self.columns is not None:
            positions = [position(field, first) for _, field in self.columns]
            return lambda cells: [cells[index] for index in positions]
        names = [cell.strip() if self.header and fold(cell) else str(i) for i, cell in enumerate(first.cells)]
        keys = [fold(name) for name in names]
        if len(set(keys)) < len(keys):
            repeated = next(name for name in names if keys.count(fold(name)) > 1)
            raise UnreadableError(
                f"the header has {repeated!r} more than once. Choose fields by number in `columns`.",
                first.line,
            )
        # A delimiter that ends every line makes no column, unless some row has a value after it.
        named = max(i + 1 for i, cell in enumerate(first.cells) if fold(cell) or not self.header or not i)
        block.facts = names[:named]

        def as_map(cells: list[str]) -> list[Any]:
            if any(cells[named:]):
                block.facts = names
            return [list(zip(keys, cells, strict=True))]

        return as_map

    def _describe_width(self, count: int, first: Row, layout: Layout, raw: bytes) -> str:
        model = "header" if self.header else "first row"
        found = (
            f"the row has {count} field{'s' * (count != 1)}, but the {model} "
            f"(line {first.line}) has {len(first.cells)}, split at {layout.delimiter!r}."
        )
        if layout.agreement <= 0.5 and len(layout.rows) > 2:
            return (
                f"{found} Check `delimiter`. If line {first.line} is a title, name the fields in `columns`."
            )
        if not layout.quoting and b'"' in raw:
            return f"{found} If the file puts values in quote marks, set `quoting: true`."
        if layout.quoting:
            return f"{found} A value that holds the delimiter or a line break must be in quote marks."
        return f"{found} Mend the row."


class _RowReader:
    """Joins lines into rows and splits them into cells."""

    def __init__(self, source: Decoded, block: Block, layout: Layout, max_bytes: int, spaced: bool) -> None:
        self._source, self._block, self._layout, self._max_bytes = source, block, layout, max_bytes
        self._spaced = spaced
        self._end = layout.line_end.encode()
        self._lines = self._read_lines()
        if csv.field_size_limit() <= max_bytes:
            csv.field_size_limit(max_bytes + 1)

    def rows(self) -> Iterator[_RawRow]:
        layout, block = self._layout, self._block
        padding = f" \t{layout.delimiter}".encode()
        blanks = range(0)
        for line in self._lines:
            start = block.lines
            if start < layout.rows[0].line:
                continue
            raw = line.rstrip(b"\r")
            if len(raw) <= self._max_bytes and not raw.strip(padding):
                blanks = range(blanks.start if blanks else start, start + 1)
                continue
            if layout.width == 1:
                # Spreadsheets write an empty cell so, and skipping it would shift the pairs of a merge.
                yield from ((number, b"", [""]) for number in blanks)
            blanks = range(0)
            if layout.quoting and raw.find(b'"', 0, self._max_bytes) >= 0:
                yield self._quoted_row(line)
            elif len(raw) > self._max_bytes:
                yield start, raw, too_long(raw, self._source, self._max_bytes)
            else:
                yield start, raw, self._source.fault(raw) or self._split(raw.decode())

    def _split(self, text: str) -> list[str]:
        cells = text.split(self._layout.delimiter)
        return [cell.lstrip(" ") for cell in cells] if self._spaced else cells

    def _read_lines(self) -> Iterator[bytes]:
        self._block.lines = 0
        for run in whole_lines(self._source, self._block, self._max_bytes, self._end):
            for line in run.split(self._end)[:-1]:
                self._block.lines += 1
                yield without_marks(line) if line[:1] == b"\xef" else line

    def _quoted_row(self, first_line: bytes) -> _RawRow:
        start = self._block.lines
        held: list[bytes] = []
        reader = csv.reader(
            self._feed(first_line, held),
            delimiter=self._layout.delimiter,
            skipinitialspace=self._spaced,
            strict=True,
        )
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        raw = self._end.join(held).rstrip(b"\r")
        if cells is None:
            return start, raw, self._quote_fault(raw, start)
        if b"\r" in raw:
            cells = [cell.replace(_HIDDEN_CR, "\r") for cell in cells]
        return start, raw, self._source.fault(raw) or cells

    def _feed(self, line: bytes | None, held: list[bytes]) -> Iterator[str]:
        """Gives the csv module as many lines as it asks for, and keeps them in `held`."""
        start, size = self._block.lines, 0
        while line is not None:
            held.append(line)
            body = line.rstrip(b"\r")
            if size + len(body) > self._max_bytes:
                raise UnreadableError(
                    f"the row is longer than max_line_bytes ({self._max_bytes:,}). Look for a quote mark "
                    "that is never closed, or raise that limit if the text really is so long.",
                    start,
                )
            size += len(line) + 1
            text = body.decode(errors="replace").replace("\0", " ").replace("\r", _HIDDEN_CR)
            yield text + "\r" * (len(line) - len(body)) + self._layout.line_end
            line = next(self._lines, None)

    def _quote_fault(self, raw: bytes, start: int) -> Fault:
        if b'\\"' in raw:
            detail = 'a quote mark is escaped with a backslash, but CSV doubles it (""). Export the file so.'
        else:
            detail = (
                "a quoted value is not closed, or has text after its closing quote mark. "
                "Mend it, or set `quoting: false` if quote marks are just text in this file."
            )
        if self._block.lines > start or (raw.count(b'"') - raw.count(b'\\"')) % 2:
            # Nobody can tell where this row ends, so the lines after it cannot be trusted either.
            raise UnreadableError(detail, start)
        return Fault("bad_quoting", detail, self._source.original(raw))
