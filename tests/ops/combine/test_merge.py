import gzip
import json
import re

import pytest

import sparkseq as ss
from sparkseq.ops.shared.first_ids import _is_reordered
from tests.conftest import ROOT
from tests.support.pipelines import (
    assert_balances,
    made_up_pairs,
    paired,
    pairs_of,
    source,
    step_of,
    write_lines,
)


def numbered(prefix, start, stop):
    return [f"{prefix}{number}" for number in range(start, stop)]


def test_only_a_line_feed_ends_a_line_and_each_pair_knows_its_origin(spark, tmp_path):
    encoder = ["a\rb", "c\u2028d", "", "e\x85f", "g\x0ch", "last"]
    decoder = numbered("d", 0, 6)
    dataset = paired(tmp_path, encoder, decoder).write(tmp_path / "out", shuffle=False)
    assert pairs_of(dataset.rows()) == list(zip(encoder, decoder, strict=True))
    [origin] = dataset.trace("train", 3)
    assert (origin["file"], origin["line"]) == (str(tmp_path / "a.en"), 4)
    assert origin["partner"] == {"file": str(tmp_path / "a.de"), "line": 4}
    assert (step_of(dataset, "merge")["rows_in"], step_of(dataset, "merge")["merged"]) == (12, 6)


def test_files_must_match_one_by_one_where_both_sides_have_equally_many(spark, tmp_path):
    encoder = [source(tmp_path / "z.en", numbered("e", 0, 3)), source(tmp_path / "y.en", numbered("e", 3, 8))]
    uneven = [source(tmp_path / "1.de", numbered("d", 0, 5)), source(tmp_path / "2.de", numbered("d", 5, 8))]
    with pytest.raises(ss.DataError, match=r"z\.en has 3 lines but .*1\.de has 5\."):
        ss.merge(encoder=encoder, decoder=uneven).write(tmp_path / "out")
    with pytest.raises(ss.DataError, match="not a sparkseq dataset"):
        ss.load(tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.parquet"))

    whole = ss.merge(
        encoder=encoder, decoder=[source(tmp_path / "all.de", numbered("d", 0, 8))], batch_size=3
    )
    dataset = whole.write(tmp_path / "out", shuffle=False)
    assert pairs_of(dataset.rows()) == [(f"e{n}", f"d{n}") for n in range(8)]
    assert dataset.manifest["batch_size"] == 3


def test_a_row_dropped_on_one_side_takes_its_partner(spark, tmp_path):
    encoder = source(tmp_path / "a.en", ["e0", "", "e2", "e3", ""]).where("text != ''")
    decoder = source(tmp_path / "a.de", ["d0", "d1", "", "d3", ""]).where("text != ''")
    dataset = ss.merge(encoder=[encoder], decoder=[decoder]).write(tmp_path / "out", shuffle=False)
    assert pairs_of(dataset.rows()) == [("e0", "d0"), ("e3", "d3")]
    assert step_of(dataset, "merge")["dropped"] == {"partner_dropped": 2}
    assert_balances(dataset)


def test_columns_of_one_source_and_exploded_sides(spark, tmp_path):
    records = [
        {"q": "q0", "a": "a0", "parts": ["p0", "p1"], "n": 7},
        {"q": "q1", "a": "a1", "parts": ["p2"], "n": 8},
    ]
    table = ss.read_jsonl(write_lines(tmp_path / "t.jsonl", map(json.dumps, records)))
    plan = ss.merge(encoder=[table["q"]], decoder=[table["a"]])
    assert "hash join" not in plan.explain()
    assert list(plan.iterator()) == [
        {"encoder": "q0", "decoder": "a0", "parts": ["p0", "p1"], "n": 7},
        {"encoder": "q1", "decoder": "a1", "parts": ["p2"], "n": 8},
    ]
    plan = ss.merge(
        encoder=[table.explode("parts")["parts"]], decoder=[source(tmp_path / "d", numbered("d", 0, 3))]
    )
    assert [(row["encoder"], row["decoder"], row["n"]) for row in plan.iterator()] == [
        ("p0", "d0", 7),
        ("p1", "d1", 7),
        ("p2", "d2", 8),
    ]


def test_items_of_different_records_in_one_pair_get_a_warning(spark, tmp_path):
    records = [{"en": ["a", "b"], "de": ["A"]}, {"en": ["c"], "de": ["B", "C"]}]
    table = ss.read_jsonl(write_lines(tmp_path / "t.jsonl", map(json.dumps, records)))
    encoder, decoder = (table.select({"text": side}).explode("text") for side in ("en", "de"))
    [warning] = ss.merge(encoder=[encoder], decoder=[decoder]).write(tmp_path / "out").manifest["warnings"]
    assert "1 pairs join items of different records" in warning


def test_sides_that_are_tokenized_already_keep_their_vocabularies(spark, tmp_path):
    texts = dict(zip(("en", "de"), made_up_pairs(200), strict=True))
    sides = [
        source(tmp_path / name, lines).train_vocab(vocab_size=330, model_type="bpe", name=name).tokenize()
        for name, lines in texts.items()
    ]
    dataset = ss.merge(encoder=[sides[0]], decoder=[sides[1]]).write(tmp_path / "out", shuffle=False)
    rows = list(dataset.rows())
    assert [row["encoder_ids"] for row in rows] == dataset.vocab("en").encode(texts["en"], add_eos=True)
    assert [row["decoder_ids"] for row in rows] == dataset.vocab("de").encode(texts["de"], add_eos=True)


def test_sides_in_different_splits_are_refused(spark, tmp_path):
    sides = [source(tmp_path / name, ["x"]).assign_split(name) for name in ("train", "test")]
    with pytest.raises(ss.DataError, match="different splits"):
        ss.merge(encoder=[sides[0]], decoder=[sides[1]]).write(tmp_path / "out")


def test_a_file_named_twice_gets_a_warning(spark, tmp_path):
    twice = ss.read_text([write_lines(tmp_path / "a.txt", ["x"]), tmp_path / "*.txt"])
    assert "a.txt 2 times" in twice.write(tmp_path / "out").manifest["warnings"][0]


def keyed(spark, rows, schema="id int, text string, `no.te` string"):
    return ss.from_dataframe(spark.createDataFrame(rows, schema), key="id")


def test_a_key_join_follows_the_encoder_side(spark):
    encoder = keyed(spark, [(3, "e3", "x"), (1, "e1", "y")])
    decoder = keyed(spark, [(1, "d1", "loses"), (3, "d3", "loses")])
    assert list(ss.merge(encoder=[encoder], decoder=[decoder], key="id").iterator()) == [
        {"encoder": "e1", "decoder": "d1", "id": 1, "no.te": "y"},
        {"encoder": "e3", "decoder": "d3", "id": 3, "no.te": "x"},
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([1], "key id=2 is missing from the decoder side"),
        ([1, 2, 2], "repeated"),
        ([1, 2, None], "has no key"),
    ],
)
def test_bad_keys_stop_the_run(spark, keys, message):
    sides = [keyed(spark, [(key, "t", "") for key in side]) for side in ([1, 2], keys)]
    with pytest.raises(ss.DataError, match=message):
        next(ss.merge(encoder=[sides[0]], decoder=[sides[1]], key="id").iterator())


