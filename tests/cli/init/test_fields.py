"""What `init` makes of a file's records."""

import csv
import json

import pytest

from sparkseq.cli.init.files import find_corpus
from sparkseq.cli.init.readers import choose_reading
from sparkseq.cli.init.survey import survey
from tests.cli.init.support import DE, EN, PAIRS, comments_of, objects, ops_of, pair, records, write


def chosen(name, *asked):
    """The source's options, and the notes."""
    corpus, reading = choose_reading(find_corpus(name, None), asked, "utf-8", None)
    return reading.options, " ".join(corpus.notes)


def surveyed(name):
    corpus, reading = choose_reading(find_corpus(name, None), [], "utf-8", None)
    return survey(corpus, reading), " ".join(corpus.notes)


@pytest.mark.parametrize(
    ("name", "lines", "options"),
    [
        (
            "a.jsonl",
            records(lambda a, b, n: {"id": f"x{n}", "answer": b, "question": a}),
            pair("question", "answer"),
        ),
        ("a.jsonl", records(lambda a, b, n: {"question": a, "answer": n}), pair("question", "answer")),
        ("a.jsonl.gz", records(lambda a, b, n: {"t": {"no": a, "de": b}}), pair("t.no", "t.de")),
        (
            "a.jsonl",
            records(lambda a, b, n: {"answers": [{"text": b}], "text": a}),
            pair("text", "answers[0].text"),
        ),
        (
            "a.jsonl",
            records(lambda a, b, n: {"source": [a, a], "target": [b]}),
            {"source_field": "source", "decoder": "target[0]"},
        ),
        ("a.data", records(lambda a, b, n: {"title": a, "text": b * 9, "url": f"x/{n}"}), {"text": "text"}),
        ("a.json", ["[" + ",\n".join(records(lambda a, b, n: {"x": a, "y": b})) + "]"], pair("x", "y")),
        (
            "a.csv",
            ["ID;Note text;Dialogue", *(f"1;{b};{a}" for a, b in PAIRS[:8])],
            pair("Dialogue", "Note text"),
        ),
        ("a.csv", ["label,review", *(f'good one,"{a}"' for a, _ in PAIRS)], {"text": "review"}),
        ("a.tsv", ['"en"\t"de"', *(f'"{a}"\t"{b}"' for a, b in PAIRS)], pair("en", "de")),
        ("a.txt", [f"{n}\t{a}\t{b}" for n, (a, b) in enumerate(PAIRS)], pair(1, 2)),
        ("a.txt", EN, None),
        (
            "a.jsonl",
            records(lambda a, b, n: {"source": f"crawl no. {n} of many", "translation": {"de": b, "en": a}}),
            pair("translation.de", "translation.en"),
        ),
        (
            "a.jsonl",
            records(lambda a, b, n: {"output": b, "input": a, "instruction": "Translate this."}),
            {"instruction_field": "instruction", "input_field": "input", "decoder": "output"},
        ),
        (
            "a.jsonl",
            records(lambda a, b, n: {"instruction": a, "response": b} | ({"context": b} if n == 7 else {})),
            {"instruction_field": "instruction", "context_field": "context", "decoder": "response"},
        ),
        (
            "a.csv",
            ["Question,Context,Answer,Set", *(f'"{a}",,"{b}",Dev' for a, b in PAIRS[:8])],
            {
                "question_field": "Question",
                "context_field": "Context",
                "decoder": "Answer",
                "given_split": "Set",
            },
        ),
        (
            "a.jsonl",
            records(lambda a, b, n: {"question": a, "choices": [a, b], "answer": n % 2}),
            {"question_field": "question", "choices_field": "choices", "decoder": "answer"},
        ),
        (
            "a.jsonl",
            [json.dumps({"text": text}) for text in EN] + [json.dumps({"text": DE[0], "partition": "test"})],
            {"text": "text", "given_split": "partition"},
        ),
        (
            "a.jsonl",
            records(lambda a, b, n: {"text": a, "meta": {"usage": ["train", "val"][n % 2]}}),
            {"text": "text", "given_split": "meta.usage"},
        ),
        (
            "a.jsonl",
            records(lambda a, b, n: {"text": a, "label": ["valid", "fake"][n % 2]}),
            {"text": "text"},
        ),
        ("a.tsv", [f"train\t{a}" for a in EN], {"text": 1, "given_split": 0}),
    ],
)
def test_the_fields_chosen(cli, name, lines, options):
    assert chosen(write(name, lines))[0].get("columns") == options


def test_odd_names_stay_text_and_the_other_fields_are_named(cli):
    odd = "a\n\x1b[2J\u2028 #${x}"
    lines = records(lambda a, b, n: {"question": a, "answer": b, odd: a, odd * 2: n})
    name = write("it's #1: $5.jsonl", [*lines, "{broken"])
    printed = cli("init", name, "--field", "answer", "--field", odd)
    source = ops_of(printed.out)[0]
    assert (source.path, source.columns, source.on_error) == ((name,), pair("answer", odd), "quarantine")
    assert '# Other fields with text, not read: "question".' in printed.out
    assert '# Other fields, not read: "a\\n' in printed.out
    assert "\x1b" not in printed.out
    assert f"warning: {name}:41: this is not valid JSON" in printed.err


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("gsm8k/test.jsonl", pair("question", "answer")),
        ("mts-dialog/MTS-Dialog-TrainingSet.csv", pair("dialogue", "section_text")),
        ("e2e/devset.csv", pair("mr", "ref")),
        ("wikisplit/validation.tsv", pair(0, 1)),
        ("scitldr/dev.jsonl", {"source_field": "source", "decoder": "target[0]"}),
        (
            "self-instruct/seed_tasks.jsonl",
            {"instruction_field": "../instruction", "input_field": "input", "decoder": "output"},
        ),
    ],
)
def test_the_fields_of_published_files(corpora, path, columns):
    assert chosen(str(corpora / "pairs" / path))[0]["columns"] == columns


