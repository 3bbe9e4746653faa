"""Finds the written datasets that a path names, and says what they hold."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparkseq.columns import DOCUMENT, ORIGINS
from sparkseq.dataset.format import attempts
from sparkseq.dataset.format.commit import MANIFEST_NAME, is_committed
from sparkseq.dataset.format.file_lists import bytes_of
from sparkseq.dataset.read.examples import Form
from sparkseq.dataset.read.shard_reader import Shard, ShardReader
from sparkseq.dataset.read.store import Store
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.run import Run
from sparkseq.engine.spark.paths import locate_for_spark
from sparkseq.storage.glob import Glob, split_pattern
from sparkseq.storage.location import Location


@dataclass(frozen=True)
class Stored:
    """A dataset, and the splits and columns that are read of it."""

    store: Store
    captures: Mapping[str, str]
    wanted_splits: Sequence[str] | None
    wanted_columns: Sequence[str] | None

    @functools.cached_property
    def splits(self) -> dict[str, dict[str, Any]]:
        stored = self.store.manifest["splits"]
        return {name: split for name, split in stored.items() if name in (self.wanted_splits or stored)}

    @functools.cached_property
    def form(self) -> Form:
        return Form.of(self.store.manifest["columns"], self.wanted_columns)

    @functools.cached_property
    def files(self) -> list[dict[str, Any]]:
        return [file for split in self.splits.values() for file in split["files"]]

    @property
    def steps(self) -> list[dict[str, Any]]:
        return self.store.manifest.get("ledger", [])

    @property
    def was_cut(self) -> bool:
        """Whether pack cut examples into chunks."""
        return bool(self.form.packed) and any(step["op"] == "pack" and step["added"] for step in self.steps)

    @property
    def has_chunks(self) -> bool:
        """Whether the indexes also say which chunks belong together. The first release's do not."""
        return self.was_cut and bool(self.files) and DOCUMENT in self._first_shard.index_schema.names

    def types(self) -> dict[str, pa.DataType]:
        """Of the examples' columns, the hidden ones included. It takes a dataset with rows."""
        shard, index = self._first_shard.schema, self._first_shard.index_schema
        types = {name: self.form.type_of(name, shard.field(name).type) for name in self.form.names}
        hidden = {field.name: field.type for field in index if field.name in ORIGINS}
        return types | {name: getattr(kind, "value_type", kind) for name, kind in hidden.items()}

    @functools.cached_property
    def _first_shard(self) -> ShardReader:
        return ShardReader(Shard(self.store, self.files[0]))


def find_datasets(run: Run, entry: Entry, pattern: str) -> Iterator[tuple[Store, Mapping[str, str]]]:
    """Each with what the pattern captured. A glob never gives the folder that the run writes."""
    fixed, levels = split_pattern(pattern)
    base, own = locate_for_spark(fixed or ".", run.settings.spark), run.settings.dataset
    # A wildcard stays within one level, since a dataset's own folders are no datasets.
    for folder, info, captures in Glob(capturing=True).find(base, [x.replace("**", "*") for x in levels]):
        if levels and (info.is_file or (own and real_path(folder) == real_path(own))):
            continue
        is_published = is_committed(folder)
        if is_published or info.is_file or (folder.entries() and not attempts.is_owned(folder)):
            store = Store(folder)  # which says what is wrong with a folder that is no dataset
            run.cluster.expect_input(folder / MANIFEST_NAME, sum(_sizes(store)))
            yield store, captures
        elif attempts.was_turned_down(folder):
            run.record.notes.append(
                f"{entry.title}: {folder.shown} missed its expectations, and has no rows."
            )
        else:
            run.record.warn(
                "unfinished_dataset",
                f"{folder.shown} is left out, since no run has published there. Run it again or wait for it; "
                "if it is given up, remove the folder.",
                entry,
            )


def real_path(folder: Location) -> str:
    return os.path.realpath(folder.path) if folder.is_local else folder.uri


def _sizes(store: Store) -> Iterator[int]:
    return (bytes_of(split["files"]) for split in store.manifest["splits"].values())
