"""What the sources say about input that would otherwise be misread or lost without a word."""

import datetime
import gzip
import json

import pandas as pd
import pytest

import sparkseq as ss
from sparkseq.engine.read import scan
from tests.ops.sources.files import rows, write_files
from tests.support.pipelines import assert_balances, made_up_pairs, step_of, write_lines


def test_records_inside_a_wrapper(spark, tmp_path):
    qas = [{"q": "q0"}, {"other": 1}, {"q": "q2"}]
    wrapper = {
        "data": [{"qas": qas, "context": "c0"}, {"qas": [{"q": "q3"}], "context": "c1"}],
        "version": "1",
    }
    write_files(tmp_path, {"squad.json": json.dumps(wrapper)})
    path, options = (
        tmp_path / "squad.json",
        {"records": "data[].qas", "columns": {"q": "q", "c": "../context"}},
    )
    with pytest.raises(
        ss.DataError, match=r"squad.json, record 2: .* at data\[0\].qas\[1\], field 'q' is missing"
    ):
        rows(ss.read_jsonl(path, **options), spark)
    dataset = ss.read_jsonl(path, on_error="quarantine", **options).write(tmp_path / "out", shuffle=False)
    assert list(dataset.rows()) == [{"q": "q0", "c": "c0"}, {"q": "q2", "c": "c0"}, {"q": "q3", "c": "c1"}]
    assert dataset.trace("train", 2) == [{"file": str(path), "line": 4, "unit": "record"}]
    with pytest.raises(ss.ConfigError, match="more lists"):
        ss.read_jsonl(path, records="data", columns={"v": "../../version"})


def test_json_that_needs_a_word(spark, tmp_path):
    record = {"data": [{"q": "question", "tags": {}}, None], "meta": {}, "deep": {"n": 1, "none": {}}}
    wrapper = {"data": [{"q": "first question"}, {"q": "second question"}]}
    write_files(
        tmp_path / "in",
        {"1.jsonl": f"{json.dumps(record)}\n\n", "2.json": [wrapper], "3.jsonl": [wrapper] * 2},
    )
    dataset = ss.read_jsonl(tmp_path / "in").write(tmp_path / "out", shuffle=False)
    first, second, *_ = dataset.rows()
    assert first == {
        "data": [{"q": "question", "tags": None}, None],
        "meta": None,
        "deep": {"n": 1, "none": None},
    }
    assert second["deep"] is None
    [warning] = dataset.manifest["warnings"]
    assert "2.json: the whole file is one record" in warning and "`records: data`" in warning
    assert step_of(dataset, "read_jsonl")["dropped"] == {"blank_line": 1}


def test_skipped_csv_rows_are_counted_and_take_no_partner(spark, tmp_path):
    write_files(
        tmp_path, {"a.csv": "My export\n\ntext,Split\ne0,Train\n,\ntext,Split\ne1,Test\n", "a.de": "d0\nd1\n"}
    )
    sides = ss.read_csv(tmp_path / "a.csv"), ss.read_text(tmp_path / "a.de")
    dataset = ss.merge(encoder=[sides[0]], decoder=[sides[1]]).write(tmp_path / "out", shuffle=False)
    assert [(row["encoder"], row["decoder"]) for row in dataset.rows()] == [("e0", "d0"), ("e1", "d1")]
    entry = step_of(dataset, "read_csv")
    assert (entry["rows_in"], entry["dropped"]) == (6, {"empty_row": 2, "repeated_header": 1, "title_row": 1})
    assert "a.csv:6" in json.dumps(entry["examples"]["repeated_header"])
    assert "repeated_header" in (tmp_path / "out/report.html").read_text()
    assert_balances(dataset)
    assert any("'Split' does not set the split" in warning for warning in dataset.manifest["warnings"])


def test_pandas_times_and_a_folder_with_more_than_data(spark, tmp_path):
    table = pd.DataFrame(
        {"at": [pd.Timestamp("2024-01-02 03:04:05.123456789")], "took": pd.to_timedelta([2500])}
    )
    write_files(tmp_path / "in", {name: table.to_parquet() for name in ("a.parquet", "a.parquet.bak")})
    dataset = ss.read_parquet(tmp_path / "in").write(tmp_path / "out")
    row = {"at": datetime.datetime(2024, 1, 2, 3, 4, 5, 123456), "took": datetime.timedelta(microseconds=2)}
    assert list(dataset.rows()) == [row, row]
    warnings = " ".join(dataset.manifest["warnings"])
    assert "'at' has times with nanoseconds" in warnings and "copies of one file" in warnings


