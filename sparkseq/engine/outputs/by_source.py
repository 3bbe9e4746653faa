"""The manifest's `by_source`: the ledger for each source node, and for each value of a {name} in its path."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from sparkseq.dataset.format.shard_writer import ShardWriter
from sparkseq.engine.execute.ledger import Entry, Ledger
from sparkseq.engine.execute.row_tasks import OpenWriter
from sparkseq.engine.execute.sharding import PlannedShard
from sparkseq.engine.execute.source_groups import GroupCounter, SourceGroup
from sparkseq.engine.execute.tasks import TaskFiles


def counting_sources(ledger: Ledger, open_shard: OpenWriter) -> OpenWriter:
    """Its writers add to a shard's summary what `by_source` needs."""
    return functools.partial(_Counting, ledger.group_counter(), open_shard)


class _Counting:
    def __init__(self, groups: GroupCounter, open_shard: Any, files: TaskFiles, shard: PlannedShard) -> None:
        self._writer: ShardWriter = open_shard(files, shard)
        self._groups, self._counts = groups, Counter[int]()

    def write(self, batch: pa.RecordBatch) -> None:
        self._counts.update(self._groups.count(batch))
        self._writer.write(batch)

    def close(self) -> dict[str, Any]:
        return {**self._writer.close(), "by_source": dict(self._counts)}


def by_source(ledger: Ledger, stored: dict[str, Counter[int | None]]) -> list[dict[str, Any]]:
    """`stored` has, for each split, the sum of its shards' `by_source`."""
    dropped: defaultdict[int | None, Counter[tuple[int, str]]] = defaultdict(Counter)
    for entry in ledger.entries:
        for (reason, key), rows in entry.tally.by_source.items():
            dropped[key][entry.number, reason] += rows

    def counts(source: Entry, groups: Sequence[SourceGroup]) -> dict[str, Any]:
        lost: Counter[tuple[int, str]] = Counter()
        for group in groups:
            lost += dropped[group.key] + Counter({(source.number, why): n for why, n in group.lost.items()})
        steps: dict[str, dict[str, int]] = {}
        for (step, reason), rows in sorted(lost.items()):
            steps.setdefault(ledger.entries[step].title, {})[reason] = rows
        return {
            "read": sum(group.read for group in groups),
            "dropped": steps,
            "stored": {split: sum(own[group.key] for group in groups) for split, own in stored.items()},
        }

    def by_name(source: Entry, name: str) -> dict[str, Any]:
        groups = defaultdict(list)
        for group in source.groups:
            groups[group.captures[name]].append(group)
        return {value: counts(source, own) for value, own in sorted(groups.items())}

    return [
        {
            "node": source.node,
            **counts(source, source.groups),
            "by": {name: by_name(source, name) for name in source.groups[0].captures},
        }
        for source in ledger.entries
        if source.groups
    ]
