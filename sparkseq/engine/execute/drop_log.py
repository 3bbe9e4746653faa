"""On an executor: gathers the rows that one step drops, and makes their files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.sizes import joined
from sparkseq.columns import BRANCH, KEY, MATCH, ORIGIN, PARTNER, is_hidden
from sparkseq.dataset.format.dropped import REASON, DroppedPart
from sparkseq.engine.execute.frame import VALUES_AT
from sparkseq.engine.execute.source_groups import GroupCounter
from sparkseq.engine.execute.tasks import TaskFiles
from sparkseq.kernels.base import Concealer, Tally
from sparkseq.plan.output import DroppedDetail

_PART_BYTES = 32 << 20


@dataclass(frozen=True)
class DropRules:
    detail: DroppedDetail
    groups: GroupCounter
    concealers: Mapping[int, Concealer]  # by step

    def conditions(self, columns: Sequence[str]) -> dict[str, str]:
        """For the stage cache: a later step decides what a stage may keep of the rows that it drops."""
        has_text = self.detail == "values" or (self.detail == "keys" and KEY in columns)
        return {"concealed": repr(self.concealers)} if has_text and self.concealers else {}


class DropLog:
    def __init__(self, rules: DropRules, step: int) -> None:
        self._rules, self._step = rules, step
        self._pending: dict[pa.Schema, list[pa.RecordBatch]] = {}  # a step may drop before and after it packs
        self._bytes = 0
        self._parts: list[DroppedPart] = []
        self._by_source: Counter[tuple[str, int]] = Counter()

    def add(self, batch: pa.RecordBatch, rows: np.ndarray, reason: str) -> None:
        columns = {name: column.take(rows) for name, column in self._wanted(batch).items()}
        if (
            PARTNER in columns and columns[PARTNER].type == columns[ORIGIN].type == pa.int64()
        ):  # a decoder side that lost its partner
            origins, partners = columns[ORIGIN], columns[PARTNER]
            columns[ORIGIN] = pc.coalesce(origins, partners)
            columns[PARTNER] = pc.if_else(origins.is_valid(), partners, origins)
        for step, concealer in self._rules.concealers.items():
            for name in (name for name in columns if name == KEY or not is_hidden(name)):
                columns[name] = concealer.column(name, columns[name], is_earlier=self._step < step)
        gone = pa.RecordBatch.from_pydict({REASON: pa.repeat(reason, len(rows)), **columns})
        self._by_source.update({(reason, key): n for key, n in self._rules.groups.count(gone).items()})
        self._pending.setdefault(gone.schema, []).append(gone)
        self._bytes += gone.nbytes
        if self._bytes >= _PART_BYTES:
            self.compress()

    def compress(self) -> None:
        self._parts += [DroppedPart.of(joined(batches)) for batches in self._pending.values()]
        self._pending, self._bytes = {}, 0

    def store(self, files: TaskFiles, name: str) -> Tally:
        """`name` is one that nothing else in this task uses."""
        self.compress()
        stored = [
            part.store(files.create, f"{self._step}-{files.task:05d}-{name}-{number}")
            for number, part in enumerate(self._parts)
        ]
        return Tally(files=stored, by_source=self._by_source)

    def __reduce__(self) -> tuple:
        """Through the shuffle go only the bytes of the files."""
        self.compress()
        return DropLog, (None, self._step), {"_parts": self._parts, "_by_source": self._by_source}

    def _wanted(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        names, detail = batch.schema.names, self._rules.detail
        hidden = [ORIGIN, PARTNER, BRANCH, MATCH, *([] if detail == "origins" else [KEY])]
        columns = {name: batch[name] for name in hidden if name in names}
        if detail != "values":
            return columns
        if (earlier := f"{VALUES_AT}{self._step}") in names:
            return columns | dict(
                zip((f.name for f in batch[earlier].type), batch[earlier].flatten(), strict=True)
            )
        return columns | {name: batch[name] for name in names if not is_hidden(name)}