def test_the_inside_of_a_dataset(spark, tmp_path):
    out = tmp_path / "out"
    write_files(
        tmp_path, {"old.csv": "text,split\nold,train\n", "new.csv": "text,split\nnew,train\nheld,test\n"}
    )
    ss.read_csv(tmp_path / "old.csv").write(out)
    everything = ss.read_parquet(out / "data/*/train/*.parquet")
    assert rows(everything, spark) == [{"text": "old"}]
    attempt = ss.read_csv(tmp_path / "new.csv").write(out, overwrite=True).manifest["attempt"]
    with pytest.raises(ss.DataError, match=r"replaced or did not finish.*ss\.load"):
        rows(everything, spark)
    mixed = ss.read_parquet(out / attempt / "t*/*.parquet").write(tmp_path / "mixed")
    assert sorted(row["text"] for row in mixed.rows()) == ["held", "new"]
    assert "test, train" in mixed.manifest["warnings"][0]


@pytest.mark.parametrize("content", ["a\n", "x\ny\n"])
def test_a_file_that_changes_during_the_reading_fails_the_run(spark, tmp_path, monkeypatch, content):
    path, run_tasks = write_lines(tmp_path / "a.txt", ["a", "b"]), scan.run_tasks

    def and_then_change(*arguments, **options):
        results = list(run_tasks(*arguments, **options))
        path.write_text(content)
        return results

    monkeypatch.setattr(scan, "run_tasks", and_then_change)
    with pytest.raises(ss.DataError, match=r"a\.txt changed while it was read"):
        ss.read_text(path).write(tmp_path / "out")
    assert not (tmp_path / "out/manifest.json").exists()


def test_shifted_pairs_from_one_source_get_a_warning(spark, tmp_path):
    encoder, decoder = made_up_pairs(400)
    table = pd.DataFrame({"id": range(399), "en": encoder[:-1], "de": decoder[1:]})
    files = {
        "a.tsv": table.to_csv(sep="\t", index=False),
        "a.jsonl": table.to_dict("records"),
        "a.parquet": table.to_parquet(),
    }
    write_files(tmp_path, files)
    sides, records = {"encoder": "en", "decoder": "de"}, ss.read_jsonl(tmp_path / "a.jsonl")
    df = spark.createDataFrame(table.to_numpy().tolist(), "`SPLIT ` bigint, en string, de string")
    pipelines = {
        "a.tsv": ss.read_csv(tmp_path / "a.tsv", columns=sides).dedup(),
        "a.jsonl": ss.merge(encoder=[records["en"]], decoder=[records["de"]]).select(list(sides)),
        "a.parquet": ss.read_parquet(tmp_path / "a.parquet").select(sides),
        "DataFrame": ss.from_dataframe(df, key="SPLIT ").select(sides),
    }
    warnings = ss.concat(list(pipelines.values())).write(tmp_path / "out").manifest["warnings"]
    assert len(warnings) == 5 and any("'SPLIT ' does not set the split" in warning for warning in warnings)
    for name in pipelines:
        assert any(
            f"{name}, the encoder's lengths agree with those of the decoder 1 row earlier" in w
            for w in warnings
        )


def test_parts_that_are_numbered_in_two_ways_are_refused(spark, tmp_path):
    names = ["part1.en", "part2.en", "part10.en", "part01.de", "part02.de", "part10.de"]
    write_files(tmp_path, dict.fromkeys(names, "text\n"))
    encoder, decoder = (ss.read_text(tmp_path / f"*.{side}") for side in ("en", "de"))
    with pytest.raises(ss.DataError, match=r"part10\.en with \S*part02\.de"):
        rows(ss.merge(encoder=[encoder], decoder=[decoder]), spark)


@pytest.mark.parametrize(("header", "is_unlike"), [("target,source", True), ("Source,Target", False)])
def test_numbered_fields_under_other_headers(spark, tmp_path, caplog, header, is_unlike):
    write_files(tmp_path, {"1.csv": "source,target\none,eins\n", "2.csv": f"{header}\ntwo,zwei\n"})
    assert len(rows(ss.read_csv(tmp_path, columns={"encoder": 0, "decoder": 1}), spark)) == 2
    assert ("pick ['source', 'target'] in" in caplog.text) == is_unlike


