"""How a CSV or TSV file is written, and its fields."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from sparkseq.cli.init.fields import Field
from sparkseq.cli.init.notes import doubt
from sparkseq.errors import DataError
from sparkseq.formats.base import HEAD_BYTES
from sparkseq.formats.csv.dialect import find_dialect, fold, starts_with_names

_QUOTED_CELL = re.compile(r'(?:^|(?<=\t))"([^"]*(?:""[^"]*)*)"(?=\t|\r?$)', re.MULTILINE)


def table_fields(
    file: str, start: bytes, asked: Sequence[str], notes: list[str]
) -> tuple[dict[str, Any], list[Field], dict[str, str | int]]:
    """The options of `read_csv`, the fields, and what `columns` calls each. `start` is whole lines."""
    options: dict[str, Any] = {}
    head = start[:HEAD_BYTES]
    if b'"' in start and find_dialect(file, head, quoting=_has_quoted_header(head)).delimiter == "\t":
        options["quoting"] = _is_quoted(start.decode(errors="replace").lstrip("\ufeff"), notes)
    dialect = find_dialect(file, head, **options)
    if not dialect.rows:
        raise DataError(f"{file} holds no rows.")
    has_header = any(not name.isdecimal() for name in asked) or starts_with_names(dialect)
    if has_header:
        notes.append(
            "The first row is taken as a header. If it is data, set header: false and number the fields."
        )
    else:
        notes.append(
            "The first row looks like data, so fields go by number. If it is a header, set header: true."
        )
        options["header"] = False
        dialect = find_dialect(file, head, **options)
    options["delimiter"] = dialect.delimiter
    names = [cell.strip() if has_header else "" for cell in dialect.rows[0].cells]
    folded = list(map(fold, names))
    keys = [name if fold(name) and folded.count(fold(name)) == 1 else at for at, name in enumerate(names)]
    rows = [row.cells for row in dialect.rows[has_header:] if len(row.cells) == dialect.width]
    fields = [Field(str(key), [row[at] for row in rows if row[at]]) for at, key in enumerate(keys)]
    return options, fields, {str(key): key for key in keys}


def _has_quoted_header(head: bytes) -> bool | None:
    return True if re.match(rb'(\xef\xbb\xbf)?"[^"\n]*"(\t"[^"\n]*")*\r?\n', head) else None


def _is_quoted(text: str, notes: list[str]) -> bool:
    """Whether the quote marks of a tab-separated file enclose values, or are part of the text."""
    cells = _QUOTED_CELL.findall(text)
    rest = _QUOTED_CELL.sub("", text)
    # A writer that quotes leaves no quote mark outside its cells, and doubles those inside.
    strays, doubled = rest.count('"') // 2, sum('""' in cell for cell in cells)
    rows, lines = ([line for line in each.split("\n") if line.strip("\r")] for each in (rest, text))
    mends_rows = len({row.count("\t") for row in rows}) < len({line.count("\t") for line in lines})
    is_quoted = doubled > strays or (not strays and (mends_rows or len(cells) >= len(rows) - 1))
    is_quoted = is_quoted or (not strays and bool(_has_quoted_header(text[:HEAD_BYTES].encode())))
    if (strays and doubled) or (cells and not strays and not is_quoted):
        note = (
            "Some values are in quote marks, and the file does not show whether those are part of the text "
            "(quoting: false) or only enclose it (quoting: true). Check `quoting`."
        )
        notes.append(doubt(note))
    return is_quoted
