import datetime
import decimal
import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
import yaml

import sparkseq as ss
from tests.support.pipelines import assert_balances, made_up_pairs, paired, source, step_of


def outcomes(iterator, count):
    seen = []
    for _ in range(count):
        try:
            seen.append(next(iterator)["text"])
        except (StopIteration, ss.ExhaustedError) as end:
            seen.append(type(end))
    return seen


def test_epochs(spark, tmp_path):
    plan = ss.read_text(tmp_path / "a")
    iterator = plan.iterator(num_epochs=2, work_dir=tmp_path / "work")
    assert (iterator.column_names, iterator.column_index) == (["text"], {"text": 0})
    source(tmp_path / "a", ["x", "y"])  # nothing was read so far
    assert outcomes(iterator, 8) == [*["x", "y", StopIteration] * 2, ss.ExhaustedError, ss.ExhaustedError]
    assert not list((tmp_path / "work").iterdir())

    endless = plan.iterator(num_epochs=-1)
    for _ in endless:
        break
    assert list(endless) == [{"text": "y"}]
    assert outcomes(endless, 30) == ["x", "y", StopIteration] * 10


def test_an_empty_dataset(spark, tmp_path):
    plan = source(tmp_path / "a", [], allow_empty=True).dedup()
    assert outcomes(plan.iterator(num_epochs=2), 3) == [StopIteration, StopIteration, ss.ExhaustedError]
    assert list(plan.write(tmp_path / "out").rows()) == []


def test_dataframes_keep_their_types_and_an_order_of_their_own(spark, tmp_path):
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
    schema = "text string, at timestamp, price decimal(5,2), tags map<string,int>, `a b` struct<x:array<int>>"
    df = spark.createDataFrame(
        [(f"t{n % 19}", moment, decimal.Decimal("1.50"), {"k": 1}, ([n % 19],)) for n in range(20)], schema
    )
    once, again = (ss.from_dataframe(d).to_dataframe() for d in (df, df.repartition(3)))
    assert once.dtypes == df.dtypes
    assert once.collect() == again.collect()
    assert sorted(once.collect(), key=str) == sorted(df.collect(), key=str)
    with pytest.raises(ss.ConfigError, match="DataFrame cannot be written"):
        ss.from_dataframe(df).to_yaml()


def test_tables(spark, tmp_path):
    spark.createDataFrame(
        [(2, ("b",)), (1, ("a",))], "id int, doc struct<en:string>"
    ).createOrReplaceTempView("docs")
    plan = ss.read_table("docs", columns={"text": "doc.en"}, key="id")
    plan.write_table("texts")
    with pytest.raises(ss.ConfigError, match="table texts exists"):
        plan.write_table("texts")
    plan.write_table("texts", mode="append")
    assert sorted(row.text for row in spark.table("texts").collect()) == ["a", "a", "b", "b"]

    dataset = plan.write(tmp_path / "out", shuffle=False)
    assert [row["text"] for row in dataset.rows()] == ["a", "b"]
    assert dataset.trace("train", 1)[0]["key"] == "2"
    with pytest.raises(ss.ConfigError, match="no telling whether the input"):
        plan.write(tmp_path / "out", shuffle=False)
    with pytest.raises(ss.ConfigError, match=r"read_table.*missing"):
        ss.read_table("missing").write(tmp_path / "none")


def test_a_table_gets_counts_and_warnings_too(spark, tmp_path):
    plan = source(tmp_path / "a", ["x"] * 20 + ["y", "z"]).dedup().compute("text_ids", "array(1, 2)").pack(8)
    config = yaml.safe_load(plan.to_yaml()) | {"output": {"table": "packed"}}
    (tmp_path / "job.json").write_text(json.dumps(config))
    summary = ss.run(tmp_path / "job.json")
    assert summary["splits"] == {"train": {"rows": 1, "examples": 3, "tokens": {"text_ids": 6}}}
    assert "duplicate" in summary["warnings"][0]
    assert spark.table("packed").collect()[0].text_ids == [1, 2] * 3


def test_a_preview_reads_only_the_start_and_says_so(spark, tmp_path):
    encoder, decoder = made_up_pairs(2500)
    encoder[0] = "<b>\x1b[31m" + encoder[0]
    plan = paired(tmp_path, encoder, decoder[:-1]).split(test_rows=5000)
    preview = plan.train_vocab(vocab_size=50_000, model_type="bpe").tokenize(keep_text=True).preview(2)
    assert [(row["encoder"], row["decoder"]) for row in preview.rows] == list(
        zip(encoder, decoder, strict=True)
    )[:2]
    assert "on a sample" in str(preview) and "▁" in str(preview) and "a.en:2" in str(preview)
    assert "\x1b" not in str(preview) and "<b>" not in preview._repr_html_()


