import pickle
import tracemalloc
from collections import defaultdict

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import take_rows
from sparkseq.columns import BRANCH, POSITION
from sparkseq.engine.execute.frame import Extent
from sparkseq.engine.execute.sharding import ShardPlan
from sparkseq.engine.execute.shuffle import Shuffle
from sparkseq.engine.execute.tasks import TaskFiles, _serve, map_batches

ROWS, TASKS = 3000, 4
PLAN = ShardPlan(
    {"train": Extent(2000, 8000, 0, 999), "test": Extent(1000, 3000, 0, 999)}, seed=5, shard_bytes=1000
)
ALL = pa.RecordBatch.from_pylist(
    [
        {
            POSITION: n // 6 * 2,
            BRANCH: f"{n % 6:08X}" * (n % 6 > 0),
            "split": "train" if n % 3 else "test",
            "ids": None if n % 50 == 0 else list(range(n % 7, 2000 if n == 77 else 9)),
            "labels": [n, {5: -100, 6: 1 << 16, 7: None}.get(n % 300, 65_535)],  # most pools fit two bytes
        }
        for n in np.random.default_rng(0).permutation(ROWS).tolist()
    ],
    pa.schema(
        {POSITION: pa.int64(), BRANCH: pa.string(), "split": pa.string()}
        | dict.fromkeys(["ids", "labels"], pa.list_(pa.int32()))
    ),
)


def test_rows_are_taken_as_arrow_takes_them():
    lists = {"full": [[1], [2, 3], [], [4]], "empty": [[]] * 4, "null": [[1], None, [], [2]]}
    lists["null item"] = [[1], [None, 3], [], [4]]
    for item in (pa.int8(), pa.field("element", pa.int32(), nullable=False), pa.uint64(), pa.float32()):
        batch = pa.RecordBatch.from_pydict(lists, pa.schema((name, pa.list_(item)) for name in lists))
        for part, rows in [(batch, [3, 0, 2, 1]), (batch[1:], [2, 0, 0]), (batch, []), (batch[:0], [])]:
            taken = take_rows(part, np.array(rows, np.int64))
            assert (taken.schema, taken.to_pylist()) == (batch.schema, [part.to_pylist()[n] for n in rows])


def test_a_worker_keeps_no_block_and_no_relayed_file_that_it_has_sent():
    def write_file(batches, files):
        file = files.create("part")
        file.write(bytes(1 << 22))
        file.close()
        yield

    def send():
        dealt = Shuffle(PLAN, ALL.schema)._deal(lambda rows, notes: rows, 1, np.arange(PLAN.count), [ALL])
        served = _serve(write_file, iter([]), TaskFiles(None, "", False))
        assert sum(batch.nbytes for batch in [*dealt, *served]) > ALL.nbytes + (1 << 22)

    send()  # imports what it needs
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    send()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert pa.total_allocated_bytes() <= before and kept < 1 << 20


def test_rows_reach_their_shards_in_order_and_notes_arrive_once_also_after_three_rounds(spark):
    shuffle, everything = Shuffle(PLAN, ALL.schema, pool_bytes=3000, block_bytes=400, most_parts=3), ALL

    def source(batches, notes):
        for batch in batches:
            notes.append(pickle.dumps(batch["id"].to_pylist()))
            yield everything.take(batch["id"])

    def gather(batches):
        notes = []
        shards = [
            (shard, [row for batch in rows for row in batch.to_pylist()])
            for shard, rows in shuffle.by_shard(batches, notes)
        ]
        yield pa.RecordBatch.from_pydict({"found": [pickle.dumps((shards, notes))]})

    blocks = shuffle.blocks(spark.range(0, ROWS, 1, TASKS), source)
    found = [pickle.loads(row.found) for row in map_batches(blocks, gather, "found binary").collect()]

    expected = defaultdict(list)
    places = zip(*PLAN.places(ALL), ALL.to_pylist(), strict=True)
    for number, _, row in sorted(places, key=lambda each: (each[1], each[2][POSITION], each[2][BRANCH])):
        expected[PLAN.shard(number)].append(row)
    assert len(expected) == 11 and [len(shards) for shards, _ in found] == [1] * 11
    assert dict(shard for shards, _ in found for shard in shards) == expected
    assert sorted(n for _, notes in found for note in notes for n in pickle.loads(note)) == list(range(ROWS))


def test_held_out_rows_keep_their_order_and_train_is_spread_evenly():
    in_order = ALL.sort_by([(POSITION, "ascending"), (BRANCH, "ascending")])
    shards, ranks = PLAN.places(in_order)
    is_test = np.array(in_order["split"].to_pylist()) == "test"
    assert set(shards[is_test]) == {0, 1, 2}
    assert (np.diff(shards[is_test]) >= 0).all() and (np.diff(ranks[is_test]) >= 0).all()
    assert all(200 < rows < 300 for rows in np.bincount(shards[~is_test])[3:])
    assert abs(np.corrcoef(np.arange(2000), ranks[~is_test])[0, 1]) < 0.1
