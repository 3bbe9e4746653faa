"""Translation memories in TMX: a row for each unit that has both languages."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO
from xml.parsers import expat

import pyarrow as pa

from sparkseq.formats.base import Block, Parser, UnreadableError
from sparkseq.formats.batches import Fault, Record, in_batches
from sparkseq.formats.compression import as_stream, peek, plain_chunks
from sparkseq.formats.decoding import UTF8, Decoded, codec_name
from sparkseq.formats.lines import KEPT_BYTES, too_long, without_marks

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)""")
_UNIT_START, _UNIT_END = re.compile(rb"<tu[\s/>]"), re.compile(rb"</tu\s{0,50}>")
_LONGEST_END = 55
_NATIVE_CODE = frozenset(["bpt", "ept", "it", "ph", "ut"])  # they hold the original format's markup
_MOST_LANGUAGES = 1000


def language_code(text: str) -> str:
    return text.strip().lower().replace("_", "-")


@dataclass
class Languages:
    """A file's facts: how many texts have each code, and how many of them each side took."""

    found: Counter[str] = field(default_factory=Counter)
    taken: Counter[tuple[str, str]] = field(default_factory=Counter)
    source: str = ""  # as the header says


@dataclass(frozen=True, kw_only=True)
class TmxParser(Parser):
    codes: tuple[str, str]  # from `language_code`

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([("encoder", pa.string()), ("decoder", pa.string())])

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        return in_batches(self.schema, filter(None, self.units(stream, block)))

    def units(self, stream: BinaryIO, block: Block) -> Iterator[Record | None]:
        """None for a unit that lacks a language."""
        block.facts = Languages()
        head, chunks = peek(plain_chunks(stream))
        encoding = _declared_encoding(head, block) if codec_name(self.encoding) == UTF8 else self.encoding
        return self._records(Decoded(as_stream(chunks), block, encoding), block)

    def _records(self, source: Decoded, block: Block) -> Iterator[Record | None]:
        """Expat gets one unit at a time, so that a new parser can go on after a broken one."""
        document, limit = _Document(block.facts), self.max_line_bytes
        for line, piece, is_last in _pieces(source, block, limit):
            start = _UNIT_START.search(piece)
            own_line = line + piece.count(b"\n", 0, start.start() if start else 0)
            is_long = len(piece) + document.pending > limit
            problem = document.feed(piece[:KEPT_BYTES] if is_long else piece, is_last and not is_long)
            if problem and (is_last or not document.in_body):
                raise _refusal(problem, source.fault(piece), line, is_last)
            if is_long and not document.in_body:
                raise UnreadableError(f"no unit ends within max_line_bytes ({limit:,}). Is it TMX?", line)
            if is_long or problem:
                if problem and not is_long:
                    fault = source.fault(piece) or Fault("invalid_xml", problem[1], source.original(piece))
                else:
                    fault = too_long(piece, source, limit, "unit")
                yield own_line, len(piece), fault
                document = _Document(block.facts, b"<tmx><body>")
            for variants in document.take_units():
                if (pair := self._pair(variants, block)) is None:
                    block.skip("missing_language", own_line)
                    yield None
                elif isinstance(pair, str):
                    yield own_line, len(piece), Fault("ambiguous_language", pair, source.original(piece))
                else:
                    yield own_line, len(piece), pair

    def _pair(self, variants: list[tuple[str, str]], block: Block) -> list[str] | str | None:
        """A unit's two texts; or why it is a bad record; or None if it lacks a language."""
        sides = []
        for wanted, other in (self.codes, self.codes[::-1]):
            # With `pt` and `pt-BR` as the sides, a variant belongs to the one that is nearer.
            sides.append(
                [variant for variant in variants if variant[0] == wanted]
                or [
                    (code, text)
                    for code, text in variants
                    if _is_kind_of(code, wanted) and not (_is_kind_of(code, other) and other > wanted)
                ]
            )
        if not all(sides):
            return None
        for wanted, own in zip(self.codes, sides, strict=True):
            if len(own) > 1 and len(codes := sorted({code for code, _ in own})) > 1:
                return f"{wanted!r} matches {' and '.join(codes)} in one unit. Give the full code of one."
        for wanted, own in zip(self.codes, sides, strict=True):
            if own[0][0] in block.facts.found:
                block.facts.taken[wanted, own[0][0]] += 1
            warning = len(own) > 1 and f"some units have several texts in {wanted!r}, and the first is read."
            if warning and warning not in block.warnings:
                block.warnings.append(warning)
        return [own[0][1] for own in sides]


def _is_kind_of(code: str, wanted: str) -> bool:
    return code == wanted or code.startswith(f"{wanted}-")


def _declared_encoding(head: bytes, block: Block) -> str:
    declared = _DECLARED.match(head)
    try:
        name = codec_name(declared[1].decode()) if declared else UTF8
    except LookupError:
        raise UnreadableError(
            "it declares an encoding that Python does not know. Set `encoding`.", 1
        ) from None
    if name.startswith(("utf-16", "utf-32", "ascii")):  # not so, or no matter: the declaration was legible
        return UTF8
    with contextlib.suppress(UnicodeError):
        if name != UTF8 and not head[: head.rfind(b"<")].decode().isascii():
            block.warnings.append(f"it is read as {name}, as its first line says, but looks like UTF-8.")
    return name


