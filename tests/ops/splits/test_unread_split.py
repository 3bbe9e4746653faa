"""A field or a name that marks rows as held out is heeded, or warned of."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkseq as ss
from tests.ops.sources.files import write_files
from tests.ops.splits.test_held_out import records
from tests.support.pipelines import source, write_lines


def test_a_split_inside_a_struct_is_warned_of(tmp_path, warnings_of):
    given = records(tmp_path / "a", [{"text": "a", "meta": {"split": "test"}}])
    said = warnings_of(given)[1]
    assert "meta.split does not set the split" in said and "a field 'meta'" not in said
    rows, _ = warnings_of(given.compute("split", "meta.split"))
    assert [row["split"] for row in rows] == ["test"]


def test_a_folder_of_splits_is_not_read_as_train_in_silence(tmp_path, warnings_of):
    for name in ("train", "test"):
        write_lines(tmp_path / f"{name}.txt", [name])
    assert "test.txt is named as held out" in warnings_of(ss.read_text(tmp_path))[1]
    assert warnings_of(ss.read_text(tmp_path / "{split}.txt"))[1] == ""


def test_a_computed_split_in_capitals_is_warned_of_once(tmp_path, warnings_of):
    _, said = warnings_of(source(tmp_path / "a", "ab").compute("Split", "'test'").normalize())
    assert said.count("'Split' does not set the split") == 1


def test_train_in_capitals_is_train(tmp_path, warnings_of):
    rows = [
        {"text": text, "split": name} for text, name in zip("aabc", ["Train"] * 3 + ["Test"], strict=True)
    ]
    dataset = records(tmp_path / "a", rows).dedup().write(tmp_path / "out", shuffle=False)
    assert {name: [row["text"] for row in dataset.rows(name)] for name in dataset.splits} == {
        "train": ["a", "b"],
        "test": ["c"],
    }
    assert "counts as held out" in warnings_of(source(tmp_path / "b", "a").assign_split("training"))[1]


def test_a_split_that_is_not_read_is_warned_of(spark, tmp_path, warnings_of):
    rows = [{"text": "a", "split": "tr"}, {"text": "b", "split": "te"}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "p")
    sources = [
        records(tmp_path / "j", rows, columns="text"),
        ss.read_csv(write_lines(tmp_path / "c", ["text,Split", "a,test"]), columns="text"),
        ss.read_parquet(tmp_path / "p", columns="text"),
        ss.from_dataframe(spark.createDataFrame(rows), columns="text"),
    ]
    assert warnings_of(ss.concat(sources))[1].count("which is not read as the split") == 4
    assert warnings_of(records(tmp_path / "j", rows, columns={"text": "text", "part": "split"}))[1] == ""
    assert "none of the splits (te, tr) is called 'train'" in warnings_of(records(tmp_path / "j", rows))[1]


def test_a_split_field_of_another_name_is_not_left_out_in_silence(spark, warnings_of, tmp_path):
    rows = [{"text": f"row {n}", "partition": part, "set": "A"} for n, part in enumerate(["train", "test"])]
    table = write_lines(tmp_path / "a.csv", ["text,partition,set", *(",".join(r.values()) for r in rows)])
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    as_chat = {"prompt": "text", "completion": "set"}
    for plan in (
        records(tmp_path / "a.jsonl", rows, columns=["text"]),
        ss.read_csv(table, columns=["text"]),
        ss.read_csv(table).select(["text", "partition"]),
        ss.read_parquet(tmp_path / "a.parquet", columns=["text"]),
        ss.read_chat(tmp_path / "a.jsonl", columns=as_chat),
        ss.read_chat(tmp_path / "a.parquet", columns=as_chat),
        ss.from_dataframe(spark.createDataFrame(rows), columns=["text"]),
    ):
        said = warnings_of(plan)[1]
        assert "a field 'partition'" in said and "'set'" not in said
        assert ("Add {split: 'partition'}" in said) != (plan._node.op.op_name() == "select")
    renamed = {"text": "text", "split": "partition"}
    for plan in (ss.read_csv(table, columns=renamed), ss.read_csv(table).select(renamed)):
        found, said = warnings_of(plan)
        assert (sorted(row["split"] for row in found), said) == (["test", "train"], "")
    for part in ("train", "test"):
        write_lines(tmp_path / f"parts/{part}.txt", [part])
    parts = ss.read_text(f"{tmp_path}/parts/{{part}}.txt")
    assert "named as held out" in warnings_of(parts)[1] and not warnings_of(parts.where("part = 'train'"))[1]
    assert "named as held out" in warnings_of(parts.where("part IS NOT NULL AND part != 'spam'"))[1]


def test_sources_that_are_named_for_their_splits(tmp_path, warnings_of):
    train, dev, test, other = (source(tmp_path / f"{n}.txt", [n]) for n in ("train", "dev", "test", "news"))
    for plan in (ss.concat([train, other, dev]), ss.concat([dev, train, test.assign_split("test")])):
        assert warnings_of(plan)[1].count("dev.txt is named as held out") == 1
    for plan in (
        ss.concat([train, dev.assign_split("train")]),
        ss.concat([dev, other]),
        train.decontaminate(against=[test]),
    ):
        assert warnings_of(plan)[1] == ""


def test_a_flag_or_a_field_that_only_another_source_would_heed(tmp_path, warnings_of):
    rows = [{"text": f"row {n}", "is_test": n == 0, "is_valid": True, "subset": "test"} for n in range(2)]
    said = warnings_of(records(tmp_path / "a.jsonl", rows, columns=["text"]))[1]
    assert "field 'is_test'" in said and "is_valid" not in said
    idle = records(tmp_path / "a.jsonl", rows, columns=["text", "subset"])
    held_out = records(tmp_path / "b.jsonl", [{"text": "b", "subset": "x"}]).assign_split("test")
    assert "field 'subset'" in warnings_of(ss.concat([idle, held_out]))[1]


def test_a_nested_split_that_columns_leaves_out(spark, tmp_path, warnings_of):
    rows = [{"text": part, "meta": {"split": part}} for part in ("train", "test")]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    for plan in (
        records(tmp_path / "a.jsonl", rows, columns=["text"]),
        ss.read_parquet(tmp_path / "a.parquet", columns=["text"]),
        ss.from_dataframe(spark.read.parquet(str(tmp_path / "a.parquet")), columns=["text"]),
    ):
        assert warnings_of(plan)[1].count("field 'meta.split'") == 1
    assert (
        warnings_of(records(tmp_path / "a.jsonl", rows, columns={"text": "text", "split": "meta.split"}))[1]
        == ""
    )


def test_a_split_that_the_holder_of_the_records_has(tmp_path, warnings_of):
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    parts = [{"split": part, "items": [{"text": part, "messages": turns}]} for part in ("train", "test")]
    path, inside = (
        write_lines(tmp_path / "a.json", [json.dumps({"data": parts})]),
        {"records": "data[].items"},
    )
    for plan in (
        ss.read_jsonl(path, **inside),
        ss.read_jsonl(path, columns=["text"], **inside),
        ss.read_chat(path, **inside),
    ):
        assert warnings_of(plan)[1].count("Add {split: '../split'}") == 1
    assert warnings_of(ss.read_jsonl(path, columns={"text": "text", "split": "../split"}, **inside))[1] == ""


def test_a_field_of_any_name_or_none_that_holds_only_splits(tmp_path, warnings_of):
    path = write_lines(tmp_path / "a.csv", ["train,one two,train", "test,three,bus"])
    said = warnings_of(ss.read_csv(path, header=False, columns={"text": 1}))[1]
    assert "Add {split: 0}" in said and "{split: 2}" not in said
    rows = [{"text": "a", "usage": "Training"}]
    assert "field 'usage'" in warnings_of(records(tmp_path / "a.jsonl", rows, columns=["text"]))[1]


def test_a_held_out_file_whose_records_say_train(tmp_path, warnings_of):
    for name, splits in {"dev": ["dev"], "test": ["train", "Train"], "train": ["train"] * 4}.items():
        write_lines(tmp_path / f"{name}.jsonl", (json.dumps({"text": name + s, "split": s}) for s in splits))
    for path in (tmp_path, tmp_path / "test.jsonl"):
        assert "'split' puts 2 rows into train" in warnings_of(ss.read_jsonl(path))[1]
    assert warnings_of(ss.read_jsonl([tmp_path / "dev.jsonl", tmp_path / "train.jsonl"]))[1] == ""
    rows, said = warnings_of(ss.read_jsonl(tmp_path / "{split}.jsonl", columns=["text"]))
    assert [row["split"] for row in rows].count("test") == 2 and "puts" not in said


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("values", [["train", "test"], ["test", "test"], ["Training", "PublicTest"]])
def test_a_field_of_any_name_that_holds_only_splits(tmp_path, warnings_of, kind, values):
    rows, path = [{"text": "a b", "Data_Type": value} for value in values], tmp_path / f"a.{kind}"
    lines = (
        ["text,Data_Type", *(f"a b,{value}" for value in values)] if kind == "csv" else map(json.dumps, rows)
    )
    pq.write_table(pa.Table.from_pylist(rows), path) if kind == "parquet" else write_lines(path, lines)
    read = getattr(ss, f"read_{kind}")
    for plan in (read(path, columns=["text"]), read(path).select(["text"])):
        assert "a field 'Data_Type', which is not read as the split" in warnings_of(plan)[1]
    assert warnings_of(read(path, columns={"text": "text", "kind": "Data_Type"}))[1] == ""


def test_a_split_that_only_later_files_have(tmp_path, warnings_of):
    for n in range(30):
        write_lines(
            tmp_path / f"{n:02}.jsonl", [json.dumps({"text": "a", **({"split": "test"} if n > 20 else {})})]
        )
    assert warnings_of(ss.read_jsonl(tmp_path, columns=["text"]))[1].count("a field 'split'") == 1


def test_a_split_field_at_any_depth(spark, tmp_path, warnings_of):
    rows = [{"text": "a", "meta": {"info": {"split": "test"}}}]
    write_files(tmp_path, {"a.jsonl": rows, "a.parquet": pa.Table.from_pylist(rows)})
    df = spark.createDataFrame([("a", (("test",),))], "text string, meta struct<info: struct<split: string>>")
    for plan in (ss.read_jsonl(tmp_path / "a.jsonl"), ss.from_dataframe(df)):
        assert "meta.info.split does not set the split" in warnings_of(plan)[1]
    for read, name in ((ss.read_jsonl, "a.jsonl"), (ss.read_parquet, "a.parquet")):
        assert "field 'meta.info.split'" in warnings_of(read(tmp_path / name, columns=["text"]))[1]


@pytest.mark.parametrize(
    ("key", "value", "is_said"),
    [("subset", "test", True), ("is_test", True, True), ("subset", "news", False)],
)
def test_another_marker_inside_a_struct(spark, tmp_path, warnings_of, key, value, is_said):
    rows = [{"text": "a", "meta": {key: value, "url": "b"}}]
    write_files(tmp_path, {"a.jsonl": rows, "a.parquet": pa.Table.from_pylist(rows)})
    whole = ss.read_jsonl(tmp_path / "a.jsonl")
    df = spark.read.parquet(str(tmp_path / "a.parquet"))
    for plan in (whole, ss.read_parquet(tmp_path / "a.parquet", columns=["text"]), ss.from_dataframe(df)):
        assert (f"field 'meta.{key}'" in warnings_of(plan)[1]) == is_said
    assert warnings_of(whole.compute("split", f"if(meta.{key} is null, 'train', 'test')"))[1] == ""


@pytest.mark.parametrize(("name", "is_said"), [("is_valid", True), ("holdout", True), ("test_passed", False)])
def test_a_flag_that_few_rows_have(tmp_path, warnings_of, name, is_said):
    rows = [{"text": f"row {n}", name: n == 0} for n in range(4)]
    assert (f"field {name!r}" in warnings_of(records(tmp_path / "a.jsonl", rows))[1]) == is_said


def test_lists_and_tables_that_are_named_for_their_splits(spark, tmp_path, warnings_of):
    write_files(tmp_path, {"a.json": [{split: [{"text": split}] for split in ("train", "test")}]})
    for split in ("train", "test"):
        spark.createDataFrame([(split,)], "text string").createOrReplaceTempView(f"reviews_{split}")
    for read in (
        lambda s: ss.read_jsonl(tmp_path / "a.json", records=s),
        lambda s: ss.read_table(f"reviews_{s}"),
    ):
        assert "test is named as held out" in warnings_of(ss.concat([read("train"), read("test")]))[1]
        assert warnings_of(ss.concat([read("train"), read("test").assign_split("test")]))[1] == ""


@pytest.mark.parametrize("other", ["test", "books"])
def test_a_column_of_a_table_whose_values_tell(spark, warnings_of, other):
    df = spark.createDataFrame([("a", "train"), ("b", other)], "text string, dataset string")
    assert ("field 'dataset'" in warnings_of(ss.from_dataframe(df))[1]) == (other == "test")


@pytest.mark.parametrize("field", ["split", "partition"])
@pytest.mark.parametrize("second", ["validation", "train"])
def test_a_field_that_the_split_in_the_path_overrules(spark, tmp_path, caplog, field, second):
    (tmp_path / "train.csv").write_text(f"text,{field}\none,train\ntwo,{second}\n")
    (tmp_path / "test.csv").write_text(f"text,{field}\nthree,test\n")
    rows = ss.read_csv(f"{tmp_path}/{{split}}.csv", columns=["text"])
    assert len(list(rows.iterator(spark=spark))) == 3
    assert (f"its field {field!r} says 'validation'" in caplog.text) == (second != "train")


@pytest.mark.parametrize("columns", [None, ["text"]])
@pytest.mark.parametrize("stored", ["jsonl", "parquet", "table"])
def test_a_split_inside_json_text_is_warned_of(spark, tmp_path, warnings_of, stored, columns):
    given = [{"text": "a", "meta": json.dumps({"url": "x" * 2000, "split": "test"})}]
    pq.write_table(pa.Table.from_pylist(given), tmp_path / "a.parquet")
    write_lines(tmp_path / "a.jsonl", map(json.dumps, given))
    if stored == "table":
        rows = ss.from_dataframe(spark.read.parquet(str(tmp_path / "a.parquet")), columns=columns)
    else:
        rows = getattr(ss, f"read_{stored}")(tmp_path / f"a.{stored}", columns=columns)
    assert "the JSON text in 'meta' has a key 'split'" in warnings_of(rows)[1]
    if not columns:
        kept, said = warnings_of(rows.compute("split", "get_json_object(meta, '$.split')"))
        assert [row["split"] for row in kept] == ["test"] and "JSON text" not in said


def test_a_held_out_file_whose_name_says_train_too(tmp_path, warnings_of):
    for name in ("train", "train_dev"):
        write_lines(tmp_path / f"{name}.txt", [name])
    assert "train_dev.txt is named as held out" in warnings_of(ss.read_text(tmp_path))[1]


def test_a_split_that_is_given_as_numbers(warnings_of, tmp_path):
    path = write_lines(tmp_path / "a.csv", ["text,splitset_label", "one,1", "two,2", "three,3"])
    assert "field 'splitset_label'" in warnings_of(ss.read_csv(path))[1]
