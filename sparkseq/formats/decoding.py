"""Plain bytes to UTF-8, and what is wrong with bytes that are not text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.batches import Fault
from sparkseq.formats.compression import compression_of, peek, plain_chunks, stored_chunks

UTF8 = "utf-8"

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: UTF8,
}

_UNPACK = "Unpack it and give the files inside."
_ENTER = "Leave it out, or read its members by spelling out its ending in `path`, as in corpus"
_LEAVE_OUT = "Convert it, or narrow `path` to leave it out."
_NOT_TEXT = {
    rb"PK(\x03\x04|\x05\x06)": f"a zip archive (or an Excel or Word file), not text. {_ENTER}.zip/*.txt.",
    rb"(?s).{257}ustar(\x00|  \x00)": f"a tar archive, not text. {_ENTER}.tar.gz/*.txt.",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive, not text. {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive, not text. {_UNPACK}",
    rb"PAR1\x15": "a Parquet file, not text. Read it with read_parquet.",
    rb"%PDF-\d\.\d\s*[\r\n]": f"a PDF file, not text. {_LEAVE_OUT}",
    rb"\xd0\xcf\x11\xe0\xa1\xb1": f"an old Excel or Word file, not text. {_LEAVE_OUT}",
    rb"\x89PNG\r\n|\xff\xd8\xff[\xdb-\xee]": f"an image, not text. {_LEAVE_OUT}",
    rb"version https://git-lfs\S+\r?\noid ": "a Git LFS pointer, not the data. Run `git lfs pull`.",
}
_CONTROL_BYTES = frozenset(range(32)) - frozenset(b"\t\n\v\f\r\x1b")


def codec_name(encoding: str) -> str:
    """Python's own name for a text encoding. Raises LookupError for anything else."""
    "a".encode(encoding)  # refuses codecs such as base64 too
    name = codecs.lookup(encoding).name
    return UTF8 if name == "utf-8-sig" else name


def is_plain_utf8(head: bytes, encoding: str) -> bool:
    """Whether the later blocks of a file that starts so can be read without having seen its start."""
    return (
        codec_name(encoding) == _encoding_of(head, encoding) == UTF8
        and compression_of(head) is None
        and _refusal(head, UTF8) is None
    )


class Decoded:
    """A block as chunks of UTF-8. Bytes that cannot be decoded come through as invalid UTF-8.

    So a parser finds them in the record that they spoil, and asks `fault` what to say.
    """

    def __init__(self, stream: BinaryIO, block: Block, encoding: str) -> None:
        self.encoding = UTF8
        self.head = b""  # the start of the file, in UTF-8; empty in later blocks
        if not block.is_first:
            self.chunks = stored_chunks(stream)
            return
        head, chunks = peek(plain_chunks(stream))
        self.encoding = _encoding_of(head, encoding)
        if refusal := _refusal(head, self.encoding):
            raise UnreadableError(f"this is {refusal}")
        self.head, self.chunks = (head, chunks) if self.encoding == UTF8 else peek(self._transcode(chunks))

    def fault(self, record: bytes) -> Fault | None:
        """Why these bytes from `chunks` are not text, if they are not."""
        if b"\0" in record:
            detail = (
                "it holds a NUL byte, so the file is damaged, binary, or UTF-16 without a byte-order mark. "
                "For the last, set `encoding: utf-16-le`."
            )
            return Fault("nul_byte", detail, self.original(record))
        try:
            record.decode()
        except UnicodeDecodeError as error:
            before = record[max(0, error.start - 30) : error.start].decode(errors="ignore")
            found = f"byte 0x{record[error.start]:02X}" if self.encoding == UTF8 else "a character"
            place = f"after {before!r}" if before else "at the start"
            detail = (
                f"{found} {place} is not valid {self.encoding.upper()}. "
                "Set `encoding` to the one that the file was saved in, such as cp1252 or latin-1."
            )
            problem = "invalid_utf8" if self.encoding == UTF8 else "invalid_encoding"
            return Fault(problem, detail, self.original(record))
        return None

    def original(self, record: bytes) -> bytes:
        """Bytes from `chunks` in the file's own encoding again."""
        if self.encoding == UTF8:
            return record
        # A record that was cut short may end inside a character, which this decoder holds back.
        text = codecs.getincrementaldecoder(UTF8)("surrogatepass").decode(record)
        return text.encode(self.encoding, self._errors)

    @property
    def _errors(self) -> str:
        return "surrogatepass" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def _transcode(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        try:
            for text in codecs.iterdecode(chunks, self.encoding, self._errors):
                yield text.encode(UTF8, "surrogatepass")
        except UnicodeError as error:
            raise UnreadableError(
                f"the file is not valid {self.encoding.upper()} ({getattr(error, 'reason', error)}). "
                "Check that it is whole, and set `encoding` to the one that it was saved in "
                "(UTF-16 without a byte-order mark is utf-16-le or utf-16-be)."
            ) from None


def _encoding_of(head: bytes, declared: str) -> str:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), codec_name(declared))


def kind_of_file(head: bytes) -> str | None:
    """What a file that starts so is and what to do with it, if it is of a known kind other than text."""
    return next((message for signature, message in _NOT_TEXT.items() if re.match(signature, head)), None)


def _refusal(head: bytes, encoding: str) -> str | None:
    # What holds of a short first block must hold of the whole head too, or cutting would matter.
    if kind := kind_of_file(head):
        return kind
    if encoding.startswith(("utf-16", "utf-32")):
        return None
    if re.match(rb"([^\0]\0){4}|(\0[^\0]){4}", head):
        order = "le" if head[0] else "be"
        return f"UTF-16 without a byte-order mark, it seems. Set `encoding: utf-16-{order}`."
    start = head[:4096]
    if len(_CONTROL_BYTES.intersection(start)) >= 8 and "\ufffd" in start.decode(errors="replace"):
        return f"a binary file, not text. {_LEAVE_OUT}"
    return None
