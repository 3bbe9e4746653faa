"""One dataset: its manifest, and the files that this lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa

from sparkseq.dataset.format.checked import CheckedFolder
from sparkseq.dataset.format.manifest import read_manifest
from sparkseq.dataset.format.sources import Sources
from sparkseq.storage.location import Location


class Store(CheckedFolder):
    def __init__(self, folder: Location, manifest: dict[str, Any] | None = None) -> None:
        """`manifest` is one that is not published yet."""
        super().__init__(folder)
        self.manifest = manifest or read_manifest(folder)

    @cached_property
    def sources(self) -> Sources:
        return Sources.from_parquet(self.read(self.manifest["sources"]))


class HeldStore(Store):
    """Files of a dataset that something else has fetched, by their paths in the manifest."""

    def __init__(self, root: str, files: Mapping[str, bytes]) -> None:
        self.root, self._files = root, files

    def path(self, entry: dict[str, Any]) -> str:
        return f"{self.root}/{entry['path']}"

    @contextmanager
    def _open(self, entry: dict[str, Any]) -> Iterator[pa.NativeFile]:
        if len(content := self._files.get(entry["path"], b"")) != entry["bytes"]:
            raise self._altered(entry)
        yield pa.BufferReader(content)
