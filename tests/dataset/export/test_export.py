import datetime
import gzip
import json
import shutil
import struct

import numpy as np
import pyarrow as pa
import pytest

import sparkseq as ss
from sparkseq.dataset.export.target import Target
from tests.dataset.builder import build, pairs, table, tensors
from tests.support.disks import small_disk


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_jsonl_has_one_valid_line_for_each_row(tmp_path):
    rows = table(
        text=["日本\u2028\x85\n", None],
        text_ids=[[5, 1], []],
        score=[[float("nan")], [0.5]],
        raw=[b"\xff", None],
        day=[datetime.date(2020, 1, 2), None],
    )
    data = ss.load(build(tmp_path / "data", {"test": rows}, shard_rows=1))
    to = tmp_path / "new" / "rows.jsonl"
    summary = data.export("jsonl", to, split="test")
    assert summary == {"format": "jsonl", "split": "test", "files": [str(to)], "records": 2}
    assert lines(to) == [
        {
            "text": "日本\u2028\x85\n",
            "text_ids": [5, 1],
            "score": ["NaN"],
            "raw": "/w==",
            "day": "2020-01-02",
        },
        {"text": None, "text_ids": [], "score": [0.5], "raw": None, "day": None},
    ]
    data.export("jsonl", tmp_path / "rows.jsonl.gz", "test")
    assert gzip.decompress((tmp_path / "rows.jsonl.gz").read_bytes()) == to.read_bytes()
    assert list(to.parent.iterdir()) == [to]


def test_megatron_holds_each_example_of_packed_and_padded_rows(tmp_path):
    rows = table(
        text_ids=[[5, 1, 6, 7, 1], [8, 1, 0, 0, 0]], text_segment_lengths=[[2, 3], [2]], text_length=[5, 2]
    )
    entries = {"text_ids": {"packed_length": 5, "padded": "right"}}
    ss.load(build(tmp_path / "data", rows, entries=entries, shard_rows=1)).export(
        "megatron", tmp_path / "x.bin"
    )
    assert np.fromfile(tmp_path / "x.bin", "<u2").tolist() == [5, 1, 6, 7, 1, 8, 1]
    index = struct.unpack("<9sQBQQ3i3q4q", (tmp_path / "x.idx").read_bytes())
    assert index == (b"MMIDIDX\0\0", 1, 8, 3, 4, *(2, 3, 2), *(0, 4, 10), *(0, 1, 2, 3))


def test_an_export_replaces_nothing_and_leaves_nothing_when_it_fails(tmp_path):
    data = ss.load(build(tmp_path / "data", {"train": pairs(3), "test": pairs(0)}))
    out = tmp_path / "out"
    out.mkdir()
    (out / "x_decoder.idx").write_text("mine")
    failures = [
        (ss.ConfigError, "x_decoder.idx exists", ("megatron", out / "x")),
        (ss.ConfigError, "x_decoder.idx exists", ("jsonl", out / "x_decoder.idx")),
        (ss.ConfigError, "is a folder", ("jsonl", out)),
        (ss.ConfigError, "cannot write", ("jsonl", out / "x_decoder.idx" / "y")),
        (ss.ConfigError, "Did you mean 'jsonl'", ("json", out / "y")),
        (ss.ConfigError, "tensors op", ("oip", out / "y")),
        (ss.DataError, "no tokens", ("megatron", out / "y", "test")),
    ]
    for kind, message, arguments in failures:
        with pytest.raises(kind, match=message):
            data.export(*arguments)
    with pytest.raises(ss.ConfigError, match="apply to the oip format"):
        data.export("jsonl", out / "y", batch_size=2)
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [("x_decoder.idx", "mine")]


