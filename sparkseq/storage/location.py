"""A folder on any file system, and the few things that are done to its small files."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import uuid
from dataclasses import dataclass, replace
from typing import BinaryIO

from pyarrow import fs

from sparkseq.storage.paths import join

# Marks a folder that sparkseq made. It writes to no other, and reads none as input by accident.
OWNER_MARK = ".sparkseq"


@dataclass(frozen=True)
class Folder:
    filesystem: fs.FileSystem
    path: str  # within the file system
    uri: str  # as Spark knows it

    @property
    def is_local(self) -> bool:
        return self.filesystem.type_name == "local"

    @property
    def shown(self) -> str:
        return self.path if self.is_local else self.uri

    def __truediv__(self, name: str) -> Folder:
        return replace(self, path=join(self.path, name), uri=join(self.uri, name))

    def info(self, name: str | None = None) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path if name is None else join(self.path, name))

    def entries(self, *, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return self.filesystem.get_file_info(selector)

    def sizes(self) -> dict[str, int]:
        """Every file below, by its path relative to this folder."""
        start = len(self.path.rstrip("/")) + 1
        return {entry.path[start:]: entry.size for entry in self.entries(recursive=True) if entry.is_file}

    def create(self) -> Folder:
        self.filesystem.create_dir(self.path)
        return self

    def read(self, name: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(join(self.path, name), compression=None) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        """Writes a new file, in a folder that exists."""
        path = join(self.path, name)
        if self.is_local:
            with open(path, "wb") as local:
                local.write(content)
                sync(local)
        else:
            with self.filesystem.open_output_stream(path, compression=None) as file:
                file.write(content)

    def publish(self, name: str, content: bytes) -> None:
        """Writes or replaces a file in one step: readers see the old one or the new one, whole."""
        if self.path.startswith(_ATOMIC_PUT) or self.filesystem.type_name in ("s3", "gcs"):
            self.write(name, content)
            return
        draft = f".{name}.{uuid.uuid4().hex}.draft"
        try:
            self.write(draft, content)
            self.filesystem.move(join(self.path, draft), join(self.path, name))
        except OSError:
            with contextlib.suppress(OSError):
                self.remove(draft)
            raise

    @staticmethod
    def is_draft(name: str) -> bool:
        return re.fullmatch(r"\..+\.[0-9a-f]{32}\.draft", name) is not None

    def remove(self, name: str | None = None) -> None:
        """Removes a file or a whole folder, if it is there."""
        found = self.info(name)
        with contextlib.suppress(FileNotFoundError):
            if found.type == fs.FileType.Directory:
                self.filesystem.delete_dir(found.path)
            elif found.type == fs.FileType.File:
                self.filesystem.delete_file(found.path)


# Object stores replace an object in one step, but rename by copying and deleting.
_ATOMIC_PUT = ("s3:", "s3a:", "s3n:", "gs:")


def sync(file: BinaryIO) -> None:
    """Makes a local file outlast a power cut, where the file system can."""
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
