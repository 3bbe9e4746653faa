"""A written dataset, read without Spark or Java."""

from __future__ import annotations

import html
import logging
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sparkseq.arrays.rows import python_rows
from sparkseq.columns import TRAIN
from sparkseq.dataset.batching.batch_options import BatchOptions, integer
from sparkseq.dataset.batching.batches import Batches
from sparkseq.dataset.batching.selection import stored_names
from sparkseq.dataset.format.attempts import was_turned_down
from sparkseq.dataset.format.checked import DamagedFile
from sparkseq.dataset.format.commit import is_committed
from sparkseq.dataset.read.combine import combined_manifest
from sparkseq.dataset.read.shard_reader import ShardReader, Shards, scan
from sparkseq.dataset.read.store import Store
from sparkseq.dataset.read.verify import miscounted, verify
from sparkseq.dataset.tracing.dropped import dropped, quarantined
from sparkseq.dataset.tracing.find import find
from sparkseq.dataset.tracing.places import examples_of
from sparkseq.dataset.trainers.examples import trainer_layout
from sparkseq.errors import ConfigError, DataError, require, suggest
from sparkseq.storage.glob import Glob, split_pattern
from sparkseq.storage.location import Location
from sparkseq.storage.paths import Path, locate_to_read, where_it_looked, without_secrets

if TYPE_CHECKING:
    import datasets

    from sparkseq.dataset.batching.torch_batches import TorchBatches
    from sparkseq.dataset.trainers.collator import Collator
    from sparkseq.vocab import Vocab


log = logging.getLogger("sparkseq")

_ROWS_AT_ONCE = 256


def load(path: Path | Sequence[Path], filesystem: Any = None) -> Dataset:
    """Opens the dataset at a path or URI, or a list or glob of datasets as one.

    `filesystem` is a pyarrow or fsspec file system, for stores that need options.
    """
    paths = path if isinstance(path, list | tuple) else [path]
    stores = [Store(folder) for one in paths for folder in _folders(one, filesystem)]  # type: ignore[arg-type]
    if not stores:
        raise ConfigError("load needs at least one path, but the list is empty.")
    _refuse_repeats(stores)
    return Dataset(stores)


def _folders(path: Path, filesystem: Any) -> list[Location]:
    base = locate_to_read(path, filesystem, exists=lambda place: place.exists() or any(_matches(place)))
    if not split_pattern(base.path)[1] or is_committed(base):
        return [base]
    folders = []
    for folder in _matches(base):
        if was_turned_down(folder):
            log.warning("%s is left out: its run missed the expectations.", folder.shown)
        else:
            folders.append(folder)
    if folders:
        return folders
    raise DataError(f"no folder matches {without_secrets(path)}. Check the path.{where_it_looked(base)}")


def _matches(pattern: Location) -> Iterator[Location]:
    base, levels = pattern, split_pattern(pattern.path)[1]
    for _ in levels:
        base = base.parent
    # A wildcard stays within one level, since a dataset's own folders are no datasets.
    matches = Glob().find(base, [level.replace("**", "*") for level in levels])
    return (match.location for match in matches if match.location.is_folder())


def _refuse_repeats(stores: Sequence[Store]) -> None:
    seen: dict[str, list[Store]] = {}
    for store in stores:
        namesakes = seen.setdefault(os.path.realpath(store.root) if store.folder.is_local else store.root, [])
        if any(store.folder.filesystem.equals(other.folder.filesystem) for other in namesakes):
            raise ConfigError(
                f"the dataset {without_secrets(store.root)} is named twice, which would repeat its rows. "
                "Give each one once; a glob may match one that is also listed."
            )
        namesakes.append(store)


