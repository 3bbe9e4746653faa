"""Zip and tar archives. The kind is recognised by content, as compression is."""

from __future__ import annotations

from weakref import WeakValueDictionary

from pyarrow import fs

from sparkseq.errors import DataError
from sparkseq.formats.archives.tar import tar_members
from sparkseq.formats.archives.zip import zip_members
from sparkseq.formats.base import UnreadableError
from sparkseq.storage.archive import Archive, ArchiveFile
from sparkseq.storage.location import Location

# Listing a compressed tar means reading all of it, and a run lists each of its paths twice.
_in_use: WeakValueDictionary[ArchiveFile, Archive] = WeakValueDictionary()


def list_archive(location: Location, info: fs.FileInfo) -> Archive:
    file = ArchiveFile(location.shown, info.size, info.mtime_ns)
    if known := _in_use.get(file):
        archive = Archive(location, known.members)
    else:
        try:
            with location.open() as stream:
                is_zip = stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
                stream.seek(0)
                archive = Archive(location, (zip_members if is_zip else tar_members)(stream, file))
        except UnreadableError as error:
            raise DataError(f"{location.shown}: {error}") from None
        except PermissionError as error:
            raise DataError(f"cannot read {location.shown}: {error.strerror}.") from None
    _in_use.setdefault(file, archive)
    return archive
