"""Joins a CSV file's lines into rows, and splits them into cells."""

from __future__ import annotations

import csv
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.batches import Fault
from sparkseq.formats.csv.dialect import Dialect
from sparkseq.formats.decoding import Decoded
from sparkseq.formats.lines import too_long, whole_lines, without_marks

_HIDDEN_CR = "\ud800"  # never in decoded text; keeps the csv module from ending a row at a lone CR
_QUOTED_CELL = re.compile(rb'(?m)(?:^|\t)"(?=[^\t\n]*"")[^\t\n]*"(?:\t|\r*$)')

# Where a row starts, its bytes without the last line end, and its cells.
RawRow = tuple[int, bytes, list[str] | Fault]


class RowReader:
    def __init__(
        self, source: Decoded, block: Block, dialect: Dialect, max_bytes: int, *, header: bool
    ) -> None:
        self._source, self._block, self._dialect, self._max_bytes = source, block, dialect, max_bytes
        self.width = dialect.width  # for the caller to correct, once it has the whole first row
        self._has_header = header
        self._is_spaced = header and dialect.is_spaced
        self.warns_of_quotes = False  # once, of a quoted cell in a file where quote marks are text
        self._end = dialect.line_end.encode()
        self._runs = whole_lines(source, block, max_bytes, self._end)
        self._lines: deque[bytes] = deque()
        self._blanks = range(0)  # in a single column: the empty lines since the last value
        block.lines = 0
        if csv.field_size_limit() <= max_bytes:
            csv.field_size_limit(max_bytes + 1)

    def rows(self) -> Iterator[RawRow | pa.Table]:
        """A table is a run of good rows, one a line, that ends at `block.lines`. It is never first."""
        for run in self._runs:
            if (table := self._regular_rows(run)) is not None:
                self._block.lines += len(table)
                yield table
                continue
            self._lines.extend(run.split(self._end)[:-1])
            while self._lines:
                yield from self._row(self._take_line())
        for number in self._blanks:
            self._block.skip("empty_row", number)

    def _regular_rows(self, run: bytes) -> pa.Table | None:
        """Arrow parses many times as fast, but is given only what it is sure to read as `_row` would."""
        dialect = self._dialect
        if (
            self._block.lines < dialect.rows[0].line
            or self._blanks
            or self._is_spaced
            or self._end != b"\n"
            or not dialect.delimiter.isascii()
            or len(run) > self._max_bytes
            or b"\0" in run
            or (BOM_UTF8[:1] in run and BOM_UTF8 in run)
            or (b"\r" in run and run.count(b"\r") != run.count(b"\r\n"))
            or (dialect.quoting and b'"' in run and not _is_well_quoted(run, dialect.delimiter))
            or self._looks_quoted(run)
        ):
            return None
        names = [str(index) for index in range(self.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(run),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(run) + 1),
                pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, quote_char=dialect.quoting and '"'),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        # Rows that may be empty, or the header again.
        odd = pc.ascii_lower(pa.array(["", *(cell.strip(" \t") for cell in dialect.rows[0].cells)]))
        ends = (pc.ascii_lower(pc.ascii_trim(table[name], " \t")) for name in (names[0], names[-1]))
        first, last = (pc.is_in(cells, odd) for cells in ends)
        return table if len(table) == run.count(b"\n") and not pc.any(pc.and_(first, last)).as_py() else None

    def _looks_quoted(self, data: bytes) -> bool:
        return self.warns_of_quotes and b'""' in data and bool(_QUOTED_CELL.search(data))

    def _take_line(self) -> bytes:
        self._block.lines += 1
        line = self._lines.popleft()
        return without_marks(line) if line[:1] == BOM_UTF8[:1] else line

    def _row(self, line: bytes) -> Iterator[RawRow]:
        dialect, start = self._dialect, self._block.lines
        raw, is_above = line.rstrip(b"\r"), start < dialect.rows[0].line
        is_empty = len(raw) <= self._max_bytes and not raw.replace(dialect.delimiter.encode(), b"").strip(
            b" \t"
        )
        if is_above or is_empty:
            if self.width == 1 and not (is_above and self._has_header):
                self._blanks = range(self._blanks.start if self._blanks else start, start + 1)
            else:
                self._block.skip("empty_row" if is_empty else "title_row", start)
            return
        # Spreadsheets write an empty cell so, and skipping it would shift the pairs of a merge.
        yield from ((number, b"", [""]) for number in self._blanks)
        self._blanks = range(0)
        if dialect.quoting and raw.find(b'"', 0, self._max_bytes) >= 0:
            yield self._quoted_row(line)
        elif len(raw) > self._max_bytes:
            yield start, raw, too_long(raw, self._source, self._max_bytes)
        else:
            yield start, raw, self._source.fault(raw) or self._split(raw)

    def _split(self, raw: bytes) -> list[str]:
        if self._looks_quoted(raw):
            self.warns_of_quotes = False
            self._block.warnings.append(
                f"line {self._block.lines} looks quoted, but its quote marks were kept as text. If a "
                "spreadsheet or pandas wrote the file, set `quoting: true`; if not, `quoting: false`."
            )
        cells = raw.decode().split(self._dialect.delimiter)
        return [cell.lstrip(" ") for cell in cells] if self._is_spaced else cells

    def _quoted_row(self, first_line: bytes) -> RawRow:
        start = self._block.lines
        held: list[bytes] = []
        lines = self._lines_of_row(first_line, held)
        delimiter = self._dialect.delimiter
        try:
            cells = next(
                csv.reader(lines, delimiter=delimiter, skipinitialspace=self._is_spaced, strict=True)
            )
        except csv.Error:
            cells = None
        raw = self._end.join(held).rstrip(b"\r")
        if cells is None:
            return start, raw, self._quote_fault(raw, start)
        if b"\r" in raw:
            cells = [cell.replace(_HIDDEN_CR, "\r") for cell in cells]
        return start, raw, self._source.fault(raw) or cells

    def _lines_of_row(self, line: bytes, held: list[bytes]) -> Iterator[str]:
        """Gives the csv module as many lines as it asks for, and keeps them in `held`."""
        start, size = self._block.lines, 0
        while True:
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
            yield text + "\r" * (len(line) - len(body)) + self._dialect.line_end
            if not self._lines:
                self._lines.extend(next(self._runs, b"").split(self._end)[:-1])
            if not self._lines:
                return
            line = self._take_line()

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


def _is_well_quoted(run: bytes, delimiter: str) -> bool:
    """Whether each quoted value is closed on its line, right before a delimiter or the line's end."""
    code = rf"\x{ord(delimiter):02x}"
    value = rf'"(?:[^"\n]|"")*"|[^"\n{code}][^\n{code}]*|'
    return pc.match_substring_regex(pa.scalar(run), rf"\A(?:(?:{value})(?:{code}|\r?\n))*\z").as_py()
