"""Zip archives, whose members can each be reached at once."""

from __future__ import annotations

import bz2
import contextlib
import copy
import lzma
import stat
import struct
import zipfile
import zlib
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

from sparkseq.formats.archives.members import RefusedMember, StreamedMember, damaged
from sparkseq.formats.compression import CHUNK_BYTES
from sparkseq.storage.archive import ArchiveFile, Member, OpenArchive, member_name

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_ENCRYPTED, _UTF8_NAME = 1, 1 << 11
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_LZMA_STEP = 4096  # zipfile unpacks at once all that it reads of LZMA, which may grow 7,000 times


def zip_members(stream: BinaryIO, archive: ArchiveFile) -> dict[str, Member]:
    try:
        with zipfile.ZipFile(stream) as listing:
            entries = listing.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise damaged("zip", f"its list of members cannot be read: {error}") from None
    members: dict[str, Member] = {}
    for entry in entries:
        path = _decoded_name(entry).replace("\\", "/")  # as some Windows tools write it
        if (name := member_name(path)) and not path.endswith("/"):
            reason = "the archive has several members of this name" if name in members else _refusal(entry)
            place = archive, entry.file_size, entry.header_offset
            members[name] = RefusedMember(*place, reason) if reason else _ZipMember(*place, entry)
    return members


def _decoded_name(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 without saying so
        with contextlib.suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _refusal(entry: zipfile.ZipInfo) -> str | None:
    if entry.flag_bits & _ENCRYPTED:
        return "it is encrypted"
    if stat.S_ISLNK(entry.external_attr >> 16):
        return "it is a link"
    if entry.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(entry.compress_type, entry.compress_type)  # type: ignore[attr-defined]
        return f"it is compressed with the method {method}, which Python cannot read"
    return None


@dataclass(frozen=True)
class _ZipMember(StreamedMember):
    entry: zipfile.ZipInfo

    def chunks(self, open_archive: OpenArchive) -> Generator[bytes, None, None]:
        # ZipFile.open would read the whole list of members again for each one.
        with open_archive() as file:
            try:
                file.seek(self.offset)
                file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
                step = _LZMA_STEP if self.entry.compress_type == zipfile.ZIP_LZMA else CHUNK_BYTES
                yield from iter(partial(self._unpacked(file).read1, step), b"")
            except (zipfile.BadZipFile, EOFError, struct.error, zlib.error, lzma.LZMAError) as error:
                raise damaged("zip", str(error) or "it ends early") from None
            except OSError as error:
                if str(error) != "Invalid data stream":  # bz2's word; otherwise the storage is at fault
                    raise
                raise damaged("zip", error) from None

    def _unpacked(self, file: Any) -> Any:
        if self.entry.compress_type != zipfile.ZIP_BZIP2:
            return zipfile.ZipExtFile(file, "r", self.entry)
        # zipfile puts no bound on what bzip2 gives at once. BZ2File does, and checks bzip2's own sums.
        packed = copy.copy(self.entry)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, packed.compress_size
        del packed.CRC
        return bz2.BZ2File(zipfile.ZipExtFile(file, "r", packed))
