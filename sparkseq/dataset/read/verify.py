"""Compares datasets with their manifests."""

from __future__ import annotations

from collections.abc import Sequence

from sparkseq.dataset.format.checked import REMEDY, DamagedFile
from sparkseq.dataset.format.commit import MANIFEST_NAME
from sparkseq.dataset.format.file_lists import rows_of
from sparkseq.dataset.format.manifest import listed_files
from sparkseq.dataset.read.shard_reader import Shard, ShardReader
from sparkseq.dataset.read.store import Store
from sparkseq.errors import DataError

_FINDINGS_SHOWN = 20


def verify(stores: Sequence[Store], roots: str) -> dict[str, int]:
    findings = []
    checked = {"files": 0, "bytes": 0}
    for store in stores:
        findings += miscounted(store)
        for entry in listed_files(store.manifest):
            try:
                checked["bytes"] += sum(map(len, store.chunks(entry)))
                if "index" in entry:
                    ShardReader(Shard(store, entry))
            except DamagedFile as damage:
                findings.append(damage.finding)
            checked["files"] += 1
    if findings := list(dict.fromkeys(findings)):
        more = [f"and {len(findings) - _FINDINGS_SHOWN:,} more"] if len(findings) > _FINDINGS_SHOWN else []
        lines = "\n  ".join(findings[:_FINDINGS_SHOWN] + more)
        raise DataError(f"{roots} does not match its manifest:\n  {lines}\n{REMEDY}")
    return checked


def miscounted(store: Store) -> list[str]:
    return [
        f"{(store.folder / MANIFEST_NAME).path} gives {name} {split['rows']:,} rows, but lists {listed:,}"
        for name, split in store.manifest["splits"].items()
        if (listed := rows_of(split["files"]).sum()) != split["rows"]
    ]
