"""A file or folder on any file system, and all that is done to it."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

import pyarrow as pa
from pyarrow import fs

# These replace an object in one step, but Hadoop's rename first deletes the old one.
_ATOMIC_PUT = ("s3:", "s3a:", "s3n:", "gs:")


@dataclass(frozen=True, slots=True)
class Location:
    filesystem: fs.FileSystem
    path: str  # within the file system
    uri: str  # as Spark knows it

    @property
    def is_local(self) -> bool:
        return self.filesystem.type_name == "local"

    @property
    def shown(self) -> str:
        return self.path if self.is_local else self.uri

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        path, uri = (text.rpartition("/") for text in (self.path, self.uri))
        return replace(self, path=path[0] or path[1], uri=uri[0] + "/" * (not path[0]))

    def __truediv__(self, name: str) -> Location:
        path, uri = (f"{text.removesuffix('/')}/{name}" if text else name for text in (self.path, self.uri))
        return replace(self, path=path, uri=uri)

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound or (self.is_local and os.path.islink(self.path))

    def is_file(self) -> bool:
        return self.info().type == fs.FileType.File

    def is_folder(self) -> bool:
        return self.info().type == fs.FileType.Directory

    def entries(self) -> list[fs.FileInfo]:
        """What a folder holds, by name. A link whose target is gone has the type NotFound."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        if self.is_local and os.path.isdir(self.path):  # pyarrow passes over such links
            unseen = set(os.listdir(self.path)) - {entry.base_name for entry in found}
            found += [(self / name).info() for name in unseen]
        return sorted(found, key=lambda entry: entry.base_name)

    def sizes(self) -> dict[str, int]:
        """Every file below, by its path relative to this folder."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, True, recursive=True))
        start = len(self.path.rstrip("/")) + 1
        return {entry.path[start:]: entry.size for entry in found if entry.is_file}

    def walk(self, skipping: str = "") -> Iterator[tuple[str, int]]:
        """As `sizes`, but it holds only one folder's entries at a time."""
        for entry in self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True)):
            if entry.is_file:
                yield entry.base_name, entry.size
            elif entry.type == fs.FileType.Directory and entry.base_name != skipping:
                yield from (
                    (f"{entry.base_name}/{name}", size) for name, size in (self / entry.base_name).walk()
                )

    def open(self) -> BinaryIO:
        if self.is_local:
            return open(self.path, "rb")
        return io.BufferedReader(self.filesystem.open_input_file(self.path))

    def read(self) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        with contextlib.suppress(FileNotFoundError):
            if self.is_file():
                with self.filesystem.open_input_stream(self.path, compression=None) as file:
                    return file.read()
        return None

    def create_folder(self) -> Location:
        self.filesystem.create_dir(self.path)
        return self

    def create_file(self, *, compress_by_name: bool = False) -> BinaryIO | pa.NativeFile:
        """Opens the file for writing, and makes its folder where one is needed."""
        if self.is_local:
            self.parent.create_folder()
            if not compress_by_name:
                return open(self.path, "wb")
        return self.filesystem.open_output_stream(self.path, "detect" if compress_by_name else None)

    @contextlib.contextmanager
    def create_durable_file(self) -> Iterator[BinaryIO]:
        with self.create_file() as file:
            yield file
            if self.is_local:
                sync(file)

    def write(self, content: bytes) -> None:
        with self.create_durable_file() as file:
            file.write(content)

    def mark(self, content: bytes) -> None:
        """Writes a file that another run may be writing alike. HDFS lets only one of them finish."""
        try:
            self.write(content)
        except OSError:
            if self.is_local or not self.is_file():
                raise

    def publish(self, content: bytes) -> None:
        """Writes or replaces the file by one rename or upload, so that readers do not see a part of it."""
        if self.path.startswith(_ATOMIC_PUT) and self.filesystem.type_name == "py::hadoop":
            self.filesystem.handler.put(self.path, content)
            return
        with self.draft() as draft:
            draft.write(content)
            draft.move(self)

    @contextlib.contextmanager
    def draft(self) -> Iterator[Location]:
        """A hidden neighbour to fill and then `move` here. Whatever happens, it is gone afterwards."""
        draft = self.parent / f".{uuid.uuid4().hex[:12]}.partial.{self.name[-50:]}"  # names have a limit
        try:
            yield draft
        finally:
            with contextlib.suppress(OSError):
                draft.remove()

    def is_draft(self) -> bool:
        # The second form is that of release 0.1.
        return re.fullmatch(r"\.[0-9a-f]{12}\.partial\..+|\..+\.[0-9a-f]{32}\.draft", self.name) is not None

    def move(self, target: Location) -> None:
        self.filesystem.move(self.path, target.path)

    def move_if_free(self, target: Location) -> bool:
        """Like `move`, but leaves a file that is there, and returns False."""
        if self.is_local:
            # Unlike a rename, a link fails if the name is taken. Some mounts have no links.
            with contextlib.suppress(OSError):
                os.link(self.path, target.path)
                self.remove()
                return True
        if is_free := not target.exists():
            self.move(target)
        return is_free

    def remove(self) -> None:
        """Removes a file or a whole folder, if it is there."""
        kind = self.info().type
        with contextlib.suppress(FileNotFoundError):
            if kind == fs.FileType.Directory:
                self.filesystem.delete_dir(self.path)
            elif kind == fs.FileType.File:
                self.filesystem.delete_file(self.path)


def sync(file: BinaryIO) -> None:
    """Makes a local file outlast a power cut, where the file system can."""
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