def _pieces(source: Decoded, block: Block, limit: int) -> Iterator[tuple[int, bytes, bool]]:
    """The file cut after each `</tu>`: a piece's first line, its bytes, and whether it is the last.

    Of a piece that is over the limit, only the start is given.
    """
    held, line, is_skipping = bytearray(), 1, False
    for chunk in source.chunks:
        start, searched = 0, max(len(held) - _LONGEST_END, 0)
        held += chunk
        for stop in [found.end() for found in _UNIT_END.finditer(held, searched)]:
            block.lines = line + held.count(b"\n", start, stop)
            if not is_skipping:
                yield line, bytes(held[start:stop]), False
            start, line, is_skipping = stop, block.lines, False
        if is_skipping or len(held) - start > limit + _LONGEST_END:
            stop = max(len(held) - _LONGEST_END, start)
            block.lines = line + held.count(b"\n", start, stop)
            if not is_skipping:
                yield line, bytes(held[start:stop]), False
            start, line, is_skipping = stop, block.lines, True
        del held[:start]
    if block.lines or without_marks(bytes(held)).strip():
        block.lines = line + held.count(b"\n", 0, len(held) - 1)
        yield line, bytes(held), True


def _refusal(problem: tuple[int, str], fault: Fault | None, line: int, is_last: bool) -> UnreadableError:
    advice = " If the file is cut off, download it again." * is_last
    return UnreadableError((fault.detail if fault else problem[1]) + advice, line + problem[0])


class _Broken(Exception):
    """What is well-formed so far, but cannot be read."""


class _Document:
    """Collects each unit's texts from expat, and lets it expand no entity and fetch no DTD."""

    def __init__(self, languages: Languages, start: bytes = b"") -> None:
        self.in_body = False
        self.pending = 0  # the bytes since the last unit, which expat may be holding
        self._languages, self._fed, self._has_root = languages, 0, False
        self._units: list[list[tuple[str, str]]] = []
        self._variants: list[tuple[str, str]] | None = None  # inside a unit
        self._code, self._native = "", 0
        self._texts: list[str] | None = None  # inside a segment
        self._parser = parser = expat.ParserCreate(UTF8)
        parser.buffer_text = True
        parser.UseForeignDTD()  # so that an unknown entity is reported with its name
        parser.StartElementHandler, parser.EndElementHandler = self._open, self._close
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler, parser.SkippedEntityHandler = _refuse_declaration, _refuse_reference
        self.feed(start, False)

    def feed(self, piece: bytes, is_last: bool) -> tuple[int, str] | None:
        """If the piece is broken: after how many line ends, and how."""
        data = piece if self._fed else without_marks(piece).lstrip()
        self._fed += len(data)
        self.pending += len(data)
        try:
            self._parser.Parse(data, is_last)
        except (expat.ExpatError, _Broken) as error:
            at = max(len(piece) - (self._fed - self._parser.ErrorByteIndex), 0)
            near = piece[max(at - 20, 0) : at + 20].decode(errors="ignore")
            is_xml = isinstance(error, _Broken)
            cause = str(error) if is_xml else f"it is not valid XML: {str(error).rpartition(': line')[0]}"
            return piece.count(b"\n", 0, at), f"{cause}, near {near!r}."
        return None

    def take_units(self) -> list[list[tuple[str, str]]]:
        units, self._units = self._units, []
        return units

    def _open(self, name: str, attributes: dict[str, str]) -> None:
        if self._texts is not None and name not in ("tu", "tuv", "seg"):
            self._native += bool(self._native) or name in _NATIVE_CODE
        elif name == "tu" and self._variants is None:
            self._variants, self._code = [], ""
        elif name == "tu" or self._texts is not None:
            raise _Broken(f"a <{name}> starts before the one before it has ended")
        elif name == "tuv":
            self._code = language_code(attributes.get("xml:lang") or attributes.get("lang", ""))
        elif name == "seg" and self._variants is not None:
            self._texts = []
        elif not self._has_root:
            if name != "tmx":
                raise UnreadableError(f"this is XML with the root <{name[:40]}>, and not TMX.")
            self._has_root = True
        elif name == "header":
            self._languages.source = language_code(attributes.get("srclang", ""))
        elif name == "body":
            self.in_body = True

    def _text(self, text: str) -> None:
        if self._texts is not None and not self._native:
            self._texts.append(text)

    def _close(self, name: str) -> None:
        if self._native:
            self._native -= 1
        elif name == "seg" and self._texts is not None and self._variants is not None:
            self._variants.append((self._code, "".join(self._texts)))
            self._texts, found = None, self._languages.found
            if len(found) < _MOST_LANGUAGES or self._code in found:
                found[self._code] += 1
        elif name == "tu" and self._variants is not None:
            self._units.append(self._variants)
            self._variants, self.pending = None, 0
        elif name == "body":
            self.in_body = False


def _refuse_declaration(name: str, *_: object) -> None:
    raise UnreadableError(
        f"it declares the entity {name[:40]!r}, and entities are never expanded. If you trust the file, "
        "expand them first, as with `xmllint --noent --dropdtd`."
    )


def _refuse_reference(name: str, _: object) -> None:
    raise _Broken(f"XML has no entity &{name[:40]};")