def test_a_table_whose_keys_repeat_cannot_be_paired_by_position(spark):
    sides = [keyed(spark, [(1, f"{side}1", ""), (1, f"{side}2", "")]) for side in "ed"]
    with pytest.raises(ss.ConfigError, match="values are all different"):
        next(ss.merge(encoder=[sides[0]], decoder=[sides[1]]).iterator())


def estimate(error):
    return int(re.search(r"near line ([\d,]+)", str(error.value))[1].replace(",", ""))


def test_unequal_files_say_where_they_drift_and_why(spark, tmp_path):
    encoder, decoder = made_up_pairs(2000)
    with pytest.raises(ss.DataError, match=r"2,000 lines but .* has 2,002") as error:
        next(paired(tmp_path, encoder, [*decoder[:1200], "", "", *decoder[1200:]]).iterator())
    assert abs(estimate(error) - 1200) < 20
    assert "2 blank lines (the first is line 1,201) against 0, which accounts" in str(error.value)


def test_of_several_slips_the_first_is_named(spark, tmp_path):
    encoder, decoder = made_up_pairs(2000)
    with pytest.raises(ss.DataError) as error:
        next(paired(tmp_path, encoder, decoder[:500] + decoder[501:1100] + decoder[1101:]).iterator())
    assert abs(estimate(error) - 500) < 40


