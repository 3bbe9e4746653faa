"""`deltalake` writes real tables. Spark's own Delta is not installed, so no test reads one through Spark."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkseq as ss
from sparkseq.engine.spark.catalog import describe, description_from
from sparkseq.ops.sources._delta import Commit, find_pin, pin_from

ROWS = pa.table({"text": ["a", "b", "c"], "lang": ["de", "de", "en"]})


@pytest.fixture
def deltalake():
    return pytest.importorskip("deltalake")


def history(table):
    return [
        Commit(each["version"], datetime.fromtimestamp(each["timestamp"] / 1000), each["operation"])
        for each in table.history()
    ]


def texts(table):
    return sorted(table.to_pyarrow_dataset().to_table()["text"].to_pylist())


@pytest.mark.slow
def test_upkeep_moves_the_version_that_is_read_but_not_the_identity(deltalake, tmp_path):
    for _ in range(2):
        deltalake.write_deltalake(tmp_path, ROWS, partition_by="lang", mode="append")
    table = deltalake.DeltaTable(tmp_path)
    written = pin_from(history(table))
    table.delete("text = 'c'")
    deleted = pin_from(history(table))
    assert [(pin.version, pin.identity[0]) for pin in (written, deleted)] == [(1, 1), (2, 2)]

    table.optimize.compact()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    table.alter.set_table_properties({"delta.checkpointInterval": "50"})
    table.alter.add_constraint({"has_text": "text != ''"})
    upkeep = ["ADD CONSTRAINT", "SET TBLPROPERTIES", "VACUUM END", "VACUUM START", "OPTIMIZE"]
    assert [commit.operation for commit in history(table)[:5]] == upkeep
    kept = pin_from(history(table))
    assert kept == (7, deleted.identity)
    assert texts(deltalake.DeltaTable(tmp_path, version=kept.version)) == ["a", "a", "b", "b"]
    with pytest.raises(FileNotFoundError):
        texts(deltalake.DeltaTable(tmp_path, version=deleted.version))
    assert pin_from(history(table)[:3]).identity[0] == 5  # the change is out of sight

    table.update({"text": "'z'"}, predicate="text = 'a'")
    assert pin_from(history(table)).identity[0] == 8
    table.restore(7)
    assert pin_from(history(table)).identity[0] == 9


@pytest.mark.slow
def test_a_table_that_is_made_again_has_another_identity(deltalake, tmp_path):
    for name in "ab":
        deltalake.write_deltalake(tmp_path / name, ROWS)
    first, second = (pin_from(history(deltalake.DeltaTable(tmp_path / name))) for name in "ab")
    assert first.version == second.version == 0
    assert first.identity != second.identity


@pytest.mark.slow
def test_a_partitions_folder_is_refused_as_it_holds_deleted_rows(spark, deltalake, tmp_path):
    deltalake.write_deltalake(tmp_path / "t", ROWS, partition_by="lang")
    deltalake.DeltaTable(tmp_path / "t").delete("text = 'a'")
    assert sorted(pq.read_table(tmp_path / "t/lang=de")["text"].to_pylist()) == ["a", "b", "b"]
    for path in ("t", "t/lang=de", "t/lang=de/*.parquet", "t/*/*.parquet"):
        with pytest.raises(ss.DataError, match=r"/t is a Delta table.*read_table"):
            ss.read_parquet(f"{tmp_path}/{path}").write(tmp_path / "out")


def test_a_column_called_provider_makes_no_delta_table(spark):
    spark.sql(
        "CREATE TABLE providers (Provider string, `Row Filter` int) USING orc PARTITIONED BY (Provider)"
    )
    spark.sql("CREATE VIEW providers_view AS SELECT * FROM providers")
    table = describe(spark, "providers")
    assert (table.provider, table.keys, table.is_restricted) == ("orc", ("Provider",), False)
    assert describe(spark, "providers_view").provider == ""
    assert find_pin(spark, "providers") is find_pin(spark, "providers_view") is None


@pytest.mark.parametrize(
    ("kind", "more", "expected"),
    [
        ("MANAGED", [], ("delta", False)),
        ("MATERIALIZED_VIEW", [], ("", False)),
        ("MANAGED", [("Row Filter", "`c`.`s`.`f` ON (lang)")], ("delta", True)),
        ("EXTERNAL", [("", ""), ("# Column Masks", ""), ("text", "`c`.`s`.`f`")], ("delta", True)),
    ],
)
def test_descriptions_in_the_form_of_unity_catalog(kind, more, expected):
    rows = [("text", "string"), ("", ""), ("# Detailed Table Information", ""), ("Type", kind)]
    table = description_from([*rows, ("Provider", "delta"), *more])
    assert (table.provider, table.is_restricted) == expected


def test_a_table_that_can_be_read_but_not_described_gives_one_warning(spark, tmp_path):
    spark.sql("CREATE TABLE spaced USING parquet AS SELECT 'a' AS text")
    assert ss.read_table("spaced").write(tmp_path / "plain").manifest["warning_codes"] == []
    plan = ss.read_table("default . spaced")  # Spark's reader skips the spaces, and DESCRIBE gets them quoted
    dataset = plan.write(tmp_path / "out")
    assert [row["text"] for row in dataset.rows()] == ["a"]
    assert dataset.manifest["warning_codes"] == ["table_version_unknown"]
    with pytest.raises(ss.ConfigError, match="no telling whether the input"):
        plan.write(tmp_path / "out")
