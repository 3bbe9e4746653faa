import pytest

import sparkseq as ss
from sparkseq.engine.execute.frame import Frame
from sparkseq.ops.shared.user_sql import row_expression
from tests.ops.running import ledger, table, values

ODD = "it's a.`b`"


def test_where_compute_explode_format_and_select(spark, tmp_path):
    rows = [
        ("7", ["a", "b", None], "train"),
        ("seven", ["never"], "train"),
        (None, ["never"], "train"),
        ("8", [], "train"),
        ("9", None, "train"),
        ("10", ["'); --"], "train"),
        (None, ["kept", "whole"], "test"),
        ("11", [], "test"),
    ]
    dataset = (
        table(spark, "score string, items array<string>, part string", rows)
        .compute(column="split", expression="part")
        .select(columns={"score": "score", ODD: "items"})
        .where(condition="score RLIKE '^[0-9]+$' AND split != 'test'")
        .compute(
            column="score",
            expression="CASE WHEN score = 'seven' THEN raise_error('seen') ELSE int(score) END",
        )
        .explode(column=ODD)
        .format(column="text", template=f"{{{{{{score}}}}}} '%s\\ {{{ODD}}}", missing="?")
        .select(columns=["text"])
        .write(tmp_path / "out", shuffle=False, spark=spark)
    )
    assert values(dataset, "train", "text") == [
        "{7} '%s\\ a",
        "{7} '%s\\ b",
        "{7} '%s\\ ?",
        "{10} '%s\\ '); --",
    ]
    assert values(dataset, "test", "text") == ["{?} '%s\\ kept", "{?} '%s\\ whole", "{11} '%s\\ ?"]
    assert set(next(iter(dataset.rows("test")))) - {"split"} == {"text"}
    assert ledger(dataset, "where")[0]["dropped"] == {"condition": 2}
    assert any("only train loses rows" in warning for warning in dataset.manifest["warnings"])
    (explode,) = ledger(dataset, "explode")
    assert (explode["dropped"], explode["added"], explode["rows_out"]) == ({"no_items": 2}, 3, 7)


def test_the_example_of_a_dropped_row_keeps_the_text_that_a_later_step_replaces(spark, tmp_path):
    plan = table(spark, "text string", [("short",), ("long enough",)]).where("length(text) > 5")
    dataset = plan.compute("text", "upper(text)").write(tmp_path / "out", spark=spark)
    assert values(dataset, "train", "text") == ["LONG ENOUGH"]
    (example,) = ledger(dataset, "where")[0]["examples"]["condition"]
    assert example["values"]["text"] == "short"


@pytest.mark.parametrize(
    "sql", ["explode(array(1, 2))", "stack(2, 1, 2)", "max(id)", "row_number() OVER (ORDER BY id)", "*"]
)
def test_sql_that_reaches_beyond_its_row_is_refused(spark, sql):
    with pytest.raises(ss.ConfigError, match="one value for each row"):
        row_expression(Frame(spark.range(1).selectExpr("id", "id AS other")), sql)


@pytest.mark.parametrize(
    ("op", "options", "error", "message"),
    [
        ("where", {"condition": "length(text)"}, ss.ConfigError, "must be true or false"),
        ("compute", {"column": "a", "expression": "upper(txet)"}, ss.ConfigError, "txet"),
        ("explode", {"column": "id"}, ss.ConfigError, "must be an array, but is int"),
        ("format", {"column": "a", "template": "{text}"}, ss.DataError, "needs column 'text', which is null"),
    ],
)
def test_mistakes_that_only_the_data_shows(spark, tmp_path, op, options, error, message):
    plan = getattr(table(spark, "text string", [("a",), (None,)]), op)(**options)
    with pytest.raises(error, match=message):
        plan.write(tmp_path / "out", spark=spark)


def test_swap_keeps_both_directions_in_one_split_and_knows_their_lines(spark, tmp_path):
    for language in ("en", "de"):
        (tmp_path / language).write_text("".join(f"{language} {line}\n" for line in range(1, 41)))
    dataset = (
        ss.merge(encoder=[ss.read_text(tmp_path / "en")], decoder=[ss.read_text(tmp_path / "de")])
        .compute(column="encoder_lang", expression="'en'")
        .compute(column="decoder_lang", expression="'de'")
        .swap()
        .where(condition="encoder != 'de 3'")
        .swap(both=True)
        .split(test=0.5)
        .write(tmp_path / "out", shuffle=False, spark=spark)
    )
    lines = []
    for split in ("train", "test"):
        rows = values(dataset, split, "encoder", "decoder", "encoder_lang", "decoder_lang")
        numbers = [int(row[0].split()[1]) for row in rows[::2]]
        assert rows[::2] == [(f"de {n}", f"en {n}", "de", "en") for n in sorted(numbers)]
        assert rows[1::2] == [(f"en {n}", f"de {n}", "en", "de") for n in numbers]
        lines += numbers
    assert sorted(lines) == [1, 2, *range(4, 41)]
    assert [entry["added"] for entry in ledger(dataset, "swap")] == [0, 39]
    for row, files in enumerate([("de", "en"), ("en", "de")]):
        (origin,) = dataset.trace("test", row)
        assert (origin["file"][-2:], origin["partner"]["file"][-2:], origin["line"]) == (*files, numbers[0])


def test_swap_warns_of_columns_that_it_leaves_behind(spark, tmp_path, caplog):
    (tmp_path / "a").write_text(
        '{"encoder": "a", "decoder": "b", "src_lang": "en", "tgt_lang": "de", "source": "x"}'
    )
    (row,) = ss.read_jsonl(tmp_path / "a").swap().iterator()
    assert (row["encoder"], row["src_lang"]) == ("b", "en")
    assert caplog.text.count("not exchanged") == 1 and "'src_lang' and 'tgt_lang'" in caplog.text


def test_explode_names_a_list_that_goes_with_the_items(spark, caplog):
    given = [(["a", "b"], ["A", "B"], [1, 2]), (["c", "d", "e"], ["C", "D", "E"], [1])]
    rows = ss.from_dataframe(
        spark.createDataFrame(given, "en array<string>, de array<string>, tags array<int>")
    )
    zipped = rows.compute("both", "arrays_zip(en, de)").explode("both")
    pairs = zipped.compute("text", "concat(both.en, both.de)").iterator(spark=spark)
    assert sorted(row["text"] for row in pairs) == ["aA", "bB", "cC", "dD", "eE"]
    list(rows.explode("en").select({"text": "en"}).iterator(spark=spark))
    assert "is as long as" not in caplog.text
    list(rows.explode("en").iterator(spark=spark))
    assert "'de' is as long as 'en'" in caplog.text and "'tags'" not in caplog.text
