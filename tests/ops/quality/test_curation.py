"""filter_documents, language and redact on Spark, among the other ops. The text is model-written."""

import json
import re

import pyarrow.parquet as pq
import pytest

import sparkseq as ss
from sparkseq.cli import main
from tests.kernels.documents.test_rules import GOOD, LINES
from tests.kernels.language.test_language import ENGLISH, GERMAN
from tests.kernels.language.tiny_model import WORDS, write_model
from tests.ops.running import table, values
from tests.support.pipelines import assert_balances, source, step_of, write_lines


def everything_stored(folder):
    return "\n".join(
        str(pq.read_table(path).to_pylist())
        if path.suffix == ".parquet"
        else path.read_text("utf-8", "replace")
        for path in folder.rglob("*")
        if path.is_file()
    )


def test_a_web_corpus_leaves_no_private_data_behind(spark, tmp_path, capsys):
    signed = f"{GOOD}\nWrite to secret.%d@example.com or visit 203.0.113.%d today."
    texts = [
        f"Home\n{signed % (1, 1)}",
        signed % (2, 2),  # the same, once cleaned and redacted
        f"{GERMAN} secret.3@example.com",
        "Too short to be a page, says secret.4@example.com.",
        "the " * 72 + "secret.5.cut.in.the.example@example.com",
        "\n".join(reversed(LINES)),
    ]
    records = [{"text": text, "split": "train"} for text in texts]
    records.append({"text": f"Home\n{GERMAN} secret.6@example.com", "split": "test"})
    broken = '{"text": "cut off\\n203.0.113.9 secret.7\\u0040example.com'
    data = write_lines(tmp_path / "web.jsonl", [*map(json.dumps, records), broken])
    plan = (
        ss.read_jsonl(data, on_error="quarantine")
        .where(condition="text NOT LIKE 'the the%'")
        .language(keep="eng")
        .filter_documents(["c4", "gopher_quality"], limits={"line_policy": False})
        .redact()
        .dedup()
    )
    config, out = tmp_path / "web.yaml", tmp_path / "out"
    config.write_text(f"{plan.to_yaml()}\noutput: {{path: {json.dumps(str(out))}}}\n", "utf-8")
    assert ss.from_yaml(config) == plan
    assert main(["run", str(config)]) == 0
    assert "counted 3 email, counted 2 ip" in capsys.readouterr().out

    dataset = ss.load(out)
    cleaned = f"{GOOD}\nWrite to <EMAIL> or visit <IP> today."
    assert sorted(values(dataset, "train", "text", "text_lang")) == [(cleaned, "en"), (texts[-1], "en")]
    assert values(dataset, "test", "text", "text_lang") == [(f"Home\n{GERMAN} <EMAIL>", "de")]
    assert_balances(dataset)
    assert step_of(dataset, "language")["examples"]["wrong_language"][0]["values"]["text"].endswith("<EMAIL>")
    documents = step_of(dataset, "filter_documents")
    assert (documents["dropped"], documents["counted"]) == (
        {"too_few_sentences": 1},
        {"line_unpunctuated": 1},
    )
    assert [(record["line"], record["raw"]) for record in dataset.quarantined()] == [(8, b"")]
    stored = everything_stored(out)
    assert "Too short to be a page" in stored and "line_unpunctuated: 1" in stored
    assert re.findall(r"secret\.|203\.0\.113", stored) == []


def test_pairs_nulls_and_warnings(spark, tmp_path):
    rows = [(ENGLISH, GERMAN * 2, "a@example.com"), (GERMAN, ENGLISH, None), (None, "Ja.", None)]
    pairs = table(spark, "encoder string, decoder string, author string", rows)
    only_stop_words = {"too_few_words": 0, "short_words": 0, "few_alphabetic_words": 0, "few_stop_words": 0}
    dataset = (
        pairs.language(keep={"encoder": "en", "decoder": ["de", "lb"]})
        .filter_documents("gopher_quality", limits=only_stop_words, columns="decoder")
        .redact()
        .write(tmp_path / "out", shuffle=False, report_examples=False)
    )
    assert values(dataset, "train", "id", "encoder_lang", "decoder_lang") == [
        (0, "en", "de"),
        (2, "und", "und"),
    ]
    assert step_of(dataset, "language")["counted"] == {"too_short_to_tell": 1}
    assert dataset.manifest["warning_codes"] == ["not_english", "not_redacted"]
    assert "in 1 row, column 'author'" in dataset.manifest["warnings"][1]


