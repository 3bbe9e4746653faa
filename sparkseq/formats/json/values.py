"""A JSON file's records as Python values: one a line, the items of an array, or indented objects."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from sparkseq.formats import batches
from sparkseq.formats.base import HEAD_BYTES, Block, UnreadableError
from sparkseq.formats.batches import Fault
from sparkseq.formats.decoding import Decoded
from sparkseq.formats.json.shape import WrittenFloat
from sparkseq.formats.lines import read_lines

MAX_DEPTH = 100
_TOO_DEEP = (
    f"the JSON is nested more than {MAX_DEPTH} levels deep. Flatten it, or store that part as a string."
)

_RUN_ROWS = 2048
_DECODER = json.JSONDecoder(parse_float=WrittenFloat)
_SPACE = re.compile("[ \t\r\n\ufeff]*")
_LOOKAHEAD = 16  # longer than any token that could be mistaken for another when cut, such as -Infinity

# Where a record starts, its text, and its value or a Fault.
PlacedValue = tuple[int, str, Any]
_Parsed = TypeVar("_Parsed")


class RecordRun(NamedTuple):
    """Some PlacedValues, and never none, by column."""

    lines: Sequence[int]
    texts: Sequence[str]
    values: Sequence[Any]


def starts_as_lines(head: bytes) -> bool:
    """Whether this is surely one record a line, judging by no more than the first line that is not blank."""
    return not re.match(r"\[|\{[ \t\r]*\n|$", _start(head))


def read_values(source: Decoded, block: Block, max_bytes: int) -> Iterator[PlacedValue]:
    for run in read_runs(source, block, max_bytes):
        yield from zip(*run, strict=True)


def read_runs(source: Decoded, block: Block, max_bytes: int) -> Iterator[RecordRun]:
    return offer_runs(source, block, max_bytes, lambda numbers, lines: None)


def offer_runs(
    source: Decoded, block: Block, max_bytes: int, parse: Callable[[range, pa.Array], _Parsed | None]
) -> Iterator[RecordRun | _Parsed]:
    """`parse` is offered each run of lines first, with their numbers."""
    is_blank = len(source.head) < HEAD_BYTES and not _start(source.head)  # so is the head of a later block
    if is_blank or starts_as_lines(source.head) or _is_lines_of_lists(source.head):
        return _line_runs(source, block, max_bytes, parse)
    return in_runs(_Document(source, block, max_bytes).values())


def _start(head: bytes) -> str:
    return head.decode(errors="replace").lstrip(" \t\r\n\ufeff")


def _is_lines_of_lists(head: bytes) -> bool:
    first, _, rest = _start(head).partition("\n")
    try:
        _DECODER.decode(first)
    except (ValueError, RecursionError):
        return False
    return bool(rest.strip())


def _line_runs(
    source: Decoded, block: Block, max_bytes: int, parse: Callable[[range, pa.Array], _Parsed | None]
) -> Iterator[RecordRun | _Parsed]:
    for first, lines, faults in read_lines(source, block, max_bytes):
        for start in range(0, len(lines), _RUN_ROWS):
            run = lines.slice(start, _RUN_ROWS)
            numbers = range(first + start, first + start + len(run))
            if parsed := parse(numbers, run):
                yield parsed
                continue
            texts = run.to_numpy(zero_copy_only=False).tolist()
            if None not in texts and (values := _whole_values(texts)):
                yield RecordRun(numbers, texts, values)
                continue
            found = [
                (number, text or "", faults.get(number - first) or _line_value(text, source))
                for number, text in zip(numbers, texts, strict=True)
                if text is None or text.strip()
            ]
            for number, text in zip(numbers, texts, strict=True):
                if text is not None and not text.strip():
                    block.skip("blank_line", number)
            if found:
                yield RecordRun(*zip(*found, strict=True))


def _whole_values(texts: list[str]) -> Sequence[Any] | None:
    """The lines' values, if each line is exactly one good value."""
    try:
        values, ends = zip(*map(_DECODER.raw_decode, texts), strict=True)
    except (ValueError, RecursionError):
        return None
    return values if ends == tuple(map(len, texts)) and not any(map(_is_too_deep, texts, values)) else None


