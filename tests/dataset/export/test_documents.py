"""The Megatron export joins the chunks that pack cut, and keeps the mask beside the ids."""

import random
import struct
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import sparkseq as ss
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import CHUNKS
from sparkseq.dataset.read import shard_reader
from sparkseq.kernels.sequences.pack import PackKernel
from sparkseq.kernels.sequences.truncate import Cut
from tests.dataset.builder import build, table
from tests.kernels.sequences.running import batch_of, run_batches

CHANCE = random.Random(0)
DOCUMENTS = [[100 * n + i for i in range(CHANCE.choice([0, 1, 3, 8, 9, 16, 30]))] for n in range(60)]


def read(prefix):
    index = prefix.with_suffix(".idx").read_bytes()
    code, count = struct.unpack_from("<BQ", index, 17)
    lengths = np.frombuffer(index, "<i4", count, 34)
    offsets = np.frombuffer(index, "<i8", count, 34 + 4 * count)
    content, dtype = prefix.with_suffix(".bin").read_bytes(), {1: "u1", 8: "<u2"}[code]
    return [np.frombuffer(content, dtype, *place).tolist() for place in zip(lengths, offsets, strict=True)]


def exported(tmp_path, strategy, rearrange):
    masks = pa.array([[int(token % 3 == 0) for token in ids] for ids in DOCUMENTS], pa.list_(pa.int8()))
    kernel = PackKernel({SequenceColumn("a_ids", loss=True): Cut(8)}, strategy, "chunk", pool_bytes=1500)
    batches, _ = run_batches(kernel, batch_of(a_ids=DOCUMENTS, a_loss=masks, split="test"))
    rows = pa.Table.from_batches(batches).select(["a_ids", "a_loss", "a_segment_lengths", *CHUNKS])
    rows = rows.take(rearrange(list(range(len(rows)))))
    entries = {"a_ids": {"packed_length": 8, "loss": True}}
    dataset = ss.load(build(tmp_path / "in", rows, entries=entries, shard_rows=13, group_bytes=200))
    with mock.patch.object(shard_reader, "_GROUPS_PER_SCAN", 2):
        records = dataset.export("megatron", tmp_path / "out")["records"]
    ids = read(tmp_path / "out")
    assert read(tmp_path / "out_loss") == [[int(token % 3 == 0) for token in each] for each in ids]
    assert records == len(ids)
    return ids


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_documents_come_out_whole_and_in_order(tmp_path, strategy):
    assert exported(tmp_path, strategy, lambda rows: rows) == DOCUMENTS


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
@pytest.mark.parametrize("copies", [1, 3])
def test_chunks_are_found_in_any_shard_and_each_copy_is_a_document(tmp_path, strategy, copies):
    found = exported(
        tmp_path, strategy, lambda rows: random.Random(1).sample(rows * copies, len(rows) * copies)
    )
    assert sorted(found) == sorted(DOCUMENTS * copies)


def test_no_document_runs_across_a_chunk_that_was_dropped(tmp_path):
    found = exported(tmp_path, "best_fit", lambda rows: [row for row in rows if row % 4])
    assert all(ids == list(range(ids[0], ids[0] + len(ids))) for ids in found if ids)
    assert any(len(ids) > 8 and ids[0] % 100 for ids in found)


def test_chunks_that_the_index_does_not_know_are_warned_of(tmp_path, caplog):
    rows = table(a_ids=[[5, 6], [7]], a_segment_lengths=[[2], [1]])
    ledger = [{"op": "pack", "added": 1}]
    dataset = ss.load(build(tmp_path / "in", rows, entries={"a_ids": {"packed_length": 2}}, ledger=ledger))
    assert dataset.export("megatron", tmp_path / "out")["records"] == 2
    assert "each chunk becomes a document" in caplog.text


def test_rows_of_a_node_that_cut_no_chunks_can_lie_among_the_others(tmp_path):
    chunks = dict(zip(CHUNKS, ([[9], None, [0, 9]], [[2], None, [0, 0]]), strict=True))
    rows = table(a_ids=[[7], [1, 2], [3, 5, 6]], a_segment_lengths=[[1], [1, 1], [1, 2]], **chunks)
    dataset = ss.load(build(tmp_path / "in", rows, entries={"a_ids": {"packed_length": 3}}))
    dataset.export("megatron", tmp_path / "out")
    assert read(tmp_path / "out") == [[1], [2], [3], [5, 6, 7]]
