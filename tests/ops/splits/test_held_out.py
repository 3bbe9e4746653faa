"""Held-out rows neither leak nor go missing without a word."""

import json
import shutil
from dataclasses import dataclass

import pytest

import sparkseq as ss
from tests.support.pipelines import paired, source, write_lines

VOCAB = {
    "vocab_size": 40,
    "model_type": "char",
    "byte_fallback": False,
    "params": {"hard_vocab_limit": False},
}


@dataclass(frozen=True, kw_only=True)
class Sql(ss.Op):
    where: str = "true"
    split: str | None = None

    def apply(self, df):
        from pyspark.sql import functions as F

        return (df.withColumn("split", F.expr(self.split)) if self.split else df).where(self.where)


def records(path, rows, **options):
    return ss.read_jsonl(write_lines(path, map(json.dumps, rows)), **options)


PARTS = ss.read_jsonl("a.jsonl", columns=["text", "part"])
TEST = ss.read_text("b").assign_split("test")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: PARTS.mix(by="part", temperature=5).select({"text": "text", "split": "part"}), "after mix"),
        (lambda: PARTS.mix(by="part", temperature=5).format("split", "{part}"), "after mix"),
        (lambda: PARTS.train_vocab(**VOCAB).assign_split("test"), "after train_vocab"),
        (lambda: PARTS.train_vocab(**VOCAB).select({"text": "text", "split": "part"}), "after train_vocab"),
        (lambda: ss.merge(encoder=[PARTS.train_vocab(**VOCAB)], decoder=[TEST]), "after train_vocab"),
        (lambda: ss.concat([PARTS.train_vocab(**VOCAB), PARTS.split(test=0.1)]), "all of a source"),
    ],
)
def test_a_split_that_comes_too_late_is_refused(build, message):
    with pytest.raises(ss.ConfigError, match=message):
        build()


def test_orders_that_leak_nothing_are_accepted():
    trained = PARTS.where("part = 'train'").train_vocab(**VOCAB)
    plans = [
        ss.concat([trained, PARTS.where("part = 'test'").assign_split("test")]),
        ss.concat([PARTS.train_vocab(**VOCAB).assign_split("train"), TEST]),
        ss.mix(nodes=[PARTS, TEST], weights=[1, 0]),
    ]
    assert [set(plan._node.schema.splits) for plan in plans] == [{"train", "test"}] * 3


def test_a_split_that_only_the_data_shows_is_refused_too(spark, tmp_path):
    trained = source(tmp_path / "a", ["a", "b"]).train_vocab(**VOCAB)
    given = records(tmp_path / "b", [{"text": "x", "split": "train"}, {"text": "y", "split": "test"}])
    for plan in (ss.merge(encoder=[trained], decoder=[given]), trained.then(Sql(split="'test'"))):
        with pytest.raises(ss.ConfigError, match="trained on held-out rows"):
            next(plan.iterator())


def test_mirrors_and_changed_text_are_warned_of(tmp_path, warnings_of):
    pairs = paired(tmp_path, [f"left {n}" for n in range(100)], [f"right {n % 20}" for n in range(100)])
    mirrored = pairs.swap(both=True).split(test=0.3)
    rows, said = warnings_of(mirrored)
    trained = {row["encoder"] for row in rows if row["split"] == "train"}
    assert sum(row["split"] == "test" and row["encoder"] in trained for row in rows) == 28
    assert "the encoder of 28 held-out rows is also in train" in said and "decontaminate" in said
    assert warnings_of(mirrored.decontaminate())[1] == ""
    assert "decontaminate" in warnings_of(ss.concat([pairs, pairs.swap()]).split(test=0.3))[1]
    accents = source(tmp_path / "b", [f"caf{e} {n}" for n in range(30) for e in ("é", "e\u0301")])
    assert "decontaminate" in warnings_of(accents.split(test=0.3).normalize())[1]


def test_mirrors_from_two_sources_are_warned_of(tmp_path, warnings_of):
    there = [{"encoder": f"e{n}", "decoder": f"d{n}"} for n in range(12)]
    back = [{"encoder": f"d{n}", "decoder": f"e{n}"} for n in range(12)]
    both = ss.concat([records(tmp_path / "a", there), records(tmp_path / "b", back)])
    assert "the encoder of 5 held-out rows is also in train" in warnings_of(both.split(test=0.4))[1]


