"""Tar archives. In a compressed one, a member is reached by reading all that lies before it."""

from __future__ import annotations

import posixpath
import tarfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

from sparkseq.formats.archives.members import RefusedMember, StreamedMember, damaged
from sparkseq.formats.base import HEAD_BYTES, UnreadableError
from sparkseq.formats.compression import CHUNK_BYTES, as_stream, compression_of, plain_chunks, stored_chunks
from sparkseq.formats.decoding import kind_of_file
from sparkseq.storage.archive import ArchiveFile, Member, OpenArchive, member_name

_MOST_LINKS_IN_A_ROW = 8


class _Compressed:
    """Shared by the members of one compressed archive, also after they were pickled together."""


# Where the last member ended, so that members which are read in stored order take one pass in all.
_paused: WeakKeyDictionary[_Compressed, BinaryIO] = WeakKeyDictionary()


def tar_members(stream: BinaryIO, archive: ArchiveFile) -> dict[str, Member]:
    """As after unpacking, the last member of a name is the one that counts."""
    compressed = _Compressed() if compression_of(stream.read(HEAD_BYTES)) else None
    stream.seek(0)
    members: dict[str, Member] = {}
    links: dict[str, str] = {}
    for entry in _entries(as_stream(plain_chunks(stream)) if compressed else stream):
        if not (name := member_name(entry.name)) or entry.isdir():
            continue
        links.pop(name, None)
        if entry.isreg() and not entry.issparse():
            members[name] = _TarMember(archive, entry.size, entry.offset_data, compressed)
        elif entry.islnk() and member_name(entry.linkname) in members:
            members[name] = members[member_name(entry.linkname)]
        else:
            is_link = entry.issym() or entry.islnk()
            kind = "a link to no file in the archive" if is_link else "a sparse file, a pipe or a device"
            members[name] = RefusedMember(archive, tarfile.BLOCKSIZE, entry.offset, f"it is {kind}")
        if entry.issym():
            links[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), entry.linkname))
    for _ in range(_MOST_LINKS_IN_A_ROW):
        members |= {name: members[target] for name, target in links.items() if target in members}
    return members


def _entries(stream: BinaryIO) -> list[tarfile.TarInfo]:
    headers: Any = _Headers(stream)
    try:
        with tarfile.open(fileobj=headers, mode="r:", encoding="utf-8", errors="backslashreplace") as listing:
            entries = listing.getmembers()
    except tarfile.TarError as error:
        if stream.tell() > tarfile.BLOCKSIZE or b"ustar" in headers.last:
            raise damaged("tar", error) from None
        kind = kind_of_file(headers.last) or "no zip or tar archive. Download it again, or mend its name."
        raise UnreadableError(f"this is {kind}") from None
    # tarfile takes a damaged or missing header for the end. Reading on also checks the compression's sums.
    if headers.last != bytes(tarfile.BLOCKSIZE):
        raise damaged(
            "tar", "it has no end marker" if len(headers.last) < tarfile.BLOCKSIZE else "bad header"
        )
    if any(chunk.strip(b"\0") for chunk in stored_chunks(stream)):
        raise UnreadableError("data follows the end of the tar archive. If it is several, keep them apart.")
    return entries


class _Headers:
    """The file that tarfile lists. It only goes forward, and remembers the last thing read."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.tell, self.last = stream, stream.tell, b""

    def seek(self, offset: int) -> None:
        if offset < self.tell():
            raise tarfile.ReadError("bad header")
        _go_to(self._stream, offset)

    def read(self, size: int) -> bytes:
        if not 0 <= size <= CHUNK_BYTES:
            raise tarfile.ReadError("a header is too long")
        self.last = self._stream.read(size)
        return self.last


def _go_to(stream: BinaryIO, offset: int) -> None:
    if stream.seekable():
        stream.seek(offset)
    while stream.read(min(offset - stream.tell(), CHUNK_BYTES)):
        pass


@dataclass(frozen=True)
class _TarMember(StreamedMember):
    compressed: _Compressed | None

    @property
    def is_sequential(self) -> bool:
        return self.compressed is not None

    def chunks(self, open_archive: OpenArchive) -> Generator[bytes, None, None]:
        if self.compressed is None:
            with open_archive() as file:
                yield from self._read_from(file)
            return
        stream = _paused.pop(self.compressed, None)
        if stream is None or stream.tell() > self.offset:
            stream = as_stream(_unpacked(open_archive))
        yield from self._read_from(stream)
        _paused.clear()  # one open file at most, however many archives a task reads
        _paused[self.compressed] = stream

    def _read_from(self, stream: BinaryIO) -> Iterator[bytes]:
        _go_to(stream, self.offset)
        while left := self.offset + self.size - stream.tell():
            if not (chunk := stream.read(min(left, CHUNK_BYTES))):
                raise damaged("tar", "it ends early")
            yield chunk


def _unpacked(open_archive: OpenArchive) -> Iterator[bytes]:
    with open_archive() as file:
        yield from plain_chunks(file)
