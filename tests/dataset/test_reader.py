"""Loading, tracing and checking a dataset, and how much of it a reader touches."""

import html.parser
import io
import re
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece
from pyarrow import fs

import sparkseq as ss
from sparkseq.columns import KEY, ORIGIN, PARTNER
from sparkseq.dataset.format.sources import Sources
from tests.dataset.builder import build, edit_manifest, numbers, pairs, table


def test_rows_are_plain_values_in_stored_order(tmp_path):
    data = ss.load(build(tmp_path, {"train": pairs(300), "test": pairs(2)}, shard_rows=290, group_bytes=300))
    assert data.splits == ["train", "test"]
    assert list(data.rows()) == pairs(300).to_pylist()
    assert list(data.rows("test")) == pairs(2).to_pylist()
    assert repr(data) == f"<Dataset {tmp_path} (train: 300 rows, test: 2 rows) with encoder_ids, decoder_ids>"


def test_a_dataset_can_be_moved_and_named_in_many_ways(tmp_path, monkeypatch):
    root = build(tmp_path / "old", pairs(3)).rename(tmp_path / "new [1] %41")
    monkeypatch.chdir(tmp_path)
    loaded = [ss.load(path) for path in (root, f"{root.name}/", root.as_uri(), f"file:{root}", [root])]
    loaded.append(ss.load(root.name, filesystem=fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())))
    monkeypatch.chdir(root)
    assert all(list(data.rows()) == pairs(3).to_pylist() for data in loaded)


def test_an_fsspec_file_system_is_accepted(tmp_path):
    fsspec = pytest.importorskip("fsspec")
    data = ss.load(str(build(tmp_path, pairs(9), shard_rows=2)), filesystem=fsspec.filesystem("file"))
    assert sorted(numbers(next(data.batches("train", 9, shuffle=True)))) == list(range(9))


def test_what_is_no_dataset_says_why(tmp_path):
    with pytest.raises(ss.DataError, match=r"no manifest\.json"):
        ss.load(tmp_path)
    with pytest.raises(ss.DataError, match="no folder matches"):
        ss.load(tmp_path / "*")
    with pytest.raises(ss.ConfigError, match="filesystem=") as caught:
        ss.load("nosuchstore://me:secret@bucket/data")
    assert "secret" not in str(caught.value)
    for content, message in [
        ("{", "not valid JSON"),
        ("[]", "not a manifest"),
        ('{"format_version": 1, "columns": {}, "splits": {"train": {}}}', "not a manifest"),
        ('{"format_version": 99}', "Upgrade"),
    ]:
        (tmp_path / "manifest.json").write_text(content)
        with pytest.raises(ss.DataError, match=message):
            ss.load(tmp_path)


def test_the_vocabulary_comes_back(tmp_path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["abc"]), model_writer=model, model_type="char", vocab_size=7, minloglevel=2
    )
    data = ss.load(build(tmp_path, pairs(1), model=model.getvalue(), vocab={"size": 7}))
    assert data.vocab().encode(["cab"]) == sentencepiece.SentencePieceProcessor(
        model_proto=model.getvalue()
    ).encode(["cab"])
    with pytest.raises(ss.ConfigError, match="no vocabulary 'other'"):
        data.vocab("other")