@pytest.mark.parametrize("sampled", [1000, 50])
def test_mirrors_within_one_source_are_warned_of(sampled, tmp_path, warnings_of, monkeypatch):
    monkeypatch.setattr("sparkseq.engine.mirrors._MOST_SAMPLED", sampled)
    there = [{"encoder": f"e{n}", "decoder": f"d{n}"} for n in range(100)]
    back = [{"encoder": row["decoder"], "decoder": row["encoder"]} for row in there]
    same = [{"encoder": f"s{n}", "decoder": f"s{n}"} for n in range(20)]
    plan = records(tmp_path / "a", there + back).split(test=0.2)
    rows, said = warnings_of(plan)
    trained = {row["encoder"] for row in rows if row["split"] == "train"}
    parted = sum(row["split"] == "test" and row["decoder"] in trained for row in rows)
    assert (f"the mirror of {parted} held-out pairs" if sampled > 200 else "sampled pairs") in said
    assert "the mirror of" in warnings_of(plan.filter_length().train_vocab(**VOCAB).tokenize())[1]
    assert warnings_of(plan.decontaminate())[1] == ""
    assert warnings_of(records(tmp_path / "b", there + same).split(test=0.2))[1] == ""


def test_leaks_are_found_under_any_column_names(tmp_path, warnings_of):
    rows = [{"src": "aa", "tgt": "x", "split": "train"}]
    rows += [{"src": text, "tgt": "x", "split": "test"} for text in ("b", "aa")]
    given, sides = records(tmp_path / "a", rows), ["src", "tgt"]
    trained = given.train_vocab(columns=sides, **VOCAB)
    for plan in (trained.tokenize(columns=sides), given.tokenize(columns=sides, vocab=trained.vocab())):
        assert warnings_of(plan)[1].count("the src of 1 held-out row is also in train") == 1


@pytest.mark.parametrize(
    ("name", "values"), [("prompt", ["aa", "b", "aa"]), ("input_ids", [[5, 6], [5], [5, 6]])]
)
def test_leaks_are_found_in_a_table_that_keeps_its_names(name, values, tmp_path, warnings_of):
    rows = [
        {name: value, "split": split} for value, split in zip(values, ["train", "test", "test"], strict=True)
    ]
    assert f"the {name} of 1 held-out row is also in train" in warnings_of(records(tmp_path / "a", rows))[1]
    assert warnings_of(records(tmp_path / "b", rows[:2]))[1] == ""


def test_a_split_of_a_written_dataset_comes_too_late_for_its_vocabulary(tmp_path, warnings_of):
    given = source(tmp_path / "a", [f"row {n}" for n in range(40)])
    trained = given.train_vocab(**VOCAB)
    trained.tokenize().write(tmp_path / "learned")
    given.tokenize(vocab=trained.vocab()).write(tmp_path / "applied")
    learned, applied = (ss.read_dataset(tmp_path / name) for name in ("learned", "applied"))
    assert "written with train_vocab" in warnings_of(learned.assign_split("test"))[1]
    assert "written with" not in warnings_of(learned)[1]
    assert "written with" not in warnings_of(applied.assign_split("test"))[1]


def test_sides_that_were_tokenized_apart_are_compared_by_their_ids(tmp_path, warnings_of):
    train = source(tmp_path / "a", ["ab", "ba", ""])
    vocab = train.train_vocab(**VOCAB).vocab()
    test = source(tmp_path / "b", ["", "bb", "ba"]).assign_split("test")
    _, said = warnings_of(ss.concat([node.tokenize(vocab=vocab) for node in (train, test)]).pack(8))
    assert "text_ids of 1 held-out row is also in train" in said and "/b:3" in said


def test_a_held_out_pair_that_loses_a_side_is_named(tmp_path, warnings_of):
    filtered = source(tmp_path / "a", ["a", "", "c"]).filter_length(min=1)
    test = source(tmp_path / "b", ["x", "y", "z"]).assign_split("test")
    for encoder, decoder in ((filtered, test), (test, filtered)):
        rows, said = warnings_of(ss.merge(encoder=[encoder], decoder=[decoder]))
        assert len(rows) == 2 and f"in 1 row, first at {tmp_path}/b:2, a held-out pair is lost" in said


