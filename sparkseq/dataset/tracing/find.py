"""What became of one input line, from the indexes of the shards and the files of dropped rows."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sparkseq.dataset.batching.batch_options import integer
from sparkseq.dataset.read.shard_reader import Shard, ShardReader
from sparkseq.dataset.read.store import Store
from sparkseq.dataset.tracing.dropped import drop_files, from_dataset, require_dropped
from sparkseq.dataset.tracing.places import holders, origins_of_line
from sparkseq.errors import ConfigError
from sparkseq.storage.paths import Path


def find(stores: Sequence[Store], file: Path, line: int) -> list[dict[str, Any]]:
    if not isinstance(file, str | os.PathLike):
        raise ConfigError(f"'file' must be the path of an input, but is {file!r:.80}")
    wanted = origins_of_line(stores, os.fspath(file), integer("line", line, 1))
    found, rows_before = [], Counter[str]()
    for store, origins in zip(stores, wanted, strict=True):
        if origins:
            gone = sorted((each for f in drop_files(store) for each in f.find(origins)), key=lambda p: p[0])
            own = [*_kept(store, origins, rows_before), *(fate for _, fate in gone)]
            if not own:
                require_dropped(store)
            found += [from_dataset(fate, store, stores) for fate in own]
        rows_before.update({name: split["rows"] for name, split in store.manifest["splits"].items()})
    return found


def _kept(store: Store, origins: list[int], rows_before: Counter[str]) -> Iterator[dict[str, Any]]:
    for name, split in store.manifest["splits"].items():
        first = rows_before[name]
        for entry in split["files"]:
            for row, example in holders(ShardReader(Shard(store, entry)).sides(), origins):
                packed = {} if example is None else {"example": example}
                yield {"status": "kept", "split": name, "row": first + row, **packed}
            first += entry["rows"]
