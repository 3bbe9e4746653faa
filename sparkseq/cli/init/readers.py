"""How to read a file: its source op with the options, and the parser that the op will use."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, BinaryIO

from sparkseq.cli.init.fields import Field, choose_fields, json_fields
from sparkseq.cli.init.files import FORMATS, suffix
from sparkseq.errors import ConfigError, DataError
from sparkseq.formats.base import Block, Parser, UnreadableError
from sparkseq.formats.batches import Fault
from sparkseq.formats.csv.dialect import Dialect, find_dialect, fold
from sparkseq.formats.csv.parser import CsvParser
from sparkseq.formats.decoding import Decoded, codec_name
from sparkseq.formats.json.parser import JsonParser
from sparkseq.formats.json.values import read_values
from sparkseq.formats.text import TextParser
from sparkseq.storage.paths import locate

_RECORDS_SEEN = 200


@dataclass(frozen=True)
class Reader:
    op: str
    parser: Parser
    options: dict[str, Any] = field(default_factory=dict)  # all but `path`
    joined: str | None = None  # a column that is read as `parts`, a list of strings
    other_fields: Sequence[str] = ()


@contextmanager
def opened(file: str) -> Iterator[BinaryIO]:
    try:
        with locate(file).open() as stream:
            yield stream
    except OSError as error:
        raise DataError(f"cannot read {file}: {error.strerror}.") from None
    except UnreadableError as error:
        raise DataError(f"{file}{f':{error.line}' if error.line else ''}: {error}") from None


def choose_reader(file: str, asked: Sequence[str], encoding: str, *, is_paired: bool) -> Reader:
    try:
        encoding = codec_name(encoding)
    except LookupError:
        raise ConfigError(f"unknown encoding {encoding!r}. Try utf-8, latin-1 or cp1252.") from None
    with opened(file) as stream:
        block = Block(file)
        source = Decoded(stream, block, encoding)
        if not source.head.decode(errors="replace").lstrip("\ufeff").strip():
            raise DataError(f"{file} holds no text.")
        kind = None if is_paired else FORMATS.get(suffix(file)) or _format_of(source.head)
        if kind == "jsonl":
            values = islice(read_values(source, block, TextParser().max_line_bytes), _RECORDS_SEEN)
            reader = _json_reader(file, [(line, value) for line, _, value in values], asked)
        elif kind == "csv":
            reader = _csv_reader(file, source.head, asked)
        elif asked:
            raise ConfigError(f"--field is for JSONL, CSV and TSV, but {file} is plain text.")
        else:
            reader = Reader("read_text", TextParser())
    options = reader.options if encoding == "utf-8" else {**reader.options, "encoding": encoding}
    return replace(reader, parser=replace(reader.parser, encoding=encoding), options=options)


def _format_of(head: bytes) -> str | None:
    lines = [line for line in head.decode(errors="replace").lstrip("\ufeff").split("\n") if line.strip()]
    lines = lines[:-1][:_RECORDS_SEEN] or lines  # the last may be cut short
    if all(re.match(r'\{\s*"', line) for line in lines):
        return "jsonl"
    tabs = {line.strip().count("\t") for line in lines}
    return "csv" if len(tabs) == 1 and tabs != {0} else None


def _columns(chosen: Sequence[Field]) -> dict[str, Field]:
    return dict(zip(["text"] if len(chosen) == 1 else ["encoder", "decoder"], chosen, strict=True))


def _json_reader(file: str, records: list[tuple[int, Any]], asked: Sequence[str]) -> Reader:
    if records and all(isinstance(value, Fault) for _, value in records):
        raise DataError(f"{file}:{records[0][0]}: {records[0][1].detail}")
    fields = json_fields(value for _, value in records if not isinstance(value, Fault))
    chosen = choose_fields(fields, asked, file)
    columns, joined = {}, None
    for name, each in _columns(chosen).items():
        # A list of inputs is most often one text's sentences, and a list of outputs is alternatives.
        if each.is_list and name != "decoder":
            columns["parts"], joined = each.name, name
        else:
            columns[name] = f"{each.name}[0]" if each.is_list else each.name
    others = [each.name for each in fields if each not in chosen]
    return Reader(
        "read_jsonl", JsonParser(columns=tuple(columns.items())), {"columns": columns}, joined, others
    )


def _csv_reader(file: str, head: bytes, asked: Sequence[str]) -> Reader:
    options: dict[str, Any] = {}
    if re.match(rb'(\xef\xbb\xbf)?"[\w ]*"(\t"[\w ]*")+\r?\n', head):
        options["quoting"] = True
    layout = find_dialect(file, head, **options)
    if not layout.rows:
        raise DataError(f"{file} holds no rows.")
    has_header = _has_header(layout, asked)
    if not has_header:
        options["header"] = False
        layout = find_dialect(file, head, **options)
    options["delimiter"] = layout.delimiter
    names = [cell.strip() if has_header else "" for cell in layout.rows[0].cells]
    folded = list(map(fold, names))
    keys = [name if fold(name) and folded.count(fold(name)) == 1 else at for at, name in enumerate(names)]
    rows = [row.cells for row in layout.rows[has_header:] if len(row.cells) == layout.width]
    fields = [Field(str(key), [row[at] for row in rows if row[at]]) for at, key in enumerate(keys)]
    chosen = choose_fields(fields, asked, file)
    columns = {name: keys[fields.index(each)] for name, each in _columns(chosen).items()}
    parser = CsvParser(columns=tuple(columns.items()), **options)
    others = [each.name for each in fields if each not in chosen]
    return Reader("read_csv", parser, {"columns": columns, **options}, other_fields=others)


def _has_header(layout: Dialect, asked: Sequence[str]) -> bool:
    """Names are short, and are neither numbers nor sentences."""
    cells = [cell.strip() for cell in layout.rows[0].cells]
    if any(not name.isdecimal() for name in asked):
        return True
    # Names of several words mostly share one, as in "source text" and "target text"; translations do not.
    words = [set(cell.casefold().split()) for cell in cells]
    if layout.delimiter == "\t" and min(map(len, words)) > 1 and not set.intersection(*words):
        return False
    return all(len(cell) <= 40 and len(cell.split()) <= 4 for cell in cells) and not any(
        re.search(r"[.!?。\uff01\uff1f…]$|^[\d.]+$", cell) for cell in cells
    )