def test_a_first_file_that_is_no_data_is_named(spark, tmp_path):
    write_files(tmp_path, {"info.json": [{"version": 1}], "train.jsonl": [{"text": "a"}]})
    with pytest.raises(ss.DataError, match=r"If \S*info.json is no data"):
        rows(ss.read_jsonl(tmp_path), spark)


def test_tables_of_other_widths_without_a_header(spark, tmp_path, caplog):
    write_files(tmp_path, {"a.tsv": "one\teins\n", "b.tsv": "17\ttwo\tzwei\n"})
    rows(ss.read_csv(tmp_path, header=False, columns={"encoder": 0, "decoder": 1}), spark)
    assert "pick from 2 fields in" in caplog.text and "but from 3 fields in" in caplog.text


@pytest.mark.parametrize(("other", "is_opposite"), [("de-en", True), ("en-de", False), ("en-fr", False)])
def test_headerless_files_of_opposite_directions_get_a_warning(spark, tmp_path, caplog, other, is_opposite):
    for name in ("news.en-de.tsv", f"ted.{other}.tsv"):
        (tmp_path / name).write_text("one\teins\n")
    list(ss.read_csv(tmp_path, header=False, columns={"encoder": 0, "decoder": 1}).iterator(spark=spark))
    assert ("opposite directions" in caplog.text) == is_opposite


@pytest.mark.parametrize("more", ["", "x"])
@pytest.mark.parametrize("read", [ss.read_csv, ss.read_text])
def test_a_file_that_is_made_of_the_others_gets_a_warning(spark, tmp_path, caplog, read, more):
    lines, header = [f"row {n**3}\n" for n in range(60)], "text\n" * (read is ss.read_csv)
    (tmp_path / "a").write_text(header + "".join(lines[:30]))
    (tmp_path / "b").write_text(header + "".join(lines[30:]))
    (tmp_path / "all.gz").write_bytes(gzip.compress((header + more + "".join(lines)).encode()))
    (tmp_path / "README").write_text(header + "About this\n")
    assert len(list(read(tmp_path).iterator(spark=spark))) == 121
    assert ("all.gz holds exactly as much" in caplog.text) == (not more)


@pytest.mark.parametrize("power", [1, 3])
def test_the_sizes_of_files_show_one_that_is_made_of_the_others(spark, tmp_path, caplog, power):
    lines = [f"row {n**power}\n" for n in range(100, 300)]
    for name, part in {"a": lines[:80], "b": lines[80:], "whole": lines[80:] + lines[:80]}.items():
        (tmp_path / name).write_text("".join(part))
    for look in (lambda p: p.preview(2, spark=spark), lambda p: list(p.iterator(spark=spark))):
        caplog.clear()
        look(ss.read_text(tmp_path))
        assert caplog.text.count("whole holds exactly as much") == 1


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        ("source,target", True),
        ("en,de", True),
        ("0,1", True),
        ("src_text,tgt_text", True),
        ("Preface,Vorwort", False),
    ],
)
def test_a_header_in_a_file_that_is_said_to_have_none_gets_a_warning(
    spark, tmp_path, caplog, first, is_header
):
    (tmp_path / "a.csv").write_text("no,no\nyes,ja\n")
    (tmp_path / "b.csv").write_text(f"{first}\nA cat sleeps.,Eine Katze schläft.\n")
    assert len(rows(ss.read_csv(tmp_path, header=False, columns={"encoder": 0, "decoder": 1}), spark)) == 4
    assert [each for each in caplog.messages if "looks like a header" in each and "b.csv" not in each] == []
    assert ("b.csv: line 1 looks like a header" in caplog.text) == is_header


@pytest.mark.parametrize("other", ["web", "."])
def test_a_file_that_two_joined_sources_read_gets_a_warning(spark, tmp_path, caplog, other):
    for name in ("wiki", "web"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(f"{name}\n")
    list(ss.concat([ss.read_text(tmp_path / "wiki"), ss.read_text(tmp_path / other)]).iterator(spark=spark))
    assert ("wiki/a.txt too, so its rows" in caplog.text) == (other == ".")


@pytest.mark.parametrize(
    "value", ["cast(unhex('636166E9') as string)", "array(cast(unhex('E9') as string))", "'é'"]
)
def test_a_dataframe_whose_text_is_not_utf8(spark, tmp_path, value):
    rows = ss.from_dataframe(spark.sql(f"SELECT 'a' AS text, {value} AS other")).select(["text"])
    said = " ".join(rows.write(tmp_path / "out").manifest["warnings"])
    assert ("column 'other' of DataFrame holds bytes that are not UTF-8" in said) == ("unhex" in value)