def test_rows_dropped_before_they_are_held_out_are_counted(tmp_path, warnings_of):
    _, said = warnings_of(source(tmp_path / "a", ["a", "", "c"]).filter_length().assign_split("test"))
    assert "filter_length: dropped 1 row while all rows still counted as train" in said


def test_an_op_of_your_own_is_watched(tmp_path, warnings_of):
    plan = ss.concat([source(tmp_path / "a", "ab"), source(tmp_path / "b", "cdef").assign_split("test")])
    _, said = warnings_of(
        plan.then(Sql(where="text not in ('a', 'c')", split="if(text = 'd', 'train', split)"))
    )
    assert "the op dropped 2 of 4 held-out rows" in said
    assert warnings_of(plan.then(Sql(where="text != 'a'")))[1] == ""


def test_the_report_says_that_a_counted_split_moves(spark, tmp_path):
    dataset = source(tmp_path / "a", "abcdef").split(test_rows=2).write(tmp_path / "out")
    assert dataset.manifest["warnings"] == []
    assert "give fractions" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_text_that_is_tagged_before_split_gets_a_warning(warnings_of, tmp_path):
    rows = [{"encoder": f"left {n}", "decoder": f"{to} {n}", "lang": to} for to in "xy" for n in range(20)]
    pairs = records(tmp_path / "a.jsonl", rows)
    tag = {"column": "encoder", "template": "<2{lang}> {encoder}"}
    there, back = (
        each.format("encoder", f"{n}: {{encoder}}") for n, each in enumerate([pairs, pairs.swap()])
    )
    for plan in (
        pairs.format(**tag),
        pairs.compute("encoder", "concat(lang, ' ', encoder)").select({"text": "encoder"}),
        pairs.format("tagged", tag["template"]).select({"text": "tagged"}),
        pairs.select({"question": "encoder", "lang": "lang"}).format("text", "{lang}: {question}"),
        ss.concat([there, back]),
    ):
        assert "an earlier step has rewritten" in warnings_of(plan.split(test=0.3))[1]
    for plan in (
        pairs.split(test=0.3).format(**tag),
        pairs.compute("plain", "encoder").format(**tag).split(test=0.3, by="plain"),
        pairs.swap(both=True).format(**tag).split(test=0.3),
        there.compute("encoder", "concat('lang ', encoder)").split(test=0.3),
    ):
        found, said = warnings_of(plan)
        assert "rewritten" not in said
        splits = {(row["encoder"].split()[-1], row["split"]) for row in found if "left" in row["encoder"]}
        assert len(splits) == 20


def test_a_tag_does_not_hide_a_leak_between_given_splits(warnings_of, tmp_path):
    rows = [
        {"text": "same", "lang": lang, "split": split} for lang, split in (("de", "train"), ("fr", "test"))
    ]
    tagged = records(tmp_path / "a.jsonl", rows).format("text", "<2{lang}> {text}")
    assert warnings_of(tagged)[1].count("1 held-out row is also in train") == 1


def test_text_under_its_own_name_is_checked_for_leaks_or_a_note_says_not(spark, tmp_path):
    for name, checked in (("article", True), ("en", True), ("left", False)):
        rows = [{name: f"story {n % 4}", "split": "test" if n > 4 else "train"} for n in range(6)]
        manifest = records(tmp_path / f"{name}.jsonl", rows).write(tmp_path / name).manifest
        assert ("leak" in manifest["warning_codes"]) == checked
        assert ("not looked for" in "".join(manifest["notes"])) != checked


def test_datasets_that_were_split_in_different_ways_are_not_joined_in_silence(spark, tmp_path, caplog):
    lines = ss.read_text(write_lines(tmp_path / "a.txt", [f"row {n}" for n in range(40)]))
    rules = {"a": {"test": 0.3}, "b": {"test": 0.3, "seed": 1}, "c": {"test_rows": 5}}
    for name, rule in rules.items():
        lines.split(**rule).write(tmp_path / name)
        shutil.copytree(tmp_path / name, tmp_path / name.upper())
    for names, said in (("aA", None), ("ab", "with different options"), ("cC", "by a number of rows")):
        caplog.clear()
        ss.load([tmp_path / name for name in names])
        splitting = [message for message in caplog.messages if "were split" in message]
        assert [said in message for message in splitting] == ([True] if said else [])
        assert ("looks like a copy" in caplog.text) == (names != "ab")