def test_a_shifted_middle_gets_a_warning_and_an_aligned_corpus_none(spark, tmp_path):
    encoder, decoder = made_up_pairs(2000)
    assert paired(tmp_path, encoder, decoder).write(tmp_path / "good").manifest["warnings"] == []
    shifted = [*decoder[:800], *decoder[801:1400], "extra", *decoder[1400:]]
    [warning] = paired(tmp_path, encoder, shifted).write(tmp_path / "bad").manifest["warnings"]
    assert "likely misalignment: between line 801 and line 1,400" in warning


@pytest.mark.parametrize("by", [0, 1])
def test_pairs_that_format_makes_or_that_are_ids_already_are_checked_too(spark, tmp_path, by):
    encoder, decoder = made_up_pairs(600)
    decoder = decoder[by:] + decoder[:by]
    records = (json.dumps({"en": a, "decoder": b}) for a, b in zip(encoder, decoder, strict=True))
    sides = [source(tmp_path / name, lines) for name, lines in (("a.en", encoder), ("a.de", decoder))]
    ids = [side.tokenize(vocab=str(ROOT / "tests/stored/format_1")) for side in sides]
    plans = [
        ss.read_jsonl(write_lines(tmp_path / "a.jsonl", records)).format("encoder", "to German: {en}"),
        ss.merge(encoder=ids[:1], decoder=ids[1:]),
        ss.merge(encoder=sides[:1], decoder=ids[1:]).compute("n", "size(decoder_ids)"),
    ]
    for number, plan in enumerate(plans):
        warnings = plan.write(tmp_path / f"out{number}").manifest["warnings"]
        assert sum("1 row earlier" in warning for warning in warnings) == by


@pytest.mark.slow
def test_three_lines_missing_from_kyoto_are_found(spark, corpora, tmp_path):
    lines = gzip.decompress((corpora / "bench/kyoto/kyoto.ja.gz").read_bytes()).decode().split("\n")[:-1]
    decoder = source(tmp_path / "kyoto.ja", lines[:216_000] + lines[216_003:])
    plan = ss.merge(encoder=[ss.read_text(corpora / "bench/kyoto/kyoto.en.gz")], decoder=[decoder])
    with pytest.raises(ss.DataError, match=r"432,371 lines but .* has 432,368") as error:
        plan.write(tmp_path / "out")
    print(error.value)
    assert abs(estimate(error) - 216_001) <= 200


@pytest.mark.parametrize("name", ["id", "docId"])
def test_sides_whose_ids_disagree_are_warned_of(name, spark, tmp_path, caplog):
    def side(file, ids):
        return ss.read_jsonl(
            write_lines(tmp_path / file, [json.dumps({name: n, "text": f"t{n}"}) for n in ids])
        )

    asked = side("q", [1, 2, 3])
    rows = list(ss.merge(encoder=[asked], decoder=[side("a", "123")]).iterator())
    assert [(row[name], row["decoder"]) for row in rows] == [(1, "t1"), (2, "t2"), (3, "t3")]
    assert "differ" not in caplog.text
    assert len(list(ss.merge(encoder=[asked], decoder=[side("b", [1, 3, 2])]).iterator())) == 3
    assert f"in 2 rows, first at {tmp_path / 'q'}:2, the two sides differ in {name!r}" in caplog.text


@pytest.mark.parametrize("name", ["id", "custom_id", "qid"])
@pytest.mark.parametrize("ids", ["123", "132"])
@pytest.mark.parametrize("start", ["", "request-0"])
def test_ids_that_are_not_read_are_compared_too(spark, tmp_path, caplog, name, ids, start):
    asked = write_lines(tmp_path / "q", [json.dumps({"id": n, "text": "q"}) for n in (1, 2, 3)])
    answered = write_lines(tmp_path / "a.csv", [f"{name},text", *(f"{start}{n},a" for n in ids)])
    sides = ss.read_jsonl(asked, columns=["text"]), ss.read_csv(answered, columns=["text"])
    assert len(list(ss.merge(encoder=sides[:1], decoder=sides[1:]).iterator())) == 3
    assert ("differ in their ids" in caplog.text) == (ids == "132" or (name == "id" and bool(start)))


