"""Finds a CSV file's delimiter and header from its first lines."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sparkseq.errors import suggest
from sparkseq.formats.base import HEAD_BYTES, UnreadableError

DELIMITERS = ("\t", ",", ";", "|")
MAX_TITLE_ROWS = 20
_SAMPLE_ROWS = 200

_USUAL_NAME = re.compile(
    r"((source|target|src|tgt|trg|text|sentence|id|label|score|title|split|encoder|decoder|english"
    r"|translation|question|answer|prompt|response|completion|instruction|input|output) ?\d? ?)+"
)


class CsvRow(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool
    line_end: str
    rows: list[CsvRow]  # a sample, from the header (or else the first row) on, without empty rows
    has_title: bool = False

    @property
    def width(self) -> int:
        return len(self.rows[0].cells) if self.rows else 0

    @property
    def agreement(self) -> float:
        """The share of the sample that is as wide as its first row."""
        return sum(len(row.cells) == self.width for row in self.rows) / max(1, len(self.rows))

    @property
    def is_spaced(self) -> bool:
        """Whether the first row has a space after each delimiter, as typed files do."""
        later = self.rows[0].cells[1:]
        return self.delimiter != "\t" and bool(later) and all(cell.startswith(" ") for cell in later)

    def from_row(self, index: int) -> Dialect:
        return Dialect(self.delimiter, self.quoting, self.line_end, self.rows[index:], has_title=index > 0)


def find_dialect(
    name: str,
    head: bytes,
    *,
    fields: Sequence[str] = (),
    delimiter: str | None = None,
    header: bool = True,
    quoting: bool | None = None,
) -> Dialect:
    """`head` is the file's start in UTF-8, and `fields` are names that the header must hold."""
    usual = usual_delimiter(name)
    if delimiter is None and usual == "\t" and not header:
        delimiter = usual
    candidates = [delimiter] if delimiter else sorted(DELIMITERS, key=lambda each: each != usual)
    dialects = [
        _sample(head, each, each != "\t" if quoting is None else quoting, header) for each in candidates
    ]
    if not dialects[0].rows:
        if len(head) >= HEAD_BYTES:
            raise UnreadableError(
                f"there is no row in its first {HEAD_BYTES:,} bytes. Remove the empty ones."
            )
        return dialects[0]
    if fields and (dialect := _with_header_of(fields, dialects)):
        return dialect
    dialect = _most_regular([_below_title(each) if header else each for each in dialects])
    first = dialect.rows[0]
    if header and quoting is None and not dialect.quoting and all(map(_is_quoted, first.cells)):
        raise UnreadableError(
            "the header's names are in quote marks, which are text in a tab-separated file. "
            "Set `quoting: true`.",
            first.line,
        )
    return dialect


def starts_with_names(dialect: Dialect) -> bool:
    """Names are short, and are neither numbers nor sentences."""
    cells = [cell.strip() for cell in dialect.rows[0].cells]
    # A value that comes again below, such as `train`, is no name.
    below = [row.cells for row in dialect.rows[1:] if row.cells != dialect.rows[0].cells]
    if any(cell and sum(row[at : at + 1] == [cell] for row in below) > 1 for at, cell in enumerate(cells)):
        return False
    # Names of several words mostly share one, as in "source text" and "target text"; translations do not.
    words = [set(cell.casefold().split()) for cell in cells]
    if dialect.delimiter == "\t" and min(map(len, words)) > 1 and not set.intersection(*words):
        return False
    return all(len(cell) <= 40 and len(cell.split()) <= 4 for cell in cells) and not any(
        re.search(r"[.!?。\uff01\uff1f…]$|^[\d.]+$", cell) for cell in cells
    )


def starts_with_usual_names(dialect: Dialect) -> bool:
    """Stricter, since a pair of titles or of words looks like any other names."""
    cells = [fold(cell) for cell in dialect.rows[0].cells]
    if len(cells) > 1 and cells == [*map(str, range(len(cells)))]:  # as pandas names them
        return True
    if not starts_with_names(dialect):  # which also keeps long cells from the pattern
        return False
    are_languages = all(re.fullmatch("[a-z]{2}", cell) for cell in cells) and len({*cells}) == len(cells) > 1
    return are_languages or 2 * len({cell for cell in cells if _USUAL_NAME.fullmatch(cell)}) > len(cells)


def usual_delimiter(name: str) -> str:
    return "\t" if re.search(r"\.(tsv|tab)(\.\w+)?$", name, re.IGNORECASE) else ","


def fold(name: str) -> str:
    """What is left of a header name without case, and with spaces and underscores alike."""
    return " ".join(name.replace("_", " ").casefold().split())


