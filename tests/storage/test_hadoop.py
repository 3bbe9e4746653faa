"""A real Hadoop scheme that Python cannot open: a viewfs mount of a local folder."""

import gzip
import uuid

import pytest

import sparkseq as ss
from sparkseq.engine.outputs.cleanup import gc
from sparkseq.storage.jvm import jvm_of
from tests.support.archives import pack
from tests.support.pipelines import contents, made_up_pairs, write_lines
from tests.support.sessions import settings


@pytest.fixture
def mount(spark, tmp_path):
    if jvm_of(spark) is None:
        pytest.skip("a Spark Connect client has no Hadoop")
    name = uuid.uuid4().hex
    key = f"fs.viewfs.mounttable.{name}.link./data"
    spark.conf.set(key, tmp_path.as_uri())
    yield f"viewfs://{name}/data"
    spark.conf.unset(key)


def test_run_rerun_overwrite_and_gc(spark, tmp_path, mount):
    encoder, decoder = made_up_pairs(1500)
    write_lines(tmp_path / "in/a 100% [x].en", encoder[:1400])
    (tmp_path / "in/b.en").write_bytes("\n".join(encoder[1400:]).encode("utf-16"))
    (tmp_path / "in/a.de.gz").write_bytes(gzip.compress(b"\xff\n" + "\r\n".join(decoder[1:]).encode()))

    def plan(base):
        sides = [ss.read_text(f"{base}/in/{name}", on_error="quarantine") for name in ("*.en", "a.de.gz")]
        return (
            ss.merge(encoder=[sides[0]], decoder=[sides[1]])
            .train_vocab(vocab_size=400, model_type="bpe")
            .tokenize()
        )

    local = plan(tmp_path).write(tmp_path / "local")
    # Small enough that the larger files stream line by line.
    with settings(spark, {"spark.sql.files.maxPartitionBytes": "10000"}):
        remote = plan(mount).write(f"{mount}/out")
    assert {**contents(remote), "ledger": None} == {**contents(local), "ledger": None}
    assert [(bad["line"], bad["raw"]) for bad in remote.quarantined()] == [(1, b"\xff")]
    assert [(row["reason"], row["line"]) for row in remote.dropped()] == [
        ("invalid_utf8", 1),
        ("partner_dropped", 1),
    ]
    assert [remote.trace("train", n)[0]["line"] for n in range(50)] == [
        local.trace("train", n)[0]["line"] for n in range(50)
    ]
    assert plan(mount).write(f"{mount}/out").manifest == remote.manifest

    chunked = ss.read_dataset(f"{mount}/out").select(["encoder_ids"]).pack(16).compute("n", "1")
    chunked.write(f"{mount}/chunks", shard_bytes=100_000)
    stored = [row["encoder_ids"] for row in local.rows()]
    assert sorted(
        row.encoder_ids for row in ss.read_dataset(f"{mount}/chunk*").to_dataframe().collect()
    ) == sorted(stored)

    replaced = ss.read_text(f"{mount}/in/b.en").write(f"{mount}/out", overwrite=True, shuffle=False)
    assert f"{mount}/out/{remote.manifest['attempt']}" in gc(f"{mount}/out")["removed"]
    assert [path.name for path in (tmp_path / "out/data").iterdir()] == [replaced.manifest["attempt"][5:]]
    assert [row["text"] for row in ss.load(tmp_path / "out").rows()] == encoder[1400:]


def test_a_file_that_spark_would_pass_over_is_refused(spark, tmp_path, mount):
    write_lines(tmp_path / "in/_a.txt", ["x"]), write_lines(tmp_path / "in/b.txt", ["y"])
    with pytest.raises(ss.DataError, match=r"_a\.txt"):
        next(ss.read_text(f"{mount}/in").iterator())


def test_members_of_archives(spark, tmp_path, mount):
    pack(tmp_path / "in/a.tar.gz", {"2.txt": "b\n", "1.txt": "a\n", "empty.txt": "", "other": "x\n"})
    pack(tmp_path / "in/b [1].zip", {"_3.txt": "c\n", "4.txt": "d\n"})
    write_lines(tmp_path / "in/5.txt", ["e"])
    paths = [f"{mount}/in/{name}" for name in ("*.tar.gz/*.txt", "b [1].zip", "5.txt")]
    assert [row["text"] for row in ss.read_text(paths, allow_empty=True).iterator()] == list("abdce")
