"""What a run gathers for its manifest: the ledger, the inputs, warnings and timings."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any

from sparkseq.columns import KEY, ORIGIN, PARTNER
from sparkseq.dataset.format.sources import Sources
from sparkseq.engine.execute.ledger import Entry, Ledger
from sparkseq.findings import Code
from sparkseq.kernels.base import Concealer

log = logging.getLogger("sparkseq")


class RunRecord:
    def __init__(self) -> None:
        self.ledger = Ledger()
        self.sources = Sources()
        self.quarantined: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self.warning_codes: list[Code] = []  # one for each warning
        self.notes: list[str] = []
        self.timings: list[dict[str, Any]] = []
        self.concealers: dict[int, Concealer] = {}  # by step
        self._inner_seconds = 0.0

    @contextlib.contextmanager
    def working(self, name: str) -> Iterator[None]:
        log.info("%s", name)
        with self.timed(name):
            yield

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Time in an inner stage counts for that stage alone."""
        started, outer, self._inner_seconds = time.monotonic(), self._inner_seconds, 0.0
        yield
        seconds = time.monotonic() - started
        self.timings.append({"stage": name, "seconds": round(seconds - self._inner_seconds, 2)})
        self._inner_seconds = outer + seconds

    def warn(self, code: Code, message: str, entry: Entry | None = None) -> None:
        message = self._concealed(f"{entry.title}: {message}" if entry else message)
        if message not in self.warnings:
            self.warnings.append(message)
            self.warning_codes.append(code)
            log.warning("%s", message)

    @property
    def warned(self) -> dict[str, list[Any]]:
        """For a manifest or a summary. These lists still grow with each later warning."""
        return {"warnings": self.warnings, "warning_codes": self.warning_codes}

    def close_ledger(self, rows_stored: int) -> None:
        self.ledger.check(rows_stored)
        self.notes += [f"{e.title}: {note}" for e in self.ledger.entries for note in sorted(e.tally.notes)]
        for warning in self.ledger.early_losses():
            self.warn("held_out_changed", warning)

    def describe_origins(self, origins: dict[str, Any]) -> list[str]:
        """`file:line` for each side of a row, or of a packed row's first example."""
        first = {
            name: (value or [None])[0] if isinstance(value, list) else value
            for name, value in origins.items()
        }
        numbers = dict.fromkeys(first[name] for name in (ORIGIN, PARTNER) if first.get(name) is not None)
        places = [self.sources.describe(number) for number in numbers]
        return [f"{place} (key {first[KEY]})" for place in places] if first.get(KEY) is not None else places

    def ledger_json(self, *, with_text: bool) -> list[dict[str, Any]]:
        def show(example: dict[str, Any]) -> dict[str, Any]:
            # A table's key is the user's data too.
            origins = {name: v for name, v in example["origins"].items() if with_text or name != KEY}
            return {
                "origin": self.describe_origins(self._concealed(origins)),
                "values": self._concealed(example["values"]) if with_text else {},
                **(
                    {} if example.get("match") is None else {"match": self.sources.describe(example["match"])}
                ),
            }

        return self.ledger.to_json(show)

    def _concealed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._concealed(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._concealed(item) for item in value]
        for conceal in self.concealers.values() if isinstance(value, str) else ():
            value = conceal(value)
        return value