@pytest.mark.parametrize("is_shared", [True, False])
def test_dropping_held_out_text_after_train_vocab_does_not_hide_it(warnings_of, tmp_path, is_shared):
    test = ss.read_text(write_lines(tmp_path / "b.txt", ["held out"])).assign_split("test")
    lines = ["some text", "held out" if is_shared else "more text"]
    trained = ss.read_text(write_lines(tmp_path / "a.txt", lines)).train_vocab(**VOCAB)
    assert ("is also in train" in warnings_of(ss.concat([trained, test]).dedup())[1]) == is_shared
    for compare in (trained.decontaminate, trained.dedup, trained.near_dedup):
        assert ("may have learned" in warnings_of(compare(against=[test]))[1]) == is_shared


@pytest.mark.parametrize("split", ["test", "train"])
def test_near_copies_that_go_only_after_train_vocab(warnings_of, tmp_path, split):
    text = " ".join(f"word{n}" for n in range(60))
    rows = records(
        tmp_path / "a", [{"text": text, "split": "train"}, {"text": f"{text} end", "split": split}]
    )
    kept, said = warnings_of(rows.train_vocab(**VOCAB).near_dedup())
    assert len(kept) == 1 and ("may have learned" in said) == (split == "test")


@pytest.mark.parametrize("question", ["Where is Lima?", "Where is Quito?"])
def test_a_held_out_question_in_a_later_turn(warnings_of, tmp_path, question):
    for split, texts in (
        ("train", ["Hi", "Hello", question, "There"]),
        ("test", ["Where is Lima?", "There", "Hi", "Hello"]),
    ):
        turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        write_lines(tmp_path / f"{split}.jsonl", [json.dumps({"messages": turns})])
    said = warnings_of(ss.read_chat(tmp_path / "{split}.jsonl"))[1]
    assert ("opening of 1 held-out row is also in train" in said) == ("Lima" in question)


@pytest.mark.parametrize("sampled", [1000, 50])
def test_directions_that_share_a_language_within_one_source(sampled, tmp_path, warnings_of, monkeypatch):
    monkeypatch.setattr("sparkseq.engine.mirrors._MOST_SAMPLED", sampled)
    pairs = [{"encoder": f"{a}{n}", "decoder": f"{b}{n}"} for a, b in ("de", "ef") for n in range(100)]
    rows, said = warnings_of(records(tmp_path / "a", pairs).split(test=0.2))
    targets = {row["decoder"] for row in rows if row["split"] == "train"}
    leaks = [row["encoder"] in targets for row in rows if row["split"] == "test"]
    share = f"{sum(leaks)} of {len(leaks)} held-out" if sampled > 200 else "sampled"
    assert f"{share} pairs is a decoder in train" in said


@pytest.mark.parametrize("asks", ["question", "instruction", "encoder"])
@pytest.mark.parametrize("held_out", ["Peru?", "Chile?"])
def test_a_question_is_looked_for_before_it_is_joined_to_its_answer(warnings_of, tmp_path, asks, held_out):
    rows = [
        {asks: "Peru?", "answer": "Lima", "split": "train"},
        {asks: held_out, "answer": "x", "split": "test"},
    ]
    joined = records(tmp_path / "a", rows).format("text", f"{{{asks}}} {{answer}}")
    for plan in (joined, joined.select(["text", "split"]).decontaminate()):
        assert (f"the {asks} of 1 held-out row is also" in warnings_of(plan)[1]) == (held_out == "Peru?")


def test_one_instruction_with_two_inputs_is_no_leak(warnings_of, tmp_path):
    rows = [
        {"instruction": "Add.", "input": split, "output": "3", "split": split} for split in ("train", "test")
    ]
    assert not warnings_of(records(tmp_path / "a", rows).format("text", "{instruction} {input} {output}"))[1]


