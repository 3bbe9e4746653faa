"""Where an export goes: its files appear whole and together, and never replace another."""

from __future__ import annotations

import os
import posixpath
import uuid
from contextlib import suppress

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import ConfigError
from sparkseq.storage.paths import resolve
from sparkseq.storage.uris import without_secrets


class Target:
    def __init__(self, to: str | os.PathLike[str]) -> None:
        self._filesystem, self.path = resolve(to)
        self._is_local = self._filesystem.type_name == "local"
        if os.fspath(to).endswith("/") or self._type(self.path) == fs.FileType.Directory:
            raise ConfigError(f"{without_secrets(to)} is a folder. Give the name of a file within it.")
        self._drafts: dict[str, tuple[str, pa.NativeFile]] = {}

    @property
    def paths(self) -> list[str]:
        return list(self._drafts)

    def create(self, path: str) -> pa.NativeFile:
        """A file that gets this path once all went well. A suffix such as .gz compresses it."""
        self._refuse_existing(path)
        folder, name = posixpath.split(path)
        draft = posixpath.join(folder, f".{uuid.uuid4().hex[:12]}.partial.{name}")
        try:
            if self._is_local:
                self._filesystem.create_dir(folder)
            self._drafts[path] = draft, self._filesystem.open_output_stream(draft)
        except OSError as error:
            raise ConfigError(f"cannot write {path}: {error}. Choose another place.") from None
        return self._drafts[path][1]

    def __enter__(self) -> Target:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._publish_all()
        finally:
            for draft, file in self._drafts.values():
                with suppress(OSError):
                    file.close()
                with suppress(OSError):
                    self._filesystem.delete_file(draft)

    def _publish_all(self) -> None:
        for _, file in self._drafts.values():
            file.close()
        published = []
        try:
            for path, (draft, _) in self._drafts.items():
                self._publish(draft, path)
                published.append(path)
        except BaseException:
            for path in published:
                self._filesystem.delete_file(path)
            raise

    def _publish(self, draft: str, path: str) -> None:
        if self._is_local:
            # Unlike a rename, a link fails if the name is taken. Some mounts have no links.
            with suppress(OSError):
                os.link(draft, path)
                return
        self._refuse_existing(path)
        self._filesystem.move(draft, path)

    def _refuse_existing(self, path: str) -> None:
        if self._type(path) != fs.FileType.NotFound or (self._is_local and os.path.islink(path)):
            raise ConfigError(
                f"{path} exists, and an export replaces nothing. Remove it or choose another name."
            )

    def _type(self, path: str) -> fs.FileType:
        return self._filesystem.get_file_info(path).type
