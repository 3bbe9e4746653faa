"""Files that are larger than a block give the rows and the lines that a local one does."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import random
from codecs import BOM_UTF8

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkseq as ss
from sparkseq.engine.read import relay
from tests.support.archives import pack
from tests.support.sessions import settings

pytestmark = pytest.mark.slow

RANDOM = random.Random(0)
TEXTS = [f'{n} "é"\r\n, {RANDOM.randbytes(20).hex()}' for n in range(3000)]
RECORDS = [{"text": text, "n": n} for n, text in enumerate(TEXTS)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()


def as_csv():
    file = io.StringIO()
    csv.writer(file).writerows([("text", "n"), *zip(TEXTS, range(3000), strict=True)])
    return file.getvalue()


def as_parquet(options=(), **more):
    file = io.BytesIO()
    pq.write_table(
        pa.table({"text": TEXTS, "n": range(3000), **more}), file, row_group_size=200, **dict(options)
    )
    return file.getvalue()


def packed(name, tmp_path):
    pack(tmp_path / name, {"a.jsonl": LINES.decode()})
    return (tmp_path / name).read_bytes()


@pytest.fixture
def routes(spark, monkeypatch):
    """Makes blocks small, and gathers how files travelled."""
    taken, carried = [], relay._carried
    monkeypatch.setattr(
        relay,
        "_carried",
        lambda spark, route, uris: (taken.append(route.kind), carried(spark, route, uris))[1],
    )
    with settings(spark, {"spark.sql.files.maxPartitionBytes": "30000"}):
        yield taken


def rows_with_lines(plan, out):
    dataset = plan.write(out, shuffle=False)
    return list(dataset.rows()), [dataset.trace("train", row)[0]["line"] for row in (0, 1234, 2999)]


def test_none_travels_whole(remote, routes, tmp_path):
    cases = {
        "marked.csv": (ss.read_csv, as_csv().encode("utf-8-sig"), "stream"),
        "wide.csv": (ss.read_csv, as_csv().rstrip().encode("utf-16"), "stream"),
        "000000_0": (ss.read_csv, as_csv().encode(), "stream"),
        "array.json": (ss.read_jsonl, json.dumps(RECORDS).encode(), "stream"),
        "a.jsonl": (ss.read_jsonl, LINES, "lines"),
        "a.jsonl.gz": (ss.read_jsonl, gzip.compress(LINES) + bytes(512), "stream"),
        "UPPER.JSONL.GZ": (ss.read_jsonl, gzip.compress(LINES), "stream"),
        "UPPER.CSV": (ss.read_csv, as_csv().encode(), "stream"),
        "joined.jsonl": (ss.read_jsonl, LINES + BOM_UTF8, "stream"),
        "plain.jsonl.gz": (ss.read_jsonl, LINES, "stream"),
        "a.jsonl.bz2": (ss.read_jsonl, bz2.compress(LINES), "stream"),
        "a.jsonl.xz": (ss.read_jsonl, lzma.compress(LINES), "stream"),
        "a.jsonl.zst": (ss.read_jsonl, pa.compress(LINES, "zstd", asbytes=True), "stream"),
        "a.zip": (ss.read_jsonl, packed("a.zip", tmp_path), "stream"),
        "a.tar.gz": (ss.read_jsonl, packed("a.tar.gz", tmp_path), "stream"),
    }
    for name, (read, content, route) in cases.items():
        (remote / name).write(content)
        rows, lines = rows_with_lines(read((remote / name).shown), tmp_path / f"out-{name}")
        assert [(row["text"], int(row["n"])) for row in rows] == list(zip(TEXTS, range(3000), strict=True)), (
            name
        )
        assert routes.pop() == route, name
        if name != "array.json":
            assert lines == ([2, 2470, 6000] if read is ss.read_csv else [1, 1235, 3000]), name


@pytest.mark.parametrize(
    ("more", "route"),
    [
        ({"a.b c": [{"x": [n, None], "Y": None if n % 2 else 0.5} for n in range(3000)]}, "rows"),
        ({"day": pa.array([datetime.datetime(1500, 1, 1)] * 3000)}, "stream"),
        ({"options": {"compression": "brotli"}}, "stream"),
        ({"options": {"use_dictionary": False, "use_byte_stream_split": ["x"]}, "x": [0.5] * 3000}, "stream"),
    ],
)
def test_parquet_by_row_groups(store, routes, more, route, tmp_path):
    (store / "a.parquet").write(as_parquet(**more))
    rows, lines = rows_with_lines(ss.read_parquet((store / "a.parquet").shown), tmp_path / "out")
    assert rows == pq.read_table(io.BytesIO(as_parquet(**more))).to_pylist() and lines == [1, 1235, 3000]
    assert routes == ([] if store.is_local else [route])


def test_bad_files_are_named_as_on_a_local_disk(spark, remote, routes):
    for name, library in {"cut.jsonl.bz2": bz2, "cut.jsonl.gz": gzip}.items():
        (remote / name).write(library.compress(LINES)[:-2000])
        with pytest.raises(ss.DataError, match=f"{name}.*cut off or damaged"):
            next(ss.read_jsonl((remote / name).shown).iterator())
    (remote / "page.parquet").write(as_parquet()[:90_000] + bytes(20_000) + as_parquet()[110_000:])
    said = r"could not read \S*page\.parquet .*damaged" if spark.version >= "4" else "PageHeader"
    with pytest.raises(ss.SparkseqError, match=said):
        next(ss.read_parquet((remote / "page.parquet").shown).iterator())
    (remote / "put/a.txt._COPYING_").write(b"half")
    with pytest.raises(ss.DataError, match="still being copied"):
        next(ss.read_text((remote / "put").shown).iterator())
    (remote / "null.parquet").write(as_parquet(encoder=[None if n == 2500 else "x" for n in range(3000)]))
    with pytest.raises(ss.DataError, match=r"null\.parquet, row 2501: 'encoder' is null"):
        next(ss.read_parquet((remote / "null.parquet").shown).iterator())
    (remote / "two/a.parquet").write(as_parquet(extra=range(3000)))
    (remote / "two/b.parquet").write(as_parquet())
    with pytest.raises(ss.DataError, match=r"b\.parquet.*its columns are text, n, but"):
        next(ss.read_parquet((remote / "two").shown).iterator())