def test_several_datasets_are_read_as_one(tmp_path):
    rows = pairs(30)
    build(tmp_path / "day=2" / "out", {"train": rows.slice(10), "test": pairs(1)}, shard_rows=7)
    build(tmp_path / "day=1" / "out", rows.slice(0, 10).select(["decoder_ids", "encoder_ids"]))
    whole = ss.load(build(tmp_path / "whole", rows)).manifest["splits"]["train"]
    for path in (tmp_path / "day=*" / "out", [tmp_path / "day=1/out", str(tmp_path / "day=[2-9]/o?t")]):
        data = ss.load(path)
        assert data.splits == ["train", "test"]
        assert {**data.manifest["splits"]["train"], "files": []} == {**whole, "files": []}
        assert list(data.rows()) == rows.to_pylist()
        assert sorted(n for b in data.batches(max_tokens=40, shuffle=True) for n in numbers(b)) == list(
            range(30)
        )
        assert data.trace("train", 11) == [{"file": "train.txt", "line": 2}]
        assert data.verify()["files"] == 14
    (tmp_path / "day=3" / "out").mkdir(parents=True)
    with pytest.raises(ss.DataError, match="day=3/out is not a sparkseq dataset"):
        ss.load(tmp_path / "day=*" / "out")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"splits": pairs(1), "model": b"other"}, "another vocabulary"),
        ({"splits": pairs(1), "entries": {"decoder_ids": {"eos": False}}}, "decoder_ids has eos True in one"),
        ({"splits": table(text_ids=[[1]])}, "the other text_ids"),
    ],
)
def test_datasets_that_differ_are_not_read_as_one(tmp_path, other, message):
    with pytest.raises(ss.DataError, match=message):
        ss.load([build(tmp_path / "a", pairs(1)), build(tmp_path / "b", **other)])


def test_trace_and_quarantine_name_file_and_line(tmp_path):
    sources = Sources()
    sources.add("a.en", 5)
    sources.add("a.de", 5)
    origins = {ORIGIN: [[0], [3, None]], PARTNER: [[5], [8, None]], KEY: [[None], [None, "k"]]}
    rows = table(text_ids=[[1], [1, 1]], text_segment_lengths=[[1], [1, 1]], **origins)
    aside = pa.table({ORIGIN: [6], "reason": ["encoding"], "detail": ["byte 0xff"], "raw": [b"\xff"]})
    data = ss.load(build(tmp_path, rows, sources=sources, quarantine=aside))
    assert data.trace("train", 1) == [
        {"file": "a.en", "line": 4, "partner": {"file": "a.de", "line": 4}},
        {"file": None, "line": None, "key": "k"},
    ]
    assert set(next(data.rows())) == {"text_ids", "text_segment_lengths"}
    assert list(data.quarantined()) == [
        {"file": "a.de", "line": 2, "reason": "encoding", "detail": "byte 0xff", "raw": b"\xff"}
    ]
    with pytest.raises(ss.ConfigError, match="train has 2 rows"):
        data.trace("train", 2)


def test_the_report_is_shown_in_a_sandbox(tmp_path):
    data = ss.load(build(tmp_path, pairs(1)))
    assert data._repr_html_() is None
    report = '<p title="a">&lt;é"></iframe><script>x</script>'
    (tmp_path / "report.html").write_text(report, encoding="utf-8")
    tags = []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(data._repr_html_())
    assert [(tag, found["sandbox"], found["srcdoc"]) for tag, found in tags] == [("iframe", "", report)]


@contextmanager
def damaged(path, change):
    content = path.read_bytes()
    path.unlink() if change is None else path.write_bytes(change(content))
    yield
    path.write_bytes(content)


def flip(share):
    def change(content):
        at = int(share * (len(content) - 1))
        return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]

    return change


DAMAGES = [
    (None, "is missing"),
    (lambda content: content[:-1], "was cut short"),
    (lambda content: content + b"\0", "was altered"),
    *((flip(share), "was altered") for share in (0, 0.02, 0.2, 0.5, 0.9, 1)),
]


@pytest.mark.parametrize(("change", "finding"), DAMAGES)
def test_a_damaged_shard_is_named_by_every_kind_of_read(tmp_path, change, finding):
    data = ss.load(build(tmp_path / "data", pairs(60), shard_rows=20, group_bytes=300))
    path = tmp_path / "data" / data.manifest["splits"]["train"]["files"][1]["path"]
    reads = [
        lambda: list(data.rows()),
        lambda: list(data.batches(batch_size=4, columns=["decoder"])),
        lambda: list(data.batches(max_tokens=30, shuffle=True)),
        lambda: data.export("jsonl", tmp_path / "out" / "rows.jsonl"),
    ]
    with damaged(path, change):
        for read in reads:
            with pytest.raises(ss.DataError, match=re.escape(f"{path} {finding}")):
                read()
    assert list((tmp_path / "out").iterdir()) == []


