"""Written datasets as a frame. Their shards are read in place each time, and never copied to scratch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.columns import BRANCH, HIDDEN_PREFIX, ORIGIN, PARTNER, POSITION, SPLIT, TRAIN
from sparkseq.dataset.read.examples import Columns, Form, examples
from sparkseq.dataset.read.shard_reader import Shard, ShardReader
from sparkseq.dataset.read.store import HeldStore, Store
from sparkseq.engine.execute.frame import Extent, Frame, Part, add_extents
from sparkseq.engine.execute.ledger import Entry
from sparkseq.engine.execute.run import Run
from sparkseq.engine.execute.scratch import conform
from sparkseq.engine.execute.source_groups import SourceGroup, grouped
from sparkseq.engine.execute.tasks import map_batches
from sparkseq.engine.read.stored import Stored
from sparkseq.engine.spark.sql import DataFrame, F
from sparkseq.engine.spark.types import spark_schema
from sparkseq.errors import DataError
from sparkseq.storage.location import Location
from sparkseq.storage.spark_bytes import literal

_TASK_BYTES = 4 << 20
_MOST_INDEX_BYTES_BROADCAST = 256 << 20
_MOST_BYTES_IN_ONE_TASK = 256 << 20
_DATASET = HIDDEN_PREFIX + "dataset"
_HIDDEN = [(POSITION, pa.int64()), (BRANCH, pa.string()), (ORIGIN, pa.int64()), (_DATASET, pa.int64())]


@dataclass(frozen=True)
class _Unit:
    """What one task must read together: a shard or, if chunks may lie in any of them, all of a split."""

    root: str
    form: Form
    constants: Mapping[str, str | int]
    first_origin: int | None  # None: the rows get no origins of their own
    shards: list[tuple[dict[str, Any], int]]  # each with the position of its first row
    folder: Location | None  # if the executors can open it

    def read(self, schema: pa.Schema, held: Mapping[str, bytes] | None = None) -> Iterator[pa.RecordBatch]:
        store = (
            HeldStore(self.root, held or {}) if self.folder is None else Store(self.folder, {"splits": {}})
        )
        readers = ((ShardReader(Shard(store, entry)), position) for entry, position in self.shards)
        try:
            for columns in examples(self.form, readers, origins=self.first_origin is not None):
                if len(columns[POSITION]):
                    yield self._batch(columns, schema)
        except DataError as error:  # in the form that is recognised on the driver
            raise DataError(str(error)) from None

    def _batch(self, columns: Columns, schema: pa.Schema) -> pa.RecordBatch:
        rows = len(columns[POSITION])
        columns |= {name: pa.repeat(value, rows) for name, value in self.constants.items()}
        columns |= {name: pc.add(columns[name], self.first_origin) for name in {ORIGIN, PARTNER} & {*columns}}
        arrays = [columns[f.name] if f.name in columns else pa.nulls(rows, f.type) for f in schema]
        return conform(pa.RecordBatch.from_arrays(arrays, schema.names), schema)


def read_datasets(
    run: Run, entry: Entry, datasets: Sequence[Stored], columns: pa.Schema, *, consulted: bool
) -> Frame:
    """Rows that are only `consulted` have their row in the dataset for an origin.

    Otherwise each day's table of input files would hold those of all days before it.
    """
    splits = list(dict.fromkeys(name for dataset in datasets for name in dataset.splits))
    schema = pa.schema([*columns, *[(SPLIT, pa.string())] * bool(set(splits) - {TRAIN})])
    schema = pa.schema([*(field for field in schema if field.name != ORIGIN), *_HIDDEN])
    is_direct = all(run.cluster.reaches(dataset.store.folder) for dataset in datasets)
    spans = [] if consulted else [run.record.sources.extend(each.store.sources) for each in datasets]
    units: list[_Unit] = []
    parts: list[Part] = []
    extents: dict[tuple[str, int], Extent] = {}  # by split and dataset
    limit, previewed = run.settings.preview_rows, F.lit(False)
    for split, (number, dataset) in itertools.product(splits, enumerate(datasets)):
        counts, folder = dataset.splits.get(split), dataset.store.folder
        if not counts or not counts["rows"] or (limit and any(name == split for name, _ in extents)):
            continue
        start = sum(part.rows for part in parts)
        *starts, stop = itertools.accumulate((file["rows"] for file in counts["files"]), initial=start)
        whole = _Unit(
            folder.shown,
            dataset.form,
            {**dataset.captures, SPLIT: split, _DATASET: number},
            spans[number][0] if spans else None,
            list(zip(counts["files"], starts, strict=True)),
            folder if is_direct else None,
        )
        units += _units(whole, dataset)[: 1 if limit else None]
        size = max(4 * sum(counts["tokens"].values()), 2 * _bytes([whole]))
        extents[split, number] = Extent(counts["examples"], size, start, stop - 1)
        parts.append(Part(f"{folder.shown} ({split})", stop - start, "row"))
        if limit:
            previewed |= F.col(POSITION).between(start, start + limit - 1)
    df = _directly(run, units, schema) if is_direct else _through_spark(run, units, schema, datasets)
    df = df.where(previewed) if limit else df
    if limit or any(dataset.has_chunks for dataset in datasets):
        extents = {key: replace(extents[key], rows=rows) for key, rows in _count(run, Frame(df))}
    if consulted:
        first, *_ = [run.record.sources.add(part.name, part.rows, "row") for part in parts] or [0]
        df = df.withColumn(ORIGIN, F.col(POSITION) + first)
    read = [sum(extents.get((split, n), Extent()).rows for split in splits) for n in range(len(datasets))]
    entry.rows_read = sum(read)
    entry.groups = grouped(
        [SourceGroup(datasets[n].captures, [span], read[n]) for n, span in enumerate(spans)]
    )
    return Frame(
        df.drop(_DATASET),
        extents=add_extents({split: extent} for (split, _), extent in extents.items()),
        parts=tuple(parts),
        staged=True,
        gapless=not any(dataset.form.packed for dataset in datasets),
        partial=bool(limit),
    )


def _units(whole: _Unit, dataset: Stored) -> list[_Unit]:
    if not dataset.has_chunks or dataset.steps[-1]["op"] == "pack":
        return [replace(whole, shards=[shard]) for shard in whole.shards]
    if _bytes([whole]) > _MOST_BYTES_IN_ONE_TASK:
        raise DataError(
            f"a step after pack spread the chunks of long examples over the shards of {whole.root}, and they "
            f"can be joined for only {_MOST_BYTES_IN_ONE_TASK >> 20} MiB of a split. Write it with pack as "
            "the last step."
        )
    return [whole]


def _bytes(units: Iterable[_Unit]) -> int:
    return sum(entry["bytes"] for unit in units for entry, _ in unit.shards)


def _count(run: Run, frame: Frame) -> list[tuple[tuple[str, int], int]]:
    with run.record.working("counting the stored examples"):
        counts = frame.df.groupBy(frame.split.alias("name"), _DATASET).count().collect()
    return sorted(((split, number), rows) for split, number, rows in counts)


def _directly(run: Run, units: list[_Unit], schema: pa.Schema) -> DataFrame:
    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from units[number].read(schema)

    tasks = max(min(len(units), math.ceil(_bytes(units) / _TASK_BYTES)), 1)
    return map_batches(run.cluster.spark.range(0, len(units), 1, tasks), read, spark_schema(schema))


def _through_spark(run: Run, units: list[_Unit], schema: pa.Schema, datasets: Sequence[Stored]) -> DataFrame:
    """Spark fetches each shard with its index, with its own credentials."""
    if not units:
        return _directly(run, units, schema)
    spark, folders = run.cluster.spark, {each.store.folder.shown: each.store.folder for each in datasets}
    shards = [(number, unit.root, entry) for number, unit in enumerate(units) for entry, _ in unit.shards]

    def contents(name: str, files: list[tuple[str, dict[str, Any]]]) -> DataFrame:
        reader = spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False).format("binaryFile")
        df = reader.load([literal((folders[root] / entry["path"]).uri) for root, entry in files])
        within = F.substring_index("path", "/", -len(files[0][1]["path"].split("/")))
        return df.select(within.alias(name), F.col("content").alias(f"{name}_content"))

    listed = [(number, entry["path"], entry["index"]["path"]) for number, _, entry in shards]
    indexes = contents("index", [(root, entry["index"]) for _, root, entry in shards])
    indexes = indexes.join(spark.createDataFrame(listed, "unit int, shard string, index string"), "index")
    if sum(entry["index"]["bytes"] for _, _, entry in shards) <= _MOST_INDEX_BYTES_BROADCAST:
        indexes = indexes.hint("broadcast")
    files = contents("shard", [(root, entry) for _, root, entry in shards]).join(indexes, "shard")
    if len(shards) > len(units):
        files = files.repartition("unit").sortWithinPartitions("unit")

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (batch.slice(n, 1).to_pylist()[0] for batch in batches for n in range(len(batch)))
        for number, own in itertools.groupby(rows, lambda row: row["unit"]):
            held = {row[name]: row[f"{name}_content"] for row in own for name in ("shard", "index")}
            yield from units[number].read(schema, held)

    return map_batches(files, read, spark_schema(schema))