class Dataset:
    """What a pipeline wrote. Get one from `ss.load` or `Pipeline.write`."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self._stores = list(stores)
        self._manifest = combined_manifest(stores)
        self._roots = ", ".join(store.root for store in stores)

    @property
    def manifest(self) -> dict[str, Any]:
        return self._manifest

    @property
    def splits(self) -> list[str]:
        return list(self._manifest["splits"])

    def vocab(self, name: str = "shared") -> Vocab:
        """A vocabulary by name. The default also finds the only one, whatever it is called."""
        from sparkseq.vocab.tokenizer import Tokenizer
        from sparkseq.vocab.vocab import as_vocab

        entries = self._manifest.get("vocabs", {})
        if name == "shared" and len(entries) == 1:
            (name,) = entries
        if name not in entries:
            raise ConfigError(f"{self._roots} has no vocabulary {name!r}. {suggest(name, entries)}")
        return as_vocab(Tokenizer.from_entry(entries[name], self._stores[0].read(entries[name])))

    def rows(self, split: str = TRAIN) -> Iterator[dict[str, Any]]:
        """Dicts of plain Python values, in stored order."""
        return (
            row
            for batch in scan(self._shards(split), list(self._manifest["columns"]))
            for start in range(0, batch.num_rows, _ROWS_AT_ONCE)
            for row in python_rows(batch.slice(start, _ROWS_AT_ONCE))
        )

    def batches(
        self,
        split: str = TRAIN,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        layout: str = "plain",
        columns: list[str] | None = None,
        shuffle: bool = False,
        seed: int = 0,
        num_epochs: int = 1,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        pad_value: int | None = None,
    ) -> Batches:
        """Dicts of numpy arrays: `batch_size` rows each, or like rows up to `max_tokens` once padded.

        `layout` is plain, ragged, hf, causal or t5x. In an epoch every row comes once, on one rank,
        and every rank takes the same number of steps. Only `drop_last` loses rows.

        Give packed hf and causal batches to a transformers model with `use_cache=False`: with a cache
        it does not keep examples apart by their `position_ids`.
        """
        shards = self._shards(split)
        options = BatchOptions(
            split, batch_size, max_tokens, layout, columns, shuffle, seed, drop_last, pad_value
        )
        return Batches(self._manifest, shards, options, num_epochs, rank, world_size)

    def torch(
        self,
        split: str = TRAIN,
        batch_size: int | None = None,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> TorchBatches:
        """As `batches`, but of tensors, for `DataLoader(..., batch_size=None)`. Finds its own rank."""
        require("torch", extra="torch", purpose="Dataset.torch()")
        from sparkseq.dataset.batching.torch_batches import TorchBatches, find_rank

        rank, ranks = find_rank(rank, world_size)
        batches = self.batches(split, batch_size, rank=rank, world_size=ranks, **options)
        return TorchBatches(batches, found_no_ranks=world_size is None and ranks == 1)

    def to_hf(
        self,
        split: str = TRAIN,
        layout: str | None = None,
        *,
        columns: list[str] | None = None,
        cache_dir: Path | None = None,
    ) -> datasets.Dataset:
        """A memory-mapped `datasets.Dataset` for the trainers of transformers and TRL. See `collator`.

        Pairs need `layout="causal"` for a causal model. The first call writes an Arrow file under
        `cache_dir`, which by default is the cache of `datasets`.
        """
        require("datasets", extra="datasets", purpose="Dataset.to_hf()")
        from sparkseq.dataset.trainers.cache import cached_examples
        from sparkseq.dataset.trainers.tokenized_dataset import TokenizedDataset

        layout, columns = trainer_layout(self._manifest, layout), stored_names(self._manifest, columns)
        path = cached_examples(self._manifest, split, self._shards(split), layout, columns, cache_dir)
        return TokenizedDataset.from_file(path)

    def collator(self, layout: str | None = None, *, unpack: bool = False) -> Collator:
        """The `data_collator` for `to_hf` with this layout. `unpack` gives each packed example a row."""
        require("torch", extra="torch", purpose="Dataset.collator()")
        from sparkseq.dataset.trainers.collator import Collator

        return Collator.of(self._manifest, trainer_layout(self._manifest, layout), unpack)

    def trace(self, split: str, row: int) -> list[dict[str, Any]]:
        """The `file` and `line` of each example in a row, which is counted from 0 in stored order.

        The other side of a merged pair is under `partner`, and a table row's key under `key`.
        """
        row, shards = integer("row", row, 0), self._shards(split)
        if row >= (rows := int(shards.rows.sum())):
            raise ConfigError(f"there is no row {row:,}: {split} has {rows:,} rows, counted from 0.")
        number = int(shards.rows.cumsum().searchsorted(row, "right"))
        shard, offset = shards[number], row - int(shards.rows[:number].sum())
        return examples_of(shard.store, ShardReader(shard).origins(offset))

    def quarantined(self) -> Iterator[dict[str, Any]]:
        """The input that was set aside: `file`, `line`, `reason`, `detail` and `raw` of each."""
        return quarantined(self._stores)

    def dropped(self, reason: str | None = None) -> Iterator[dict[str, Any]]:
        """Each row that the ledger counts as dropped, by step and then by origin.

        It has `file`, `line`, `status`, `node`, `step`, `op`, `reason`, and under `keep_dropped` `values`.
        """
        return dropped(self._stores, reason)

    def find(self, file: Path, line: int) -> list[dict[str, Any]]:
        """What became of an input line: each with `status`, and `split` and `row` or `step` and `reason`."""
        return find(self._stores, file, line)

    def verify(self) -> dict[str, int]:
        """Checks every file against the manifest, and returns the `files` and `bytes` checked.

        A DataError names the files that are missing, cut or altered.
        """
        return verify(self._stores, self._roots)

    def export(
        self,
        format: str,
        to: Path,
        split: str = TRAIN,
        *,
        id_column: str | None = None,
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """Writes a split as megatron, jsonl, oip, text or pieces. Files appear whole, and replace none.

        Returns the `format`, the `split`, the `files` written and the `records` in each.
        """
        from sparkseq.dataset.export import export
        from sparkseq.vocab.vocab import as_tokenizer

        def vocab(name: str) -> Any:
            return as_tokenizer(self.vocab(name))

        shards = self._shards(split)
        return {"split": split, **export(self._manifest, shards, vocab, format, to, id_column, batch_size)}

    def __repr__(self) -> str:
        splits = ", ".join(
            f"{name}: {split['rows']:,} rows" for name, split in self._manifest["splits"].items()
        )
        return f"<Dataset {self._roots} ({splits}) with {', '.join(self._manifest['columns'])}>"

    def _repr_html_(self) -> str | None:
        report = (self._stores[0].folder / "report.html").read() if len(self._stores) == 1 else None
        if report is None:
            return None
        frame = 'sandbox="" title="sparkseq report" style="width:100%;height:640px;border:0"'
        page = html.escape(report.decode(errors="replace"))
        return f'<iframe {frame} srcdoc="{page}"></iframe>'

    def _shards(self, split: str) -> Shards:
        if not isinstance(split, str) or split not in self._manifest["splits"]:
            raise ConfigError(f"{self._roots} has no split {split!r}. {suggest(split, self.splits)}")
        for store in self._stores:
            for finding in miscounted(store):
                raise DamagedFile(finding)
        return Shards(self._stores, split)
