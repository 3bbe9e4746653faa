"""Where an export goes: its files appear whole and together, and never replace another."""

from __future__ import annotations

import os
import posixpath
from contextlib import ExitStack, suppress

import pyarrow as pa

from sparkseq.errors import ConfigError
from sparkseq.storage.location import Location
from sparkseq.storage.paths import Path, locate_to_write, obstacle_to, without_secrets

_NOT_WRITTEN = (".xz", ".lzma", ".zip", ".7z", ".zstd", ".tar", ".tgz")


class Target(ExitStack):
    def __init__(self, to: Path) -> None:
        super().__init__()
        location = locate_to_write(to)
        if obstacle := obstacle_to(location):
            raise ConfigError(f"cannot write {location.shown}, as {obstacle}. Choose another place.")
        if os.fspath(to).endswith("/") or location.is_folder():
            raise ConfigError(f"{without_secrets(to)} is a folder. Give the name of a file within it.")
        self.path, self._folder = location.path, location.parent
        self.paths: list[str] = []
        self._drafts: list[tuple[Location, pa.NativeFile, Location]] = []

    def create(self, path: str) -> pa.NativeFile:
        """A file beside `self.path`, named so once all went well. A suffix such as .gz compresses it."""
        final = self._folder / posixpath.basename(path)
        if final.name.lower().endswith(_NOT_WRITTEN):
            raise ConfigError(f"{path} would not be compressed as its name says. Use .gz, .bz2 or .zst.")
        if final.exists():
            raise _taken(final)
        draft = self.enter_context(final.draft())
        try:
            file = draft.create_file(compress_by_name=True)
        except OSError as error:
            raise ConfigError(f"cannot write {path}: {error}. Choose another place.") from None
        self.callback(_close_quietly, file)
        self.paths.append(path)
        self._drafts.append((draft, file, final))
        return file

    def publish(self) -> None:
        for _, file, _ in self._drafts:
            file.close()
        with ExitStack() as undo:
            for draft, _, final in self._drafts:
                if not draft.move_if_free(final):
                    raise _taken(final)
                undo.callback(final.remove)
            undo.pop_all()


def _close_quietly(file: pa.NativeFile) -> None:
    with suppress(OSError):
        file.close()


def _taken(file: Location) -> ConfigError:
    return ConfigError(
        f"{file.path} exists, and an export replaces nothing. Remove it or choose another name."
    )