def test_verify_names_each_damaged_file(tmp_path):
    data = ss.load(build(tmp_path, pairs(4), shard_rows=2, quarantine=pa.table({ORIGIN: [1]})))
    paths = list(tmp_path.glob("data/**/*.*"))
    assert data.verify() == {"files": 7, "bytes": sum(path.stat().st_size for path in paths)}
    for path in paths:
        for change, finding in DAMAGES:
            with damaged(path, change), pytest.raises(ss.DataError, match=re.escape(f"{path} {finding}")):
                data.verify()
    with damaged(paths[0], None), damaged(paths[1], None), pytest.raises(ss.DataError) as caught:
        data.verify()
    assert str(caught.value).count("is missing") == 2


def test_a_manifest_that_miscounts_rows_is_not_believed(tmp_path):
    build(tmp_path, pairs(4), shard_rows=2)
    edit_manifest(tmp_path, lambda manifest: manifest["splits"]["train"]["files"][1].update(rows=1))
    with pytest.raises(ss.DataError, match="gives train 4 rows, but lists 3"):
        ss.load(tmp_path).rows()
    edit_manifest(tmp_path, lambda manifest: manifest["splits"]["train"].update(rows=3))
    for read in (lambda data: data.verify(), lambda data: list(data.batches("train", 9))):
        with pytest.raises(ss.DataError, match=r"part-00001\.parquet has 2 rows"):
            read(ss.load(tmp_path))


def test_a_batch_that_failed_is_tried_again_and_not_skipped(tmp_path):
    data = ss.load(build(tmp_path, pairs(4)))
    reader = data.batches("train", 2)
    with (
        damaged(tmp_path / data.manifest["splits"]["train"]["files"][0]["path"], None),
        pytest.raises(ss.DataError),
    ):
        next(reader)
    assert [numbers(batch) for batch in reader] == [[0, 1], [2, 3]]


class Metered(fs.FSSpecHandler):
    """The local disk under another scheme, counting the bytes read."""

    def __init__(self):
        self.bytes_read = 0

    def get_type_name(self):
        return "metered"

    def get_file_info(self, paths):
        return fs.LocalFileSystem().get_file_info([path.removeprefix("meter://host") for path in paths])

    def open_input_file(self, path):
        meter = self

        class File(io.FileIO):
            def read(self, size=-1):
                content = super().read(size)
                meter.bytes_read += len(content)
                return content

        return pa.PythonFile(File(path.removeprefix("meter://host")), "r")

    open_input_stream = open_input_file


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """About 45 MB in memory, in 700 row groups."""
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(20, 200, 100_000)], dtype=np.int32)
    ids = pa.ListArray.from_arrays(offsets, rng.integers(4, 32_000, offsets[-1], np.int32))
    root = tmp_path_factory.mktemp("large")
    return build(root, pa.table({"text_ids": ids}), shard_rows=20_000, group_bytes=64 << 10)


@pytest.mark.parametrize("size", [{"batch_size": 256}, {"max_tokens": 4096}])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_rank_reads_little_more_than_its_share_and_holds_far_less(large, size, shuffle):
    meter = Metered()
    data = ss.load(f"meter://host{large}", filesystem=fs.PyFileSystem(meter))
    train = data.manifest["splits"]["train"]
    before, most = pa.total_allocated_bytes(), 0
    for _ in data.batches(shuffle=shuffle, rank=1, world_size=4, **size):
        most = max(most, pa.total_allocated_bytes() - before)
    assert 0.2 < meter.bytes_read / sum(file["bytes"] for file in train["files"]) < 0.33
    assert 0 < most < 4 * train["tokens"]["text_ids"] / 10


def test_a_dataset_that_is_named_twice_is_refused(tmp_path):
    root = build(tmp_path / "a", pairs(1))
    (tmp_path / "link").symlink_to(root)
    for again in (f"{root}*", root.as_uri(), tmp_path / "link"):
        with pytest.raises(ss.ConfigError, match="named twice"):
            ss.load([root, again])
