"""A folder of finished stages. Each has a small manifest, written last, under the name of its key."""

from __future__ import annotations

import calendar
import contextlib
import hashlib
import io
import json
import pickle
import time
import zlib
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from sparkseq.dataset.format.commit import ATTEMPT
from sparkseq.storage.location import Location

ROWS = "rows"
_DATA, _MANIFEST, _USED = "data", ".json", ".used"

# Others can write to a shared folder, so its notes can name only classes that merely hold values.
_NOTE_CLASSES = {
    "builtins": {"set", "frozenset", "int", "list", "dict"},
    "collections": {"Counter", "defaultdict"},
    "numpy": {"dtype", "ndarray"},
    **{f"numpy.{core}.multiarray": {"_reconstruct", "scalar"} for core in ("core", "_core")},
    "sparkseq.engine.execute.frame": {"Extent"},
    "sparkseq.engine.execute.ledger": {"Counts"},
    "sparkseq.engine.execute.row_tasks": {"TaskResult"},
    "sparkseq.engine.execute.scratch": {"ScratchFile"},
    "sparkseq.engine.execute.sharding": {"PlannedShard"},
    "sparkseq.engine.execute.staging": {"Stored"},
    "sparkseq.engine.read.blocks": {"BlockReport"},
    "sparkseq.findings": {"Finding"},
    "sparkseq.formats.base": {"Block"},
    "sparkseq.formats.json.shape": {"Shape"},
    "sparkseq.formats.tmx": {"Languages"},
    "sparkseq.kernels.base": {"Tally"},
}


@dataclass(frozen=True)
class Finished:
    """A stage's manifest."""

    title: str
    folder: str  # within the shelf; no other result has the same
    files: dict[str, int]  # all that the folder holds, with their sizes
    notes: str  # a file beside it, with what the stage's tasks reported
    notes_sha256: str
    conditions: dict[str, Any]  # what it depends on that only a run can tell


@dataclass(frozen=True)
class Shelf:
    root: Location

    def work_folder(self, name: str) -> Location:
        """`name` starts with the attempt's."""
        return self.root / _DATA / name

    def keep(
        self, key: str, title: str, folder: Location, notes: Any, conditions: dict[str, Any]
    ) -> Finished:
        """`folder` lies in a `work_folder`."""
        content, inner = (
            zlib.compress(pickle.dumps(notes, 4), 1),
            folder.path.removeprefix(f"{self.root.path}/"),
        )
        notes_path = "/".join([*inner.split("/")[:2], f"{key}.notes"])
        (self.root / notes_path).write(content)
        digest = hashlib.sha256(content).hexdigest()
        finished = Finished(title, inner, folder.sizes(), notes_path, digest, conditions)
        (self.root / (key + _MANIFEST)).publish(json.dumps(asdict(finished)).encode())
        return finished

    def find(self, key: str) -> tuple[Finished, Any] | None:
        """The stage and its notes, if they are whole."""
        finished = self._manifest(key)
        if finished is None or (self.root / finished.folder).sizes() != finished.files:
            return None
        content = (self.root / finished.notes).read() or b""
        if hashlib.sha256(content).hexdigest() != finished.notes_sha256:
            return None
        try:
            return finished, _NoteReader(io.BytesIO(zlib.decompress(content))).load()
        except (pickle.UnpicklingError, zlib.error):
            return None

    def touch(self, key: str) -> None:
        (self.root / (key + _USED)).mark(b"")

    def stale(self, idle_seconds: float, running: Collection[str]) -> Iterator[Location]:
        """What no run has used for so long, nor since the first of the running attempts began."""
        since = min([time.time() - idle_seconds, *map(_start_of, running)])
        by_key: dict[str, list[Any]] = {}
        for entry in self.root.entries():
            if entry.is_file:
                by_key.setdefault(entry.base_name.partition(".")[0] or entry.base_name, []).append(entry)
        needed = set()
        for key, entries in by_key.items():
            if max(entry.mtime_ns for entry in entries) / 1e9 < since:
                yield from (self.root / entry.base_name for entry in entries)
            elif finished := self._manifest(key):
                needed.add(finished.notes.split("/")[1])
        for entry in (self.root / _DATA).entries():
            attempt = ATTEMPT.match(entry.base_name)
            if attempt and attempt[0] not in running and entry.base_name not in needed:
                yield self.work_folder(entry.base_name)

    def _manifest(self, key: str) -> Finished | None:
        with contextlib.suppress(ValueError, TypeError):
            return Finished(**json.loads((self.root / (key + _MANIFEST)).read() or b""))
        return None


def _start_of(attempt: str) -> float:
    return calendar.timegm(time.strptime(attempt.partition("-")[0], "%Y%m%dT%H%M%S"))


class _NoteReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _NOTE_CLASSES.get(module, ()):
            raise pickle.UnpicklingError(f"{module}.{name}")
        return super().find_class(module, name)
