"""What is particular to an object store."""

import uuid

import pytest

import sparkseq as ss
from sparkseq.storage.location import Location
from sparkseq.storage.paths import locate
from tests.support.pipelines import made_up_pairs, source
from tests.support.stores import BUCKET

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["a b", "why?", "why?v=1", "[1]", "#1", "5%20", "é+&"])
def test_pyarrow_reads_a_key_as_written(s3, spark, tmp_path, name):
    folder = f"{BUCKET}/{uuid.uuid4().hex}"
    source(tmp_path / "a.txt", [name]).write(f"s3a://{folder}/{name}")
    for path in (name, "*"):
        assert list(ss.load(f"s3://{folder}/{path}{s3.options}").rows()) == [{"text": name}]
    assert list(ss.load(f"s3://{folder}/{name}", s3.filesystem()).rows()) == [{"text": name}]
    if name == "a b":
        assert list(ss.load(f"s3://{folder}/a%20b{s3.options}").rows()) == [{"text": name}]


def test_an_interrupt_within_pyarrows_upload_leaves_the_old_file(s3, monkeypatch):
    file = locate(f"s3://{BUCKET}/{uuid.uuid4().hex}/vocab.model{s3.options}")
    file.publish(b"old")

    def interrupted(location, content):
        with location.create_file():
            raise KeyboardInterrupt

    monkeypatch.setattr(Location, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        file.publish(b"new")
    assert [entry.base_name for entry in file.parent.entries()] == [file.name] and file.read() == b"old"


def test_each_file_is_copied_once_and_requests_follow_the_shards(s3, spark, tmp_path):
    def requests(lines, shard_bytes):
        plan, before = source(tmp_path / f"{lines}.txt", made_up_pairs(lines)[0]), s3.requests()
        dataset = plan.write(f"s3a://{BUCKET}/{uuid.uuid4().hex}", shard_bytes=shard_bytes)
        return len(dataset.manifest["splits"]["train"]["files"]), s3.requests() - before

    measured = [requests(500, 1 << 30), requests(20_000, 1 << 30), requests(20_000, 100_000)]
    (_, few_rows), (_, one), (shards, many) = measured
    assert shards > 20 and [counts["CopyObject"] for _, counts in measured] == [2, 2, 2 * shards]
    assert few_rows == one and many.total() - one.total() <= 45 * (shards - 1)