@pytest.mark.slow
@pytest.mark.parametrize("free_kb", [0, 8])
@pytest.mark.parametrize("arguments", [("megatron", "x"), ("jsonl", "x.jsonl"), ("jsonl", "x.jsonl.gz")])
def test_a_full_disk_gets_our_message_and_leaves_nothing(tmp_path, free_kb, arguments):
    data = ss.load(build(tmp_path / "data", pairs(3000)))
    with small_disk(tmp_path / "disk") as disk:
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - free_kb * 1024))
        with pytest.raises(ss.SparkseqError, match=r"disk/x.*: the disk is full\. Nothing was exported"):
            data.export(arguments[0], disk / arguments[1])
        assert [path.name for path in disk.iterdir()] == ["filler"]


def test_a_file_that_appears_during_an_export_is_kept(tmp_path):
    with pytest.raises(ss.ConfigError, match="exists"), Target(tmp_path / "x") as target:
        for name in ("x.bin", "x.idx"):
            target.create(str(tmp_path / name)).write(b"export")
        assert not list(tmp_path.glob("x.*"))
        (tmp_path / "x.idx").write_text("mine")
        target.publish()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("x.idx", "mine")]


def test_megatron_warns_that_it_leaves_out_a_mask_of_the_users(tmp_path, caplog):
    rows = table(text_ids=[[5, 6, 1]], loss_mask=[[0, 1, 1]])
    data = ss.load(build(tmp_path / "data", rows))
    assert len(data.export("megatron", tmp_path / "x")["files"]) == 2
    assert "leaves out 'loss_mask'" in caplog.text


def test_megatron_refuses_an_id_that_its_type_would_change(tmp_path):
    with pytest.raises(ss.DataError, match="holds 70000"):
        ss.load(build(tmp_path, table(text_ids=[[70_000]]))).export("megatron", tmp_path / "x")


def test_oip_requests_one_to_a_row_or_in_batches(tmp_path):
    rows = pa.table(
        {
            "key": ["a", "b", "c"],
            "tokens": tensors(pa.int64(), [[1, 2], [3, 4], [5, 6]]),
            "text": tensors(pa.string(), [["x"], ["é"], ["z"]]),
        }
    )
    data = ss.load(build(tmp_path / "data", rows, shard_rows=1))
    assert data.export("oip", tmp_path / "single")["records"] == 3
    assert lines(tmp_path / "single")[1] == {
        "id": "1",
        "inputs": [
            {"name": "tokens", "shape": [1, 2], "datatype": "INT64", "data": [3, 4]},
            {"name": "text", "shape": [1, 1], "datatype": "BYTES", "data": ["é"]},
        ],
    }
    data.export("oip", tmp_path / "batched", id_column="key", batch_size=2)
    found = [(r["id"], r["inputs"][0]["shape"], r["inputs"][0]["data"]) for r in lines(tmp_path / "batched")]
    assert found == [("a,b", [2, 2], [1, 2, 3, 4]), ("c", [1, 2], [5, 6])]


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (tensors(pa.int32(), [[1], [2, 3]]), {"batch_size": 2}, "Add pad before tensors"),
        (tensors(pa.int32(), [[1, 2], [2, 3]], axes=[]), {"batch_size": 2}, "first axis of 1"),
        (tensors(pa.int32(), [[1], [None]]), {}, "null in row 1"),
        (tensors(pa.float32(), [[1], [float("inf")]]), {}, "infinity in row 1"),
        (tensors(pa.int32(), [[1], [2]]), {"id_column": "key", "batch_size": 2}, "holds a comma"),
        (tensors(pa.int32(), [[1], [2]]), {"id_column": "gaps"}, "row 1 has no gaps"),
        (tensors(pa.int32(), [[1], [2]]), {"id_column": "kye"}, "Did you mean 'key'"),
    ],
)
def test_oip_refuses_what_a_request_cannot_say(tmp_path, column, options, message):
    data = ss.load(build(tmp_path, pa.table({"x": column, "key": ["a", "b,c"], "gaps": [1, None]})))
    with pytest.raises(ss.SparkseqError, match=message):
        data.export("oip", tmp_path / "requests", **options)