@pytest.mark.parametrize(
    ("asks", "says"),
    [("mr", "ref"), ("question", "sql"), ("article", "highlights"), ("de", "fr"), ("german", "english")],
)
def test_a_split_by_a_text_that_holds_its_answer_gets_a_warning(warnings_of, tmp_path, asks, says):
    rows = records(tmp_path / "a", [{asks: f"q{n // 2}", says: f"a{n}"} for n in range(40)])
    joined = rows.format("text", f"{{{asks}}} {{{says}}}")
    assert "has rewritten 'text'" in warnings_of(joined.split(test=0.3))[1]
    assert not warnings_of(joined.split(test=0.3, by=asks))[1]


@pytest.mark.parametrize("taken", ["clean", "text"])
def test_the_column_that_a_model_sees_is_the_one_looked_at(warnings_of, tmp_path, taken):
    rows = records(tmp_path / "a", [{"text": f"q{n // 2} at {n}", "clean": f"q{n // 2}"} for n in range(40)])
    said = warnings_of(rows.split(test=0.3).train_vocab(**VOCAB, columns=taken).tokenize(columns=taken))[1]
    assert ("is also in train" in said) == (taken == "clean")


def test_ligatures_and_wide_digits_do_not_hide_a_leak(warnings_of, tmp_path):
    write_lines(tmp_path / "train.txt", ["The final figure", "1.5倍になる", "other"])
    write_lines(tmp_path / "test.txt", ["The ﬁnal ﬁgure", "１．５倍になる"])
    texts = ss.read_text(tmp_path / "{split}.txt")
    assert "2 held-out rows is also in train" in warnings_of(texts)[1]
    assert [row["text"] for row in warnings_of(texts.decontaminate())[0] if row["split"] == "train"] == [
        "other"
    ]


def test_evening_out_a_field_of_splits_does_not_heed_it(warnings_of, tmp_path):
    rows = records(tmp_path / "a", [{"text": f"t{n}", "subset": ("train", "test")[n % 2]} for n in range(8)])
    assert "not read as the split" in warnings_of(rows.mix(by="subset", temperature=2))[1]


def test_a_split_by_a_passage_with_its_question_gets_a_warning(warnings_of, tmp_path):
    rows = records(tmp_path / "a", [{"context": f"p{n // 4}", "question": f"q{n}"} for n in range(80)])
    joined = rows.format("encoder", "{context}\n{question}")
    assert "has rewritten 'encoder'" in warnings_of(joined.split(test=0.3))[1]
    assert "rewritten" not in warnings_of(joined.split(test=0.3, by="context"))[1]


@pytest.mark.parametrize(("asks", "says"), [("en", "de"), ("q", "a"), ("left", "right")])
def test_a_leak_behind_a_text_of_two_fields_is_found_or_said_to_be_unchecked(spark, tmp_path, asks, says):
    rows = [{asks: "one", says: split, "split": split} for split in ("train", "test")]
    joined = records(tmp_path / "a", rows).format("text", f"{{{asks}}} {{{says}}}")
    manifest = joined.write(tmp_path / "out", spark=spark).manifest
    is_unchecked = "was not looked for" in " ".join(manifest.get("notes", ()))
    assert ("leak" in manifest["warning_codes"], is_unchecked) == (asks != "left", asks == "left")


def test_lines_that_c4_removes_from_train_alone_hide_no_leak(warnings_of, tmp_path):
    def page(n):
        return "".join(f"This is sentence {at} of the page {n}.\n" for at in range(8)) + "Home | About"

    pages = [{"text": page(n), "split": split} for n, split in [(0, "test"), (0, "train"), (1, "train")]]
    rows, c4 = records(tmp_path / "a", pages), {"rules": ["c4"]}
    said = warnings_of(rows.filter_documents(**c4).decontaminate())[1]
    assert "1 held-out row is also in train" in said and "before the step that removes lines" in said
    for plan in (
        rows.decontaminate().filter_documents(**c4),
        rows.filter_documents(**c4, splits=["train", "test"]).decontaminate(),
    ):
        kept, said = warnings_of(plan)
        assert len(kept) == 2 and "also in train" not in said
    training, held = (records(tmp_path / name, [{"text": page(0)}, {"text": name}]) for name in "bc")
    assert "been through c4" in warnings_of(training.filter_documents(**c4).dedup(against=[held]))[1]
