import subprocess
import sys
import uuid

import pytest

import sparkseq as ss
from sparkseq.engine.spark.catalog import describe
from tests.conftest import ROOT
from tests.support.pipelines import source
from tests.support.processes import PATIENCE, spark_defaults, user_environment
from tests.support.sessions import settings


@pytest.fixture
def name():
    return f"t_{uuid.uuid4().hex}"


@pytest.fixture
def plan(tmp_path):
    return source(tmp_path / "a", ["a", "bb"]).compute("n", "length(text)")


def rows(spark, name):
    return sorted(map(tuple, spark.table(name).collect()), key=str)


def statement(spark, name):
    return spark.sql(f"SHOW CREATE TABLE {name}").collect()[0][0]


def test_with_the_same_columns_only_the_rows_change(spark, name, plan):
    spark.sql(
        f"CREATE TABLE {name} (text string COMMENT 'c', n int) USING orc PARTITIONED BY (n) "
        "CLUSTERED BY (text) INTO 2 BUCKETS TBLPROPERTIES ('team' = 'x')"
    )
    before = statement(spark, name)
    spark.sql(f"INSERT INTO {name} VALUES ('old', 1), ('old', 9)")
    plan.select(["n", "text"]).write_table(name, "append")
    assert rows(spark, name) == [("a", 1), ("bb", 2), ("old", 1), ("old", 9)]
    plan.select(["n", "text"]).write_table(name, "overwrite")
    assert rows(spark, name) == [("a", 1), ("bb", 2)]
    ss.read_table(name).where(f"n = (SELECT max(n) FROM {name})").write_table(name, "overwrite")
    assert rows(spark, name) == [("bb", 2)]
    assert statement(spark, name) == before


def test_with_other_columns_the_format_options_partitioning_and_location_stay(spark, tmp_path, name, plan):
    folder = tmp_path / "a b%20c"
    spark.sql(
        f"CREATE TABLE {name} (old int, n int) USING csv OPTIONS (sep ';') PARTITIONED BY (n) "
        f"LOCATION '{folder}'"
    )
    spark.sql(f"INSERT INTO {name} VALUES (7, 1), (7, 9)")
    plan.compute("up", "upper(text)").write_table(name, "overwrite")
    assert rows(spark, name) == [("a", "A", 1), ("bb", "BB", 2)]
    stored = sorted((file.parent.name, file.read_text()) for file in folder.glob("*/*.csv"))
    assert stored == [("n=1", "a;A\n"), ("n=2", "bb;BB\n")]


def test_a_column_of_another_type_is_not_cast_and_fields_are_appended_by_name(spark, name, plan):
    spark.sql(f"CREATE TABLE {name} USING orc AS SELECT 'old' AS text, 1 AS n")
    plan.compute("n", "array(named_struct('a b', n, 'c', 0))").write_table(name, "overwrite")
    plan.compute("n", "array(named_struct('c', 5, 'a b', n))").write_table(name, "append")
    assert rows(spark, name) == [("a", [(1, 0)]), ("a", [(1, 5)]), ("bb", [(2, 0)]), ("bb", [(2, 5)])]
    table = describe(spark, name)
    assert (table.provider, table.is_managed) == ("orc", True)


def test_rows_that_do_not_fit_leave_the_table_as_it_was(spark, name, plan):
    spark.sql(f"CREATE TABLE {name} USING csv PARTITIONED BY (n) AS SELECT 'old' AS text, 9 AS n")
    tables = spark.sql("SHOW TABLES").collect()
    for unfit, mode, message in [
        (plan.select(["text"]), "overwrite", "partitioned by n, but the rows lack n"),
        (plan.compute("ids", "array(1)"), "overwrite", "cannot be made again.*CSV.*ids"),
        (plan.select(["text"]), "append", "has the columns text, n, but the rows have text"),
    ]:
        with pytest.raises(ss.ConfigError, match=message):
            unfit.write_table(name, mode)
    assert rows(spark, name) == [("old", 9)]
    assert spark.sql("SHOW TABLES").collect() == tables


@pytest.mark.tunes_spark
@pytest.mark.parametrize("is_external", [False, True], ids=["managed", "external"])
def test_no_old_partition_survives_a_dynamic_overwrite(spark, tmp_path, name, plan, is_external):
    location = f"LOCATION '{tmp_path}/t'" * is_external
    spark.sql(
        f"CREATE TABLE {name} (text string, n int, k string) USING json PARTITIONED BY (n, k) {location}"
    )
    old = [("old", 1, "a"), ("old", None, None), ("old", 9, "it's a/b=%41\\ ${x}")]
    spark.createDataFrame(old, "text string, n int, k string").write.insertInto(name)
    with settings(spark, {"spark.sql.sources.partitionOverwriteMode": "dynamic"}):
        plan.compute("k", "if(n = 1, 'a', '')").write_table(name, "overwrite")
    spark.sql(f"MSCK REPAIR TABLE {name}")  # it would bring back files that were left
    assert rows(spark, name) == [("a", 1, "a"), ("bb", 2, None)]


ON_HIVE = """
import os
import sparkseq as ss
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").enableHiveSupport().getOrCreate()
spark.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
plan = ss.read_text("a").compute("n", "length(text)")
wider = plan.compute("up", "upper(text)")
for name, storage in [("m", "STORED AS orc"), ("e", f"STORED AS textfile LOCATION '{os.getcwd()}/e'")]:
    spark.sql(f"CREATE TABLE {name} (text string) PARTITIONED BY (n int) {storage}")
    for rows, mode in [(plan, "append"), (plan, "overwrite"), (wider, "overwrite")]:
        spark.sql(f"INSERT INTO {name} PARTITION (n = 9) VALUES ('old')")
        rows.write_table(name, mode)
        spark.sql(f"MSCK REPAIR TABLE {name}")
        print(sorted(map(tuple, spark.table(name).collect())))
    details = {row[0]: row[1] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect()}
    print(details["Provider"], details["Type"], details["InputFormat"].rpartition(".")[2])
"""


@pytest.mark.slow
def test_hive_tables_stay_hive_tables(tmp_path, plan):
    env = user_environment(SPARK_CONF_DIR=spark_defaults(tmp_path / "conf"), PYTHONPATH=str(ROOT))
    command = [sys.executable, "-c", ON_HIVE]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    new = [("a", 1), ("bb", 2)]
    each = list(map(str, [[*new, ("old", 9)], new, [("a", "A", 1), ("bb", "BB", 2)]]))
    kinds = "hive MANAGED OrcInputFormat", "hive EXTERNAL TextInputFormat"
    assert done.stdout.splitlines() == [*each, kinds[0], *each, kinds[1]]
