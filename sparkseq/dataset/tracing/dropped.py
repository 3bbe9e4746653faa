"""Reads the rows that a run dropped or quarantined."""

from __future__ import annotations

import heapq
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.columns import BRANCH, MATCH, ORIGIN, PARTNER
from sparkseq.dataset.format.dropped import REASON, first_origins, quarantining_step
from sparkseq.dataset.format.shard_writer import INDEX_KEY
from sparkseq.dataset.read.shard_reader import CheckedParquet
from sparkseq.dataset.read.store import Store
from sparkseq.dataset.tracing.places import examples_of, holders, place_of
from sparkseq.errors import ConfigError, DataError

_ROWS_AT_ONCE = 256

Row = dict[str, Any]


def dropped(stores: Sequence[Store], reason: str | None) -> Iterator[Row]:
    if not isinstance(reason, str | None):
        raise ConfigError(f"'reason' must be a name such as 'duplicate', but is {reason!r:.80}")
    for store in stores:
        require_dropped(store, reason)
    return (from_dataset(row, store, stores) for store in stores for row in _dropped(store, reason))


def quarantined(stores: Sequence[Store]) -> Iterator[Row]:
    for store in stores:
        for entry in store.manifest.get("quarantine", {}).get("files", []):
            for batch in _opened(store, entry).iter_batches(_ROWS_AT_ONCE, use_threads=False):
                for row in batch.to_pylist():
                    yield {**place_of(store, row[ORIGIN]), **{k: row[k] for k in ("reason", "detail", "raw")}}


def require_dropped(store: Store, reason: str | None = None) -> None:
    """An earlier release stored only the rows that it quarantined, which may be all that are asked for."""
    counts = [entry["dropped"] for entry in store.manifest.get("ledger", [])]
    aside = store.manifest.get("quarantine", {}).get("rows", 0)
    is_lacking = sum(sum(each.values()) for each in counts) > aside
    if "dropped" not in store.manifest and is_lacking and (not reason or any(reason in c for c in counts)):
        raise DataError(
            f"{store.root} was written by an earlier sparkseq, which only counted the rows that it dropped. "
            "To trace them, write it again with `sparkseq run --force`, or with write(force=True)."
        )


def from_dataset(row: Row, store: Store, stores: Sequence[Store]) -> Row:
    return {**row, "dataset": store.root} if len(stores) > 1 else row


def drop_files(store: Store) -> list[DropFile]:
    aside = store.manifest.get("quarantine", {}).get("files", [])
    listed = store.manifest.get("dropped", {}).get("files", [])
    return [
        *(_QuarantineFile(store, entry, quarantining_step(entry)) for entry in aside),
        *(DropFile(store, entry, entry["step"]) for entry in listed),
    ]


def _dropped(store: Store, reason: str | None) -> Iterator[Row]:
    files = defaultdict(list)
    for file in drop_files(store):
        files[file.step].append(file)
    unlisted = store.manifest.get("dropped", {}).get("unlisted", [])
    for step, entry in enumerate(store.manifest.get("ledger", [])):
        if reason is not None and reason not in entry["dropped"]:
            continue
        merged = heapq.merge(*(file.in_order(reason) for file in files[step]), key=lambda pair: pair[0])
        yield from (row for _, row in merged if row)
        for each in unlisted:
            if each["step"] == step and reason in (None, each["reason"]):
                fate = _fate(store, step, "dropped", each["reason"])
                yield from ({**place_of(store, None), **fate} for _ in range(each["rows"]))


def _fate(store: Store, step: int, status: str, reason: str) -> Row:
    entry = store.manifest["ledger"][step]
    values: Row = {"values": {}} if store.manifest.get("dropped", {}).get("values") else {}
    return {
        "status": status,
        **{key: entry[key] for key in ("node", "step", "op")},
        "reason": reason,
        **values,
    }


def _opened(store: Store, entry: dict[str, Any]) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(store.read(entry)))


class DropFile:
    """Some of the rows that one step dropped, sorted by origin."""

    def __init__(self, store: Store, entry: dict[str, Any], step: int) -> None:
        self._store, self._entry, self.step = store, entry, step

    def in_order(self, reason: str | None) -> Iterator[tuple[tuple[int, str, str], Row | None]]:
        """Rows with their sort keys. A key alone comes first, so that a merge opens the file when due."""
        yield (self._start, "", ""), None
        file, number = _opened(self._store, self._entry), 0
        values = _Values(self._store, self._entry, file)
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            for first, row in zip(first_origins(batch[ORIGIN]).tolist(), batch.to_pylist(), strict=True):
                if reason in (None, why := self._reason(row)):
                    examples = examples_of(self._store, row) or [place_of(self._store, None)]
                    packed = {"examples": examples} if isinstance(row[ORIGIN], list) else {}
                    fate = self._fate(row, values, number)
                    yield (first, row.get(BRANCH, ""), why), {**examples[0], **packed, **fate}
                number += 1

    def find(self, origins: Sequence[int]) -> list[tuple[tuple[int, str], Row]]:
        ranges = self._entry.get("origins")
        if ranges is not None and not any(low <= each <= high for low, high in ranges for each in origins):
            return []
        file = _opened(self._store, self._entry)
        table, values = file.read(use_threads=False), _Values(self._store, self._entry, file)
        sides = (table[name].combine_chunks() for name in (ORIGIN, PARTNER) if name in table.column_names)
        numbers = dict.fromkeys(number for number, _ in holders(sides, origins))
        rows = ((number, table.slice(number, 1).to_pylist()[0]) for number in numbers)
        return [((self.step, row.get(BRANCH, "")), self._fate(row, values, number)) for number, row in rows]

    @property
    def _start(self) -> int:
        return next((low for low, _ in self._entry.get("origins", [])), -1)

    def _reason(self, row: Row) -> str:
        return row[REASON]

    def _fate(self, row: Row, values: _Values, number: int) -> Row:
        match = {} if row.get(MATCH) is None else {"match": place_of(self._store, row[MATCH])}
        kept = {"values": values[number]} if "values" in self._entry else {}
        return {**_fate(self._store, self.step, "dropped", row[REASON]), **match, **kept}


class _QuarantineFile(DropFile):
    def _reason(self, row: Row) -> str:
        return row["reason"]

    def _fate(self, row: Row, values: _Values, number: int) -> Row:
        fate = _fate(self._store, self.step, "quarantined", row["reason"])
        return {**fate, "values": {"detail": row["detail"], "raw": row["raw"]}} if "values" in fate else fate


class _Values:
    """A file's values by row. Only the row groups that are asked for are fetched."""

    def __init__(self, store: Store, entry: dict[str, Any], places: pq.ParquetFile) -> None:
        self._store, self._entry, self._places = store, entry, places
        self._held: tuple[int, list[Row]] = (-1, [])

    @cached_property
    def _layout(self) -> tuple[CheckedParquet, list[int]]:
        layout = json.loads(self._places.metadata.metadata[INDEX_KEY])
        file = CheckedParquet(self._store, self._entry["values"], layout["blocks"])
        return file, [0, *accumulate(layout["group_rows"])]

    def __getitem__(self, row: int) -> Row:
        file, starts = self._layout
        group = bisect_right(starts, row) - 1
        if self._held[0] != group:
            self._held = (group, file.read([group], [group], file.names).to_pylist())
        return self._held[1][row - starts[group]]