def _line_value(text: str, source: Decoded) -> Any:
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        return _too_deep(text, source)
    except ValueError as error:
        detail = f"{_describe(error)} Each line must hold one whole record."
        return Fault("invalid_json", detail, source.original(text.encode()))
    return _too_deep(text, source) if _is_too_deep(text, value) else value


def in_runs(values: Iterator[PlacedValue]) -> Iterator[RecordRun]:
    held, size = [], 0
    for value in values:
        held.append(value)
        size += len(value[1])
        if size >= batches.BATCH_BYTES or len(held) >= _RUN_ROWS:
            yield RecordRun(*zip(*held, strict=True))
            held, size = [], 0
    if held:
        yield RecordRun(*zip(*held, strict=True))


def _describe(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "a number has too many digits."
    near = error.doc[max(0, error.pos - 20) : error.pos + 20]
    return (
        f"this is not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}, near {near!r}."
    )


def _too_deep(text: str, source: Decoded) -> Fault:
    return Fault("too_deep", _TOO_DEEP, source.original(text.encode()))


def _is_too_deep(text: str, value: Any) -> bool:
    if len(text) <= 2 * MAX_DEPTH or text.count("[") + text.count("{") <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if type(each) in (list, dict)]
        if not containers:
            return False
        level = [item for each in containers for item in (each.values() if type(each) is dict else each)]
    return True


class _Document:
    """Streams records that are not one to a line. After broken syntax there is no finding the next one."""

    def __init__(self, source: Decoded, block: Block, max_bytes: int) -> None:
        self._source, self._block, self._max_bytes = source, block, max_bytes
        self._pieces = codecs.iterdecode(source.chunks, "utf-8", "surrogateescape")
        self._text = ""
        self._at = 0
        self._line = 1
        self._is_whole = False

    def values(self) -> Iterator[PlacedValue]:
        if self._next_character() == "[":
            yield from self._items()
            if self._next_character():
                raise UnreadableError(
                    "there is more text after the JSON array. A file holds one array, or one record a line.",
                    self._line,
                )
        while self._next_character():
            yield self._value()
        self._block.lines = self._line

    def _items(self) -> Iterator[PlacedValue]:
        self._at += 1
        if self._next_character() != "]":
            yield self._value()
            while self._next_character() == ",":
                self._at += 1
                yield self._value()
        if (found := self._next_character()) != "]":
            what = f"{found!r} stands where ',' or ']' should" if found else "the array is never closed"
            raise UnreadableError(
                f"this is not valid JSON: {what}. Check that the file is whole.", self._line
            )
        self._at += 1

    def _value(self) -> PlacedValue:
        self._next_character()
        line = self._line
        value, end = self._decode()
        text = self._text[self._at : end]
        self._advance(end)
        raw = text.encode(errors="surrogateescape")
        if len(raw) > self._max_bytes:
            raise self._too_long(line)
        if fault := self._source.fault(raw):
            return line, text, fault
        return line, text, _too_deep(text, self._source) if _is_too_deep(text, value) else value

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if self._is_whole or end + _LOOKAHEAD < len(self._text):
                    return value, end
            except RecursionError:
                raise UnreadableError(_TOO_DEEP, self._line) from None
            except ValueError as error:
                at = getattr(error, "pos", self._at)
                may_be_cut = at + _LOOKAHEAD >= len(self._text) or str(error).startswith("Unterminated")
                if self._is_whole or not may_be_cut:
                    line = self._line + self._text.count("\n", self._at, at)
                    raise UnreadableError(f"{_describe(error)} Check that the file is whole.", line) from None
            held = len(self._text) - self._at
            if held > self._max_bytes + _LOOKAHEAD:
                raise self._too_long(self._line)
            self._read(min(held, self._max_bytes - held))  # doubling keeps the retries linear

    def _too_long(self, line: int) -> UnreadableError:
        return UnreadableError(
            f"the record is longer than max_line_bytes ({self._max_bytes:,}). "
            "Raise that limit if it really is so long.",
            line,
        )

    def _next_character(self) -> str:
        """Moves past white space. Gives "" at the end of the file."""
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or self._is_whole:
                return self._text[self._at : self._at + 1]
            self._read(0)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read(self, more_than: int) -> None:
        pieces = [self._text[self._at :]]
        for piece in self._pieces:
            pieces.append(piece)
            more_than -= len(piece)
            if more_than < 0:
                break
        else:
            self._is_whole = True
        self._text, self._at = "".join(pieces), 0
