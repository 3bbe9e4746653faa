import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pytest

import sparkseq as ss
from tests.ops.sources.files import rows, write_files


@pytest.fixture
def small_blocks(spark):
    key = "spark.sql.files.maxPartitionBytes"
    before = spark.conf.get(key)
    spark.conf.set(key, "300")
    yield
    spark.conf.set(key, before)


def test_json_values_come_out_as_pythons(spark, tmp_path, small_blocks, caplog):
    record = {
        "text": "007",
        "a b": 'é"\\\n🙂',
        "whole": -(2**63),
        "number": 0.1 + 0.2,
        "flag": False,
        "words": ["", "null", None, "\u2028\0"],
        "grid": [[1, 2], [], None],
        "turns": [{"role": "user", "score": 1e-300, "tags": []}, None],
        "meta": {"x.y": {"deep": [True]}, "": 5},
        "nothing": None,
    }
    odd = {**record, "text": 3.5, "number": 7, "mixed": [1], "hash": 2**64}
    late = {"text": "last", "mixed": "plain", "late": {"id": 1}}
    write_files(tmp_path, {"1.jsonl": [record, record, odd], "2.json": json.dumps([late], indent=1)})
    absent = dict.fromkeys([*odd, *late])
    found = rows(ss.read_jsonl(tmp_path), spark)
    assert found == [
        {**absent, **record},
        {**absent, **record},
        {**absent, **odd, "text": "3.5", "mixed": "[1]", "hash": str(2**64)},
        {**absent, **late},
    ]
    assert list(found[0]) == list(absent)
    assert (
        f"'mixed' is a list at {tmp_path}/1.jsonl:3 but a single value at {tmp_path}/2.json:2" in caplog.text
    )


def test_json_fields_by_path_with_quarantine(spark, tmp_path, small_blocks):
    def line(question, answers, **more):
        return json.dumps({"q": {"text": question}, "answers": answers, "padding": "." * 99, **more})

    lines = [line("one", ["a", "b"]), "", line("cut", [])[:-9], line(None, ["c"]), line(42, ["d"], note=1.5)]
    write_files(tmp_path, {"in.jsonl": "\n".join(lines)})
    columns = {"encoder": "q.text", "decoder": "answers", "note": "note"}
    source = ss.read_jsonl(tmp_path / "in.jsonl", columns=columns, optional="note", on_error="quarantine")
    dataset = source.explode(column="decoder").write(tmp_path / "out", spark=spark, shuffle=False)
    assert [tuple(row.values()) for row in dataset.rows()] == [
        ("one", "a", None),
        ("one", "b", None),
        ("42", "d", 1.5),
    ]
    assert [(row["line"], row["reason"], row["raw"].decode()) for row in dataset.quarantined()] == [
        (3, "invalid_json", lines[2]),
        (4, "missing_field", lines[3]),
    ]
    assert dataset.trace("train", 2)[0]["line"] == 5


def test_csv_files_are_matched_by_header(spark, tmp_path, caplog):
    files = {
        "a.csv": 'Source Text,no\n"two\nlines",007\nNA,null\n',
        "b.csv": "An export\n\nNO; source_text\n1; x, y\n;\n",
        "c.tsv": 'source text\tno\n"open\t\n',
    }
    write_files(tmp_path, files)
    expected = [("two\nlines", "007"), ("NA", "null"), ("x, y", "1"), ('"open', "")]
    named = ss.read_csv(tmp_path, columns={"Source Text": "source text", "no": "no"})
    numbered = ss.read_csv(
        tmp_path / "c.tsv", header=False, delimiter="\\t", columns={"Source Text": "0", "no": 1}
    )
    found = rows(ss.concat(nodes=[ss.read_csv(tmp_path), named, numbered]), spark)
    assert list(found[0]) == ["Source Text", "no"]
    assert [tuple(row.values()) for row in found] == [
        *expected,
        *expected,
        ("source text", "no"),
        ('"open', ""),
    ]
    assert "b.csv: the header is on line 3" in caplog.text


