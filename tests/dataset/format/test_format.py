"""What the writer stores, and what the manifest says of it."""

import hashlib
import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import sparkseq as ss
from sparkseq.dataset.format import shard_writer as shards
from sparkseq.dataset.format.card import data_card
from sparkseq.dataset.format.manifest import listed_files
from sparkseq.dataset.format.sources import Sources
from sparkseq.dataset.format.totals import bin_lengths
from tests.dataset.builder import build, pairs, table, write_shard


def test_the_manifest_counts_what_was_written(tmp_path):
    rows = pairs(200)
    manifest = ss.load(build(tmp_path, {"train": rows, "test": pairs(0)}, shard_rows=70)).manifest
    train = manifest["splits"]["train"]
    assert [file["rows"] for file in train["files"]] == [70, 70, 60]
    assert (train["rows"], train["examples"]) == (200, 200)
    for name, lists in rows.to_pydict().items():
        tokens = Counter(token for ids in lists for token in ids)
        assert train["tokens"][name] == tokens.total()
        assert train["byte_fallback"][name] == tokens[4] + tokens[5] > 0
        assert train["lengths"][name] == sorted(map(list, Counter(map(len, lists)).items()))
        assert train["longest"][name] == max(map(len, lists))
    empty = manifest["splits"]["test"]
    assert (empty.keys(), empty["rows"], empty["files"]) == (train.keys(), 0, [])
    assert empty["tokens"] == empty["longest"] == {"encoder_ids": 0, "decoder_ids": 0}

    on_disk = {
        (
            path.relative_to(tmp_path).as_posix(),
            len(content := path.read_bytes()),
            hashlib.sha256(content).hexdigest(),
        )
        for path in tmp_path.glob("data/**/*.*")
    }
    assert {(file["path"], file["bytes"], file["sha256"]) for file in listed_files(manifest)} == on_disk
    assert pq.read_table(tmp_path / "data/first/train").to_pydict() == rows.to_pydict()


def test_packed_rows_count_their_segments(tmp_path):
    rows = table(text_ids=[[5, 2, 1, 7, 1], [2, 1]], text_segment_lengths=[[3, 2], [2]])
    data = ss.load(build(tmp_path, rows, entries={"text_ids": {"packed_length": 8}}))
    train = data.manifest["splits"]["train"]
    assert (train["rows"], train["examples"], train["unknown"]) == (2, 3, {"text_ids": 2})
    assert train["lengths"] == {"text_ids": [[2, 2], [3, 1]]}


def test_length_bins_are_exact_and_then_few_and_close():
    lengths = np.arange(1_000_000)
    bins = bin_lengths(lengths)
    assert (bins[:1025] == lengths[:1025]).all()
    assert ((lengths <= bins) & (bins <= lengths * 1.0625)).all()
    assert len(set(bins.tolist())) < 1200


def test_files_do_not_depend_on_how_rows_were_batched(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "GROUP_BYTES", 700)
    rows = pairs(120).append_column("text", pa.array([None if n % 7 else "é" * n for n in range(120)]))
    rows = rows.append_column("nested", pa.array([{"a": [["x"] * (n % 3)]} for n in range(120)]))
    rows = rows.append_column(
        "map", pa.array([[("k", n)] for n in range(120)], pa.map_(pa.string(), pa.int8()))
    )
    columns = {"encoder_ids": {"sequence": True, "vocab": "shared"}}
    first, *others = (write_shard(tmp_path, "train/a", rows, columns, size) for size in (1, 7, 500))
    assert others == [first, pickle.loads(pickle.dumps(first))]
    assert pq.read_metadata(tmp_path / first["file"]["path"]).num_row_groups > 10


def test_sources_number_the_lines_of_all_files():
    sources = Sources()
    files = [("a", 2), ("empty", 0), ("b\udcff", 3), ("db.table", 1, "row")]
    assert [sources.add(*file) for file in files] == [0, 2, 2, 5]
    sources = Sources.from_parquet(sources.to_parquet())
    assert [sources.describe(origin) for origin in (0, 1, 2, 4)] == ["a:1", "a:2", "b\\udcff:1", "b\\udcff:3"]
    assert sources.locate(5) == {"file": "db.table", "line": 1, "unit": "row"}
    with pytest.raises(ss.DataError, match="origin 6"):
        sources.locate(6)


def test_the_card_names_only_splits_that_datasets_accepts(tmp_path):
    splits = {"all": pairs(1), "dev-1": pairs(1), "dev_1": pairs(1), "empty": pairs(0)}
    manifest = ss.load(build(tmp_path, splits)).manifest
    manifest["columns"]["<b>|\nx"] = {"type": "string"}
    _, front, text = data_card(manifest).split("---\n")
    assert yaml.safe_load(front)["configs"][0]["data_files"] == [
        {"split": "all_", "path": ["data/first/all/*.parquet"]},
        {"split": "dev_1_", "path": ["data/first/dev-1/*.parquet"]},
        {"split": "dev_1", "path": ["data/first/dev_1/*.parquet"]},
    ]
    assert r"| \<b\>\| x | string |" in text