def test_each_side_keeps_its_language_through_merge(spark, tmp_path):
    english = source(tmp_path / "a.en", [ENGLISH, GERMAN]).language(keep="en")
    german = source(tmp_path / "a.de", [GERMAN, GERMAN]).language()
    dataset = ss.merge(encoder=[english], decoder=[german]).swap().write(tmp_path / "out")
    assert values(dataset, "train", "encoder", "encoder_lang", "decoder_lang") == [(GERMAN, "de", "en")]


def test_a_stage_from_the_cache_brings_its_counts_but_no_private_data(spark, tmp_path):
    pages = [{"text": f"Home\n{GOOD}"}, {"text": f"{GERMAN * 2} secret.1@example.com"}]
    data = write_lines(tmp_path / "web.jsonl", [*map(json.dumps, pages), '{"secret.2@example.com'])
    cleaned = ss.read_jsonl(data, on_error="quarantine").filter_documents("c4").dedup()
    first = cleaned.write(tmp_path / "first", cache=tmp_path / "cache")
    second = cleaned.redact().write(tmp_path / "second", cache=tmp_path / "cache")
    assert "rows for dedup" in " ".join(second.manifest["reused"])
    assert step_of(second, "filter_documents")["counted"] == {"line_unpunctuated": 1}
    assert (
        second.manifest["warning_codes"] == first.manifest["warning_codes"] == ["quarantined", "not_english"]
    )
    assert "secret." in everything_stored(tmp_path / "first")
    assert "secret." not in everything_stored(tmp_path / "second")


def test_a_note_that_names_a_value_is_redacted(spark, tmp_path):
    posts = table(spark, "text string, author string", [("Hello.", "secret.1@example.com")])
    mixed = posts.mix(by="author", temperature=1, max_repeats=1).redact(columns="author")
    assert "author '<EMAIL>' gives 1 row" in " ".join(mixed.write(tmp_path / "out").manifest["notes"])
    assert "secret." not in everything_stored(tmp_path / "out")


def test_conversations(spark, tmp_path):
    tools = [{"name": "mail", "description": "Sends from\n203.0.113.7"}]
    talks = [
        {
            "prompt": f"{text} ann@example.com",
            "chosen": "Call 202-555-0143.",
            "rejected": "No.",
            "tools": tools,
        }
        for text in (ENGLISH, GERMAN)
    ]
    chats = ss.read_chat(write_lines(tmp_path / "chat.jsonl", map(json.dumps, talks)))
    dataset = chats.language(keep="en").redact(["email", "ip", "phone"]).write(tmp_path / "out")
    [row] = dataset.rows("train")
    assert (row["messages"][0]["content"], row["messages_lang"]) == (f"{ENGLISH} <EMAIL>", "en")
    assert row["chosen"][0]["content"] == "Call <PHONE>."
    assert json.loads(row["tools"]) == [{"name": "mail", "description": "Sends from\n<IP>"}]
    stored = everything_stored(tmp_path / "out")
    assert "Die Kinder" in stored and re.findall(r"ann@|555-0143|203\.0\.113", stored) == []


def test_another_model_file_makes_another_dataset(spark, tmp_path):
    model = write_model(tmp_path / "lid.bin")
    plan = source(tmp_path / "a.txt", ["the house is small"]).language(keep="en", model=model)
    assert values(plan.write(tmp_path / "out"), "train", "text_lang") == ["en"]
    write_model(model, {**WORDS, "eng_Latn": [], "sco": WORDS["eng_Latn"]})
    with pytest.raises(ss.ConfigError, match="has changed since"):
        plan.write(tmp_path / "out")
    emptied = plan.filter_documents().redact().write(tmp_path / "out", overwrite=True)
    assert (
        step_of(emptied, "filter_documents")["rows_in"] == 0 and "empty" in emptied.manifest["warning_codes"]
    )


def test_orders_that_would_keep_the_old_text_are_refused():
    text = ss.read_text("a.txt")
    tokens = text.tokenize(vocab="v.model", keep_text=True)
    with pytest.raises(ss.ConfigError, match="the ids would keep the private data"):
        tokens.redact()
    with pytest.raises(ss.ConfigError, match="the vocabulary could learn"):
        text.train_vocab(vocab_size=100).redact()
    with pytest.raises(ss.ConfigError, match="c4 removes lines"):
        tokens.filter_documents("c4")
    with pytest.raises(ss.ConfigError, match="'kinds' is empty"):
        text.redact([])
    with pytest.raises(ss.ConfigError, match="no column 'encoder'"):
        text.language(keep={"encoder": "en"})
