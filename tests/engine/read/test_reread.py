import gzip
import itertools
import os

import pytest

import sparkseq as ss
from sparkseq.engine.execute import staging
from tests.support.pipelines import contents, made_up_pairs, paired, pairs_of, write_lines
from tests.support.sessions import settings

FILE_ENDS = [0, 700, 701, 701, 1500]


@pytest.fixture
def scratch_files(tmp_path, monkeypatch):
    """Gets the files of rows that runs have staged by the time that they plan their shards."""
    found, plan_shards = [], staging.ShardPlan

    def look(*arguments, **options):
        found.extend(tmp_path.glob("*/out/_scratch/**/*.parquet"))
        return plan_shards(*arguments, **options)

    monkeypatch.setattr(staging, "ShardPlan", look)
    return found


@pytest.mark.tunes_spark
def test_plain_files_are_never_staged_and_give_what_a_join_gives(spark, tmp_path, scratch_files):
    encoder, decoder = made_up_pairs(FILE_ENDS[-1])
    decoder[900:1300] = decoder[903:1303]
    encoder[5], decoder[9], encoder[400] = "", "日本語 " * 3000, "  spaces  "

    def run(name, pack):
        (folder := tmp_path / name).mkdir()
        for number, (start, stop) in enumerate(itertools.pairwise(FILE_ENDS)):
            english = "\ufeff" + "\r\n".join(encoder[start:stop])
            (folder / f"{number}.en").write_bytes(pack(english.encode()))
            (folder / f"{number}.de").write_bytes(
                pack("".join(f"{d}\n" for d in decoder[start:stop]).encode())
            )
        for side, lines in (("en", ["one", "two"]), ("de", ["eins", "zwei"])):
            (folder / f"more-0.{side}x").write_bytes(pack("\n".join(lines).encode()))
        sides = [
            [
                ss.read_text(f"{folder}/{{part}}.{side}", allow_empty=True),
                ss.read_text(f"{folder}/more-{{part}}.{side}x"),
            ]
            for side in ("en", "de")
        ]
        dataset = ss.merge(encoder=sides[0], decoder=sides[1]).write(folder / "out", shard_bytes=100_000)
        traces = [dataset.trace("train", row) for row in range(0, 1502, 7)]
        told = repr([contents(dataset), traces, dataset.manifest["warnings"]])
        return dataset, told.replace(str(folder), "")

    with settings(spark, {"spark.sql.files.maxPartitionBytes": "60000"}):
        dataset, plain = run("plain", bytes)
    assert scratch_files == []
    _, zipped = run("zipped", gzip.compress)
    assert scratch_files and plain == zipped
    assert sorted(pairs_of(dataset.rows())) == sorted(
        zip([*encoder, "one", "two"], [*decoder, "eins", "zwei"], strict=True)
    )
    assert "3 rows earlier" in dataset.manifest["warnings"][0]


@pytest.mark.parametrize("in_sql", [False, True])
def test_a_file_that_changes_after_it_was_counted_is_refused(spark, tmp_path, monkeypatch, in_sql):
    plan = paired(tmp_path, ["one", "two"], ["eins", "zwei"])
    file, plan_shards = tmp_path / "a.de", staging.ShardPlan

    def swap_lines(*arguments, **options):
        before = file.stat()
        write_lines(file, ["zwei", "eins"])
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        return plan_shards(*arguments, **options)

    monkeypatch.setattr(staging, "ShardPlan", swap_lines)
    with pytest.raises(ss.DataError, match=r"^\S*a\.de changed while it was read.*--force"):
        (plan.where("encoder != ''") if in_sql else plan).write(tmp_path / "out")
    assert not (tmp_path / "out" / "manifest.json").exists()