@dataclass(frozen=True, kw_only=True)
class Numbers(ss.Op):
    count: int

    def read(self, spark):
        return spark.range(self.count).selectExpr("string(id) as text")


@dataclass(frozen=True, kw_only=True)
class Sql(ss.Op):
    columns: tuple[str, ...]

    def apply(self, df):
        return df.selectExpr(*self.columns)


def test_own_ops_are_counted_and_keep_the_order(spark, tmp_path):
    plan = source(tmp_path / "a", ["x y", "gone", "z"]).then(
        Sql(columns=["*", "explode(array_remove(split(text, ' '), 'gone')) as word"])
    )
    dataset = plan.dedup(columns="word").write(tmp_path / "out", shuffle=False)
    assert [row["word"] for row in dataset.rows()] == ["x", "y", "z"]
    assert (step_of(dataset, "then")["dropped"], step_of(dataset, "then")["added"]) == ({"removed": 1}, 1)
    assert dataset.trace("train", 2)[0]["line"] == 3
    assert_balances(dataset)


def test_own_sources_and_ops_that_lose_the_hidden_columns(spark, tmp_path):
    plan = ss.then(Numbers(count=3)).then(Sql(columns=["concat(text, '!') as text"]))
    dataset = plan.write(tmp_path / "out")
    assert sorted(row["text"] for row in dataset.rows()) == ["0!", "1!", "2!"]
    assert "lose their order and origin" in dataset.manifest["warnings"][0]
    with pytest.raises(ss.ConfigError, match="lost the column 'split'"):
        source(tmp_path / "a", ["x"]).split(test=0.5).then(Sql(columns=["text"])).write(tmp_path / "none")


def test_a_node_used_twice_is_computed_once(spark, tmp_path):
    calls = tmp_path / "calls"

    @dataclass(frozen=True, kw_only=True)
    class Logged(ss.Op):
        def apply(self, df):
            def log(batches):
                for batch in batches:
                    with open(calls, "a") as file:
                        file.write("x" * len(batch))
                    yield batch

            return df.mapInArrow(log, df.schema)

    shared = source(tmp_path / "a", ["a", "b", "c"]).then(Logged()).where("text != 'b'")
    dataset = ss.concat([shared, shared.format("text", "{text}!")]).write(tmp_path / "out", shuffle=False)
    assert [row["text"] for row in dataset.rows()] == ["a", "c", "a!", "c!"]
    assert calls.read_text() == "xxx"
    assert sum(step_of(dataset, "where")["dropped"].values()) == 1


@pytest.mark.slow
def test_iterating_over_kyoto_keeps_the_driver_small(corpora):
    program = f"""
import sparkseq as ss
en, ja = (ss.read_text("{corpora}/bench/kyoto/kyoto." + side + ".gz") for side in ("en", "ja"))
print(sum(1 for _ in ss.merge(encoder=[en], decoder=[ja]).iterator()))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    rows, peak_kb = map(int, output.split())
    print(f"peak: {peak_kb / 1024:.0f} MB")
    assert rows == 432_371
    assert peak_kb < 500 * 1024


def test_parquet_as_spark_writes_it(spark, tmp_path):
    df = spark.range(0, 4, 1, 2).selectExpr("string(id) as text", "if(id < 2, 'test', 'train') as split")
    df.where("text > '1'").write.parquet(str(tmp_path / "plain"))
    assert [row["text"] for row in ss.read_parquet(tmp_path / "plain").iterator()] == ["2", "3"]
    df.write.partitionBy("split").parquet(str(tmp_path / "parted"))
    with pytest.raises(ss.DataError, match=r"Put split=\{split\} in 'path'"):
        next(ss.read_parquet(tmp_path / "parted/split=*").iterator())
    assert next(ss.read_parquet(f"{tmp_path}/parted/split={{split}}").iterator()) == {
        "text": "0",
        "split": "test",
    }


def test_a_work_dir_that_is_a_file(spark, tmp_path):
    with pytest.raises(ss.ConfigError, match=r"work_dir cannot be used, as .*a is a file"):
        source(tmp_path / "a", ["x"]).write(tmp_path / "out", work_dir=tmp_path / "a")
