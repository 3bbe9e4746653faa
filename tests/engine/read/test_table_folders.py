"""The stream is real. The tests lay out the other folders as their writers do."""

import json

import pytest

import sparkseq as ss
from sparkseq.engine.read.file_checks import doubts_about_named
from sparkseq.engine.read.listing import list_files

ICEBERG_LOG = "metadata/00001-7b1c0e52-5d0f-4a7e-9c55-0d6f6f1f7a11.metadata.json"


def lay_out(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


def listed(path):
    return [file.location.name for file in list_files(str(path), None)]


@pytest.mark.parametrize(
    ("kind", "log", "file"),
    [
        ("a Delta", "_delta_log/0.json", "lang=de/a.parquet"),
        ("a Delta", "_delta_log/0.json", "Xq/a.parquet"),
        ("a Hudi", ".hoodie/hoodie.properties", "2026/01/a.parquet"),
        ("an Iceberg", ICEBERG_LOG, "data/lang=de/a.parquet"),
        ("an Iceberg", "metadata/v1.metadata.json", "data/a.parquet"),
    ],
)
def test_no_folder_or_glob_leads_into_a_table(tmp_path, kind, log, file):
    lay_out(tmp_path / "db/table", f"{log} {file}")
    inner = file.rpartition("/")[0]
    for path in ("", "/table", f"/table/{inner}", f"/table/{inner}/*.parquet", f"/*/{file}", "/**/*.parquet"):
        with pytest.raises(ss.DataError, match=f"db/table is {kind} table.*read_table"):
            listed(f"{tmp_path}/db{path}")
    (tmp_path / "link").symlink_to(tmp_path / "db/table" / inner)
    with pytest.raises(ss.DataError, match=f"db/table is {kind} table"):
        listed(tmp_path / "link")
    named = list_files(str(tmp_path / "db/table" / file), None)
    assert [each.base_name for each in named] == ["a.parquet"] and not list(doubts_about_named(named))
    assert [f"is {kind} table" in doubt.text for doubt in doubts_about_named(named * 2)] == [True]


def test_folders_that_only_look_like_a_table_are_read(tmp_path):
    lay_out(tmp_path, "corpus/data/a.parquet corpus/metadata/a.metadata.json")
    lay_out(tmp_path, "_delta/_delta_log/0 _delta/raw/b.txt")
    assert listed(tmp_path / "corpus/data") == ["a.parquet"]
    assert listed(tmp_path / "_delta/raw") == ["b.txt"]


@pytest.mark.parametrize(
    ("extra", "removed"),
    [("part-0-tid-2-a.csv", []), ("part-1-tid-1-a.csv", []), ("older.csv", ["older.csv"])],
    ids=["unfinished job", "failed task", "overwritten"],
)
def test_files_that_databricks_disowns_are_refused(tmp_path, extra, removed):
    good = "part-0-tid-1-a.csv"
    lay_out(tmp_path, f"_started_1 _started_2 {good} part-0-tid-0-vacuumed.csv")
    (tmp_path / "_committed_1").write_text(json.dumps({"added": [good], "removed": removed}))
    assert listed(tmp_path) == ["part-0-tid-0-vacuumed.csv", good]
    lay_out(tmp_path, extra)
    for path in (tmp_path, tmp_path / "*.csv"):
        with pytest.raises(ss.DataError, match=f"{extra} is left by a Databricks job"):
            listed(path)


def test_a_file_that_a_stream_did_not_commit_is_refused(spark, tmp_path):
    lay_out(tmp_path, "in/a in/b")
    rows = spark.readStream.option("maxFilesPerTrigger", 1).text(str(tmp_path / "in"))
    writer = rows.selectExpr("value as text", "'de' as lang").writeStream.partitionBy("lang")
    writer = writer.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True)
    writer.start(str(tmp_path / "out")).awaitTermination()
    assert len(listed(tmp_path / "out")) == 2
    lay_out(tmp_path / "out/lang=de", "part-9.parquet")
    for path in ("out", "out/lang=de"):
        with pytest.raises(ss.DataError, match=r"part-9\.parquet is not in the _spark_metadata log"):
            listed(tmp_path / path)
