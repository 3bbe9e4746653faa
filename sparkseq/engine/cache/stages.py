"""Skips the Spark jobs that an earlier run has finished.

The driver still compiles every step, and is handed the notes that the job's tasks sent back then. So the
ledger and the warnings come about just as in a fresh run.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from sparkseq.engine.cache.keys import StepKeys
from sparkseq.engine.cache.shelf import ROWS, Shelf
from sparkseq.plan.node import digest_of
from sparkseq.storage.location import Location

log = logging.getLogger("sparkseq")

_Notes = TypeVar("_Notes")


class StageCache:
    """Until it is `opened`, it keeps nothing."""

    def __init__(self, attempt: str, scratch_folder: Callable[[], Location]) -> None:
        self._attempt, self._scratch_folder = attempt, scratch_folder
        self._shelf: Shelf | None = None
        self._keys: Sequence[StepKeys] = ()
        self._conditions: dict[str, Any] = {}
        self._reuses, self._step, self._numbers = False, 0, itertools.count()
        # Names the very results that later stages are made from. An op of the user's own need not repeat
        # itself, so what follows a stage that was done again is done again too.
        self._history = ""
        self._layouts: list[list[bool]] = []
        self._unfinished: list[Location] = []
        self.reused: list[str] = []

    @contextlib.contextmanager
    def opened(
        self, shelf: Shelf, keys: Sequence[StepKeys], conditions: dict[str, Any], *, reuses: bool
    ) -> Iterator[None]:
        self._shelf, self._keys, self._conditions, self._reuses = shelf, keys, conditions, reuses
        try:
            yield
        finally:
            for folder in self._unfinished:
                with contextlib.suppress(Exception):
                    folder.remove()

    def enter(self, step: int) -> None:
        self._step = step

    @property
    def can_keep(self) -> bool:
        return bool(self._keys and self._keys[self._step].so_far)

    def stage(
        self, title: str, compute: Callable[[Location], _Notes], **conditions: Any
    ) -> tuple[Location, _Notes]:
        """The current step's next stage. `compute` fills the folder, and returns its notes."""
        if self._shelf is None or not self.can_keep:
            folder = self._scratch_folder()
            return folder, compute(folder)
        key = _next_key(self._keys[self._step], self._history)
        conditions["layouts"] = self._layouts
        if not (found := self._find(key, conditions)):
            folder = self.new_folder()
            found = folder, compute(folder)
            self._keep(key, title, *found, conditions)
        self._history = found[0].path.removeprefix(f"{self._shelf.root.path}/")
        return found

    def remember(self, title: str, compute: Callable[[], _Notes]) -> _Notes:
        """A stage that leaves no rows, and whose result is plain values."""
        return self.stage(title, lambda _: compute())[1] if self.can_keep else compute()

    def new_folder(self) -> Location:
        if self._shelf is None:
            return self._scratch_folder()
        self._unfinished.append(self._shelf.work_folder(f"{self._attempt}-{next(self._numbers)}"))
        return self._unfinished[-1] / ROWS

    def note_layout(self, *layout: bool) -> None:
        """How a source's rows are held decides which stages follow, and so which one a key stands for."""
        self._layouts.append(list(layout))

    def find_source(self, step: int, **conditions: Any) -> tuple[Location, Any] | None:
        """Parsing repeats exactly, so a source's stage stands apart from the history."""
        key = self._keys[step].own if self._keys else None
        return self._find(key, conditions) if key else None

    def keep_source(self, step: int, title: str, folder: Location, notes: Any, **conditions: Any) -> None:
        if self._keys and (key := self._keys[step].own):
            self._keep(key, title, folder, notes, conditions)

    def _find(self, key: str, conditions: dict[str, Any]) -> tuple[Location, Any] | None:
        assert self._shelf is not None
        found = self._shelf.find(key) if self._reuses else None
        if not found or found[0].conditions != {**self._conditions, **conditions}:
            return None
        self._shelf.touch(key)
        self.reused.append(found[0].title)
        log.info("reusing an earlier run's work: %s", found[0].title)
        return self._shelf.root / found[0].folder, found[1]

    def _keep(self, key: str, title: str, folder: Location, notes: Any, conditions: dict[str, Any]) -> None:
        assert self._shelf is not None
        self._unfinished = [each for each in self._unfinished if not folder.path.startswith(f"{each.path}/")]
        self._shelf.keep(key, title, folder, notes, {**self._conditions, **conditions})


def reusable(shelf: Shelf, keys: Sequence[StepKeys], conditions: dict[str, Any]) -> Iterator[str]:
    """The titles of the stages that a run would find, as far as `conditions` tell."""

    def find(key: str | None) -> Any:
        found = shelf.find(key) if key else None
        holds = found and all(found[0].conditions.get(name, new) == new for name, new in conditions.items())
        return found[0] if found and holds else None

    history = ""
    for step in keys:
        if source := find(step.own):
            yield source.title
        while finished := find(step.so_far and _next_key(step, history)):
            history = finished.folder
            yield finished.title


def _next_key(step: StepKeys, history: str) -> str:
    return digest_of([step.so_far, history])