@pytest.mark.parametrize("by", [0, 1])
def test_keys_that_were_given_after_a_shift(spark, tmp_path, caplog, by):
    encoder, decoder = made_up_pairs(600)
    sides = [
        ss.read_jsonl(
            write_lines(
                tmp_path / name, (json.dumps({"id": n, "text": text}) for n, text in enumerate(texts))
            )
        )
        for name, texts in (("a", encoder), ("b", decoder[by:] + decoder[:by]))
    ]
    assert len(list(ss.merge(encoder=sides[:1], decoder=sides[1:], key="id").iterator(spark=spark))) == 600
    assert ("likely misalignment" in caplog.text) == bool(by)


@pytest.mark.parametrize("kind", [int, str])
def test_tables_whose_keys_sort_in_different_ways(spark, caplog, kind):
    tables = (
        spark.createDataFrame([(key(n), f"t{n}") for n in range(12)], ["n", "text"]) for key in (int, kind)
    )
    encoder, decoder = (ss.from_dataframe(df, key="n") for df in tables)
    list(ss.merge(encoder=[encoder], decoder=[decoder]).iterator(spark=spark))
    assert ("in 10 rows" in caplog.text and "differ in the key of their tables" in caplog.text) == (
        kind is str
    )


@pytest.mark.parametrize("step", [1, -1])
def test_a_field_of_any_name_that_shows_another_order(spark, tmp_path, caplog, step):
    sides = [
        ss.read_jsonl(
            write_lines(tmp_path / name, (json.dumps({"url": f"u{n}", "text": f"{name}{n}"}) for n in order))
        )
        for name, order in (("a", range(8)), ("b", range(8)[::step]))
    ]
    list(ss.merge(encoder=sides[:1], decoder=sides[1:]).iterator(spark=spark))
    assert ("differ in their ids: 'url'" in caplog.text) == (step < 0)


@pytest.mark.parametrize(
    ("ours", "theirs", "is_shifted"),
    [({3, 50}, {3, 70}, True), ({3, 50}, {3, 50, 92}, False), ({3}, set(), False), ({3, 4}, {4, 5}, True)],
)
def test_empty_records_at_different_places_get_a_warning(spark, tmp_path, caplog, ours, theirs, is_shifted):
    def with_gaps(lines, gaps, empty):
        for place in sorted(gaps):
            lines.insert(place, empty)
        return lines

    records = with_gaps([json.dumps({"text": f"a{n}"}) for n in range(90)], ours, "")
    rows = with_gaps([f'"b\n{n}",x' for n in range(90)], theirs, ",")
    encoder = ss.read_jsonl(write_lines(tmp_path / "a.jsonl", records))
    decoder = ss.read_csv(write_lines(tmp_path / "b.csv", ["text,note", *rows]))
    assert len(list(ss.merge(encoder=[encoder], decoder=[decoder]).iterator(spark=spark))) == 90
    assert ("have empty records at different places" in caplog.text) == is_shifted


def test_empty_records_at_equal_places_are_equal_however_the_files_are_cut(spark, tmp_path, caplog):
    for name, width in (("a", 5), ("b", 3000)):
        write_lines(tmp_path / name, (json.dumps({"text": "x" * width}) * bool(n % 7) for n in range(6000)))
    plan = ss.merge(encoder=[ss.read_jsonl(tmp_path / "a")], decoder=[ss.read_jsonl(tmp_path / "b")])
    assert plan.write(tmp_path / "out", spark=spark).manifest["warnings"] == []


@pytest.mark.parametrize("other", ["a.de", "b.en"])
def test_one_glob_on_both_sides_gets_a_warning_if_it_holds_two_languages(spark, tmp_path, caplog, other):
    for name in ("a.en", other):
        write_lines(tmp_path / name, [f"a line of {name}"])
    list(ss.merge(encoder=[ss.read_text(tmp_path)], decoder=[ss.read_text(tmp_path)]).iterator(spark=spark))
    assert ("each is paired with itself" in caplog.text) == (other == "a.de")


def test_masks_in_another_order_are_no_ids():
    masks = [[1] * length for length in range(1, 9)]
    assert _is_reordered(range(8), range(8)[::-1]) and not _is_reordered(masks, masks[::-1])
