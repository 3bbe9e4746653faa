"""The Arrow file that `datasets` maps into memory. It is written once for each content."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Iterable
from typing import Any

import datasets
import pyarrow as pa
from filelock import FileLock

from sparkseq.dataset.read.shard_reader import Shards
from sparkseq.dataset.trainers.examples import trainer_examples
from sparkseq.errors import ConfigError, on_full_disk
from sparkseq.storage.location import Location, sync
from sparkseq.storage.paths import Path, locate, obstacle_to

# Raised whenever the same shards come to give other examples.
_CACHE_VERSION = 3


def cached_examples(
    manifest: dict[str, Any],
    split: str,
    shards: Shards,
    layout: str,
    columns: list[str] | None,
    cache_dir: Path | None,
) -> str:
    """The path of the file. Of several processes that ask at once, one writes it and the others wait."""
    names, parts = trainer_examples(manifest, split, shards, layout, columns)
    root = locate(datasets.config.HF_DATASETS_CACHE if cache_dir is None else cache_dir)
    if not root.is_local:
        raise ConfigError(f"cache_dir is {root.shown}, but only a local folder can be mapped into memory.")
    if obstacle := obstacle_to(root / "sparkseq"):
        raise ConfigError(f"cache_dir cannot be used, as {obstacle}.")
    # Without their paths, which differ between two writes of the same data.
    vocabs = {name: {**entry, "path": None} for name, entry in manifest.get("vocabs", {}).items()}
    content = [shards.checksums, manifest["columns"], vocabs, layout, columns]
    version = sys.modules["sparkseq"].__version__
    key = hashlib.sha256(json.dumps([_CACHE_VERSION, version, content]).encode()).hexdigest()
    # A folder of its own, since `map` and `filter` put their results beside the file.
    file = root / "sparkseq" / key[:32] / "examples.arrow"
    if not file.is_file():
        with (
            on_full_disk(f"cannot write {file.path}", "Free some space, or pass another cache_dir."),
            FileLock((file.parent.create_folder() / "lock").path),
        ):
            if not file.is_file():
                _write(file, names, parts)
    return file.path


def _write(file: Location, names: list[str], parts: Iterable[dict[str, pa.Array]]) -> None:
    schema = pa.schema(dict.fromkeys(names, pa.list_(pa.int32())))
    # The file appears whole or not at all, so it is safe even where a lock does not reach every machine.
    with file.draft() as draft:
        with draft.create_file() as sink:
            with pa.ipc.new_stream(sink, schema) as writer:
                for part in parts:
                    writer.write_table(pa.table(part).cast(schema))
            sync(sink)
        draft.move(file)
