"""Stored bytes to plain bytes. Compression is recognised by content, never by the file's name."""

from __future__ import annotations

import bz2
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from sparkseq.formats.base import HEAD_BYTES, UnreadableError

CHUNK_BYTES = 2 << 20

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd opens with a skippable frame
}
_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)


def compression_of(head: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def stored_chunks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def plain_chunks(stream: BinaryIO) -> Iterator[bytes]:
    """A whole file's bytes, decompressed if need be, in pieces of bounded size."""
    head, chunks = peek(stored_chunks(stream))
    name = compression_of(head)
    return chunks if name is None else _decompress(name, chunks)


def plain_start(stream: BinaryIO, size: int) -> bytes:
    """Decompresses little more than it gives. Empty if the data is damaged."""
    name = compression_of(stream.read(16))
    stream.seek(0)
    try:
        return (_OPENERS[name](stream) if name else stream).read(size)
    except _DAMAGE:
        return b""


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first HEAD_BYTES, and all the chunks again."""
    taken, size = [], 0
    for chunk in chunks:
        taken.append(chunk)
        size += len(chunk)
        if size >= HEAD_BYTES:
            break
    return b"".join(taken)[:HEAD_BYTES], itertools.chain(taken, chunks)


def _decompress(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    source = _ChunkFile(chunks)
    try:
        if name == "gzip":
            yield from stored_chunks(gzip.GzipFile(fileobj=io.BufferedReader(source)))  # type: ignore[arg-type]
        elif name == "zstd":
            yield from stored_chunks(pa.CompressedInputStream(io.BufferedReader(source), "zstd"))
        else:
            yield from _all_members(source, bz2.BZ2Decompressor if name == "bzip2" else lzma.LZMADecompressor)
    except _DAMAGE as error:
        if source.failed:  # the storage is at fault, not the file, and a retry may succeed
            raise
        raise UnreadableError(
            f"the {name} data is cut off or damaged ({error}). Download or copy the file again."
        ) from None


def _all_members(source: _ChunkFile, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    # bz2.open and lzma.open, and so xopen, take a damaged second member for the end of the file.
    decompressor = new_decompressor()
    while data := source.read(HEAD_BYTES):
        while data or not (decompressor.eof or decompressor.needs_input):
            if decompressor.eof:
                data = data.lstrip(b"\0")  # padding between members
                if not data:
                    break
                decompressor = new_decompressor()
            if plain := decompressor.decompress(data, CHUNK_BYTES):
                yield plain
            data = decompressor.unused_data if decompressor.eof else b""
    if not decompressor.eof:
        raise EOFError("it ends before its end marker")


def as_stream(chunks: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_ChunkFile(filter(None, chunks)), CHUNK_BYTES)


class _ChunkFile(io.RawIOBase):
    """Chunks as the file that decompressors want."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")
        self._position = 0
        self.failed = False

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            try:
                self._left = memoryview(next(self._chunks, b""))
            except Exception:
                self.failed = True
                raise
        size = min(len(buffer), len(self._left))
        memoryview(buffer).cast("B")[:size] = self._left[:size]
        self._left = self._left[size:]
        self._position += size
        return size