def field_index(field: str | int, header: CsvRow) -> int:
    """Where a field is in the header. An exact name beats one in another case or spacing."""
    if isinstance(field, int):
        if field >= len(header.cells):
            raise UnreadableError(
                f"there is no field {field}: the first row has {len(header.cells)}, numbered from 0. "
                "Check `columns` and `delimiter`.",
                header.line,
            )
        return field
    found = [i for i, cell in enumerate(header.cells) if cell == field]
    found = found or [i for i, cell in enumerate(header.cells) if fold(cell) == fold(field)]
    if not found:
        raise UnreadableError(
            f"the header has no field {field!r}. {suggest(field, _names(header))} "
            "If the file has no header, set `header: false` and give fields by number.",
            header.line,
        )
    if len(found) > 1:
        raise UnreadableError(
            f"the header has {field!r} more than once. "
            f"Give the one you mean by number in `columns`: {' or '.join(map(str, found))}.",
            header.line,
        )
    return found[0]


def _sample(head: bytes, delimiter: str, quoting: bool, header: bool) -> Dialect:
    text = head.decode(errors="replace").replace("\0", "\ufffd")
    # Excel for Mac ends rows at CR. Without a header, a CR in the first row may well be text.
    ends_at_cr = re.match(r"[^\r\n]*\r(?!\r*\n)", text) and (header or "\n" not in text)
    line_end = "\r" if ends_at_cr else "\n"
    lines = [re.sub("[\r\n]", " ", line.rstrip("\r").lstrip("\ufeff")) for line in text.split(line_end)]
    reader = csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE)
    rows, line = [], 1
    for cells in reader:
        if lines[line - 1].strip(f" \t{delimiter}"):
            rows.append(CsvRow(line, cells))
        line = reader.line_num + 1
        if len(rows) > _SAMPLE_ROWS:
            break
    if len(head) >= HEAD_BYTES and len(rows) > 1:
        rows.pop()  # it may be cut short
    return Dialect(delimiter, quoting, line_end, rows)


def _with_header_of(fields: Sequence[str], dialects: list[Dialect]) -> Dialect | None:
    wanted = set(map(fold, fields))
    found = [
        (dialect.from_row(index), dialect.rows[:index])
        for dialect in dialects
        for index, row in enumerate(dialect.rows[: MAX_TITLE_ROWS + 1])
        if wanted <= set(map(fold, row.cells))
    ]
    if not found:
        return None
    table, above = min(found, key=lambda each: (each[0].rows[0].line, -each[0].width))
    if start := _start_of_table(above, table):
        missing = next(field for field in fields if fold(field) not in map(fold, start.cells))
        raise UnreadableError(
            f"the header has no field {missing!r}. {suggest(missing, _names(start))} "
            f"If the real header is line {table.rows[0].line}, remove the rows above it.",
            start.line,
        )
    return table


def _start_of_table(above: list[CsvRow], table: Dialect) -> CsvRow | None:
    """The first of the rows above a supposed header that look like part of its table, and not a title."""
    header = table.rows[0]
    alike = [row for row in above if len(row.cells) == table.width]
    if table.width == 1:
        touches = alike and alike[-1].line + 1 == header.line
        return alike[0] if touches and (len(alike) > 1 or re.fullmatch(r"\w+", alike[0].cells[0])) else None
    # Spreadsheets pad a title with empty cells.
    alike = [row for row in alike if _filled_cells(row) > max(1, _filled_cells(header) / 2)]
    if len(alike) == 1 and table.delimiter != "\t" and not table.is_spaced and _is_phrase(alike[0]):
        return None
    return alike[0] if alike else None


def _filled_cells(row: CsvRow) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _is_phrase(row: CsvRow) -> bool:
    """Whether the row is words with punctuation between them, as in `Pairs, second export`."""
    is_spaced = all(cell.startswith(" ") for cell in row.cells[1:])
    return is_spaced and any(len(cell.split()) > 1 for cell in row.cells)


def _names(header: CsvRow) -> list[str]:
    return [cell.strip()[:40] for cell in header.cells[:30]]


def _below_title(dialect: Dialect) -> Dialect:
    """Skips rows that hold only a first cell, if a regular table of several columns follows."""
    rows = dialect.rows
    index = next((i for i, row in enumerate(rows) if any(cell.strip() for cell in row.cells[1:])), 0)
    if not 0 < index <= MAX_TITLE_ROWS:
        return dialect
    table = dialect.from_row(index)
    # One word right above the rows is more likely the header of a single column.
    line, cells = rows[0]
    is_name = len(cells) <= 2 and re.fullmatch(r"\w+", cells[0]) and rows[1].line == line + 1
    return table if not is_name and len(table.rows) > 1 and table.agreement > 0.9 else dialect


def _most_regular(dialects: list[Dialect]) -> Dialect:
    def score(dialect: Dialect) -> tuple[bool, bool, float, bool]:
        return dialect.agreement > 0.5, not dialect.has_title, dialect.agreement, dialect.delimiter == "\t"

    tables = sorted((dialect for dialect in dialects if dialect.width > 1), key=score, reverse=True)
    if len(tables) > 1 and score(tables[0]) == score(tables[1]):
        raise UnreadableError(
            f"the delimiter could be {tables[0].delimiter!r} or {tables[1].delimiter!r}. Set `delimiter`.",
            tables[0].rows[0].line,
        )
    return tables[0] if tables else dialects[0]


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'
