"""A 64-bit identity for each example of a dataset, dealt into temporary files that each fit in memory."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import enumerate_items, is_list, lengths_of, offsets_of
from sparkseq.arrays.sequence_column import SequenceColumn, sequence_columns
from sparkseq.dataset.format.dropped import flat_origins
from sparkseq.dataset.read.shard_reader import Shard, ShardReader
from sparkseq.dataset.read.store import Store
from sparkseq.kernels.sequences.branches import scramble

EXAMPLE = np.dtype([("key", "u8"), ("document", "u8"), ("split", "u8"), ("row", "i8"), ("origin", "i8")])


class Buckets:
    """Examples with equal values of `field` are in the same bucket."""

    def __init__(self, folder: Path, count: int, field: str = "key") -> None:
        folder.mkdir()
        self._folder, self._field, self.count = folder, field, count

    def add(self, examples: np.ndarray) -> None:
        numbers = scramble(examples[self._field]) % np.uint64(self.count)
        order = np.argsort(numbers, kind="stable")
        edges = offsets_of(np.bincount(numbers.astype(np.int64), minlength=self.count))
        for number in np.flatnonzero(np.diff(edges)):
            with (self._folder / str(number)).open("ab") as file:
                file.write(examples[order[edges[number] : edges[number + 1]]].tobytes())

    def __iter__(self) -> Iterator[np.ndarray]:
        for path in (self._folder / str(number) for number in range(self.count)):
            yield np.fromfile(path, EXAMPLE) if path.exists() else np.zeros(0, EXAMPLE)


def compared_columns(manifest: dict[str, Any]) -> dict[str, Any]:
    """What makes up an example's content, however it is packed or padded, with what must agree to compare."""
    sequences = {column.name: column for column in sequence_columns(manifest["columns"])}
    companions = {name for column in sequences.values() for name in column.companions}

    def facts(column: SequenceColumn) -> list[Any]:
        return [manifest["vocabs"].get(column.vocab, {}).get("sha256"), column.bos, column.eos, column.loss]

    names = sorted(manifest["columns"].keys() - companions)
    return {name: facts(sequences[name]) if name in sequences else None for name in names}


def by_origin(store: Store, splits: list[str]) -> Iterator[np.ndarray]:
    """Reads only the indexes. Examples without an origin keep the origin -1, and have no identity."""
    files = store.sources.files()
    firsts, paths = np.array([0, *(f.first for f in files)]), _digests(["", *(f.path for f in files)])
    for _, examples, _ in _shards(store, splits):
        file = np.searchsorted(firsts, examples["origin"], "right").clip(1) - 1
        examples["key"] = scramble(paths[file] + (examples["origin"] - firsts[file]).astype(np.uint64))
        yield examples


def by_content(store: Store, splits: list[str], chunks: Buckets) -> Iterator[np.ndarray]:
    """A key is a sum over the tokens, so that the keys of an example's chunks add up to that of the whole."""
    names, sequences = compared_columns(store.manifest), sequence_columns(store.manifest["columns"])
    others = [name for name, facts in names.items() if facts is None]
    packed = next((column for column in sequences if column.packed), None)
    for reader, placed, per_row in _shards(store, splits):
        documents, starts = reader.chunks() or (0, None)
        keys, counts, done = [], [], 0
        for batch in reader.scan(list(store.manifest["columns"])):
            counts.append(lengths_of(batch[packed.segments_column]) if packed else np.ones(len(batch), int))
            size = int(counts[-1].sum())
            own = np.zeros(size, np.int64) if starts is None else starts[done : done + size]
            key = _values(batch, others, counts[-1] if packed else None) * (own == 0)
            keys.append(sum((_tokens(batch, column, own) for column in sequences), key))
            done += size
        sizes = np.concatenate(counts)
        if not np.array_equal(sizes, per_row):  # a user's op left the origins out, after pack
            placed = np.repeat(placed[:1], done)
            placed["row"] += np.repeat(np.arange(len(sizes)), sizes)
            placed["origin"] = -1
        placed["key"], placed["document"] = np.concatenate(keys), np.asarray(documents).astype(np.uint64)
        chunks.add(placed[placed["document"] != 0])
        yield placed[placed["document"] == 0]
    for pieces in filter(len, chunks):
        pieces = pieces[np.lexsort((pieces["row"], pieces["split"], pieces["document"]))]
        firsts = np.flatnonzero(starts_of_runs(pieces["document"], pieces["split"]))
        whole = pieces[firsts]
        whole["key"] = np.add.reduceat(pieces["key"], firsts)
        yield whole


def starts_of_runs(*sorted_keys: np.ndarray) -> np.ndarray:
    changes = np.any([keys[1:] != keys[:-1] for keys in sorted_keys], axis=0)
    return np.append(True, changes)[: len(sorted_keys[0])]


def _shards(store: Store, splits: list[str]) -> Iterator[tuple[ShardReader, np.ndarray, np.ndarray]]:
    """Each shard, its examples with their places, and how many of them each row has."""
    for name, split in store.manifest["splits"].items():
        first = 0
        for entry in split["files"]:
            reader = ShardReader(Shard(store, entry))
            origins, *_ = *reader.sides(), pa.nulls(entry["rows"], pa.int64())
            per_row = lengths_of(origins) if is_list(origins.type) else np.ones(len(origins), int)
            examples = np.zeros(per_row.sum(), EXAMPLE)
            examples["split"], examples["origin"] = splits.index(name), flat_origins(origins)
            examples["row"] = first + np.repeat(np.arange(len(per_row)), per_row)
            yield reader, examples, per_row
            first += entry["rows"]


def _tokens(batch: pa.RecordBatch, column: SequenceColumn, starts: np.ndarray) -> np.ndarray:
    lengths = column.example_lengths(batch)
    examples, places = enumerate_items(lengths)
    places = 2 * (places + starts[examples])
    if column.loss:
        mask = batch[column.loss_column].flatten()
        places += (mask.take(column.real(batch)) if column.padded else mask).to_numpy()
    ids = column.tokens(batch).cast(pa.int64()).fill_null(-(2**63)).to_numpy().astype(np.uint64)
    mixed = scramble(scramble(places.astype(np.uint64) + _digests([column.name])) ^ ids)
    return np.diff(np.append(np.uint64(0), mixed.cumsum())[offsets_of(lengths)])


def _values(batch: pa.RecordBatch, names: list[str], per_row: np.ndarray | None) -> np.ndarray:
    if not names:
        return np.zeros(len(batch) if per_row is None else per_row.sum(), np.uint64)
    rows: Iterable[tuple] = zip(*(batch[name].to_pylist() for name in names), strict=True)
    if per_row is not None:  # a column that came after pack has one value for the whole row
        rows = (
            tuple(value[n] if isinstance(value, list) and len(value) == count else value for value in row)
            for row, count in zip(rows, per_row.tolist(), strict=True)
            for n in range(count)
        )
    return _digests(map(repr, rows))


def _digests(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(t.encode(), digest_size=8).digest() for t in texts), "u8")