def test_parquet_keeps_its_types(spark, tmp_path):
    columns = {
        "pair": [{"en": "one", "de": "eins"}, {"en": "two", "de": None}],
        "ids": pa.array([[1, 65535], None], pa.large_list(pa.uint16())),
        "when": pa.array([datetime.datetime(2024, 1, 2, 3, 4, 5, 6), None], pa.timestamp("ns")),
        "price": [Decimal("1.50"), None],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
    }
    first, second = pa.table(columns), pa.table(dict(reversed(columns.items())))
    write_files(tmp_path, {"part=x/0.parquet": first, "part=y/0.parquet": second, "part=y/_SUCCESS": ""})
    assert rows(ss.read_parquet(tmp_path / "part={part}"), spark) == [
        {**row, "part": part} for part in "xy" for row in first.to_pylist()
    ]
    pairs = ss.read_parquet(
        tmp_path, columns={"encoder": "pair.en", "decoder": "pair.de"}, on_error="quarantine"
    )
    assert rows(pairs, spark) == [{"encoder": "one", "decoder": "eins"}] * 2


def test_field_names_may_hold_dots_and_backticks(spark, tmp_path):
    write_files(tmp_path, {"a.csv": "No.,a`b\n1,2\n"})
    assert rows(ss.read_csv(tmp_path), spark) == [{"No.": "1", "a`b": "2"}]


def test_sources_without_files_give_no_rows(spark, tmp_path):
    sources = [ss.read_jsonl, ss.read_csv, ss.read_parquet]
    nodes = [
        source(tmp_path / "*", columns=columns, allow_empty=True)
        for source in sources
        for columns in ("id", None)
    ]
    assert rows(ss.concat(nodes=nodes), spark) == []


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        (ss.read_jsonl, {"a": [{"text": "a"}, {"id": 1}]}, r"a:2: field 'text' is missing"),
        (ss.read_jsonl, {"a": [{"id": 1}], "b": [{"text": "a"}]}, r"b: there is a field 'text', but"),
        (
            ss.read_jsonl,
            {"a": [{"text": "a"}, {"text": ["b"]}]},
            r"single value at .*a:1 but a list at .*a:2",
        ),
        (ss.read_jsonl, {"a": [{"id": 1}], "b": [{"ID": 2}]}, r"b: the field name 'ID' is to Spark the same"),
        (ss.read_csv, {"a": "x,y\n1,2\n", "b": "x,z\n1,2\n"}, r"b has fields \['x', 'z'\], but .*a has"),
        (
            ss.read_parquet,
            {"a": pa.table({"name": [1]})},
            r"a: the field name 'name' .* \{name\} in the path",
        ),
        (ss.read_parquet, {"a": "plain text"}, r"a: this is not a whole Parquet file"),
        (
            ss.read_parquet,
            {"a": pa.table({"id": [1]}), "b": pa.table({"id": ["007"]})},
            r"b: field 'id' cannot",
        ),
    ],
)
def test_refusals_name_the_file(spark, tmp_path, source, files, message):
    write_files(tmp_path, files)
    with pytest.raises(ss.DataError, match=message):
        rows(source(tmp_path / "{name}"), spark)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_shards_have_their_size_also_when_no_columns_are_named(spark, tmp_path, name):
    texts = [f"{n:04} " * 200 for n in range(400)]
    lines = [json.dumps({"text": text}) for text in texts] if name == "a.jsonl" else ["text", *texts]
    (tmp_path / name).write_text("\n".join(lines))
    plan = (ss.read_jsonl if name == "a.jsonl" else ss.read_csv)(tmp_path / name)
    assert len(plan.write(tmp_path / "out", shard_bytes=110_000).manifest["splits"]["train"]["files"]) == 4