@pytest.mark.parametrize(
    ("first", "is_header"),
    [("en\tde", True), ("Source text\tTarget text", True), ("Good morning\tGuten Morgen", False)],
)
def test_the_config_says_what_the_first_row_is_taken_for(cli, first, is_header):
    text = cli("init", write("a.tsv", [first, *map("\t".join, PAIRS)])).out
    assert ops_of(text)[0].header == is_header
    assert ("The first row is taken as a header" in comments_of(text)) == is_header


@pytest.mark.parametrize(
    ("lines", "path"),
    [
        ([{"version": "1", "data": objects(lambda a, b, n: {"q": a, "a": b})}], "data"),
        ([{"result": {"ok": True, "items": objects(lambda a, b, n: {"q": a, "a": b})}}], "result.items"),
        (objects(lambda a, b, n: {"page": n, "rows": [{"q": a, "a": b}]}), "rows"),
        (objects(lambda a, b, n: {"q": a, "a": b, "words": [{"at": at} for at in range(99)]}), None),
    ],
)
def test_every_record_in_a_wrapper_is_read(cli, lines, path):
    found, _ = surveyed(write("a.json", map(json.dumps, lines)))
    assert found.reading.options.get("records") == path
    assert found.samples == [EN[:40], DE[:40]]


def test_fields_can_be_asked_for_inside_a_wrapper_or_through_it(cli):
    name = write("a.json", [json.dumps({"title": "A b", "data": objects(lambda a, b, n: {"q": a, "a": b})})])
    assert chosen(name, "title", "a", "q")[0]["columns"] == {
        "title_field": "../title",
        "a_field": "a",
        "decoder": "q",
    }
    assert chosen(name, "data[0].q")[0] == {"columns": {"text": "data[0].q"}}


def test_a_wrapper_may_have_a_list_for_each_split(cli):
    rows = objects(lambda a, b, n: {"question": a, "answer": b})
    text = cli("init", write("a.json", [json.dumps({"dev": rows[:5], "train": rows[5:]})])).out
    steps = [op for op in ops_of(text) if op.op_name() in ("read_jsonl", "assign_split")]
    assert [getattr(op, "records", None) or op.name for op in steps] == [
        "train",
        "train",
        "dev",
        "validation",
    ]
    assert "not read" not in text


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (records(lambda a, b, n: {"x": a, "y": b, "z": a[:20]}), 'The choices are "x", "y", "z"'),
        (
            records(lambda a, b, n: {"t": {"de": b, "en": a, "fr": a}}),
            'The choices are "t.de", "t.en", "t.fr"',
        ),
        (
            records(lambda a, b, n: {"text": a, "split": n % 2}),
            '"split" may hold a split (the values seen are "0", "1")',
        ),
        (records(lambda a, b, n: {"text": a, "is_test": n < 3}), '"is_test" may hold a split'),
        (records(lambda a, b, n: {"text": a, "split": ["train", "restval"][n % 2]}), 'also holds "restval"'),
        (records(lambda a, b, n: {"text": a, "split": "test"}), 'all rows are held-out data ("test")'),
        ([json.dumps({"question": EN, "answer": DE})], "holds only one record"),
    ],
)
def test_what_it_cannot_tell_is_a_comment_and_a_warning(cli, caplog, lines, words):
    _, notes = surveyed(write("a.jsonl", lines))
    assert words in notes
    assert words in caplog.text


def test_every_field_with_text_that_is_not_read_is_named(cli):
    def record(a, b, n):
        deep = {"a": {"b": {"c": {"d": {"e": b}}}}, "turns": [[a, b]], "x": {"dotted.key": a}}
        return {f"n{i}": i for i in range(30)} | {f"t{i}": b for i in range(30)} | deep | {"text": a}

    notes = chosen(write("a.jsonl", records(record)))[1].partition("Other fields, not read")[0]
    assert all(f'"{name}"' in notes for name in ("t0", "t29", "a.b.c.d", "turns", "x.dotted.key"))


@pytest.mark.parametrize(
    ("odd", "quoting", "is_unsure"),
    [
        ('He said "no".', csv.QUOTE_MINIMAL, False),
        ("Two\nlines.", csv.QUOTE_MINIMAL, False),
        ("A\ttab.", csv.QUOTE_MINIMAL, False),
        ("Plain.", csv.QUOTE_ALL, False),
        ('"No," he said.', None, False),
        ('"Never closed.', None, False),
        ('"All of it."', None, True),
    ],
)
def test_a_tab_separated_file_keeps_its_text_however_it_is_quoted(cli, odd, quoting, is_unsure):
    rows = [("source", "target"), *PAIRS * 20, (odd, "Ja.")]  # the odd one is far from the start
    with open("a.tsv", "w", encoding="utf-8", newline="") as file:
        if quoting is None:
            file.writelines("\t".join(row) + "\n" for row in rows)
        else:
            csv.writer(file, delimiter="\t", quoting=quoting).writerows(rows)
    found, notes = surveyed("a.tsv")
    assert found.samples[0] == [*EN[:40], odd]
    assert ("Check `quoting`" in notes) == is_unsure
