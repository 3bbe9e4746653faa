"""What `init` cannot tell is a warning, and not only a comment."""

import json

import pytest

from sparkseq.cli.init.files import find_corpus
from sparkseq.cli.init.readers import choose_reading
from tests.cli.init.support import DE, EN, PAIRS, objects, ops_of, pair, records, write

QA = records(lambda a, b, n: {"question": a, "answer": b})
LISTS = {"p1": objects(lambda a, b, n: {"question": a, "answer": b})}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chosen(files):
    for name, lines in files.items():
        write(f"in/{name}", lines)
    return choose_reading(find_corpus("in", None), [], "utf-8", None)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.jsonl": records(lambda a, b, n: {"translation": {"de": b, "en": a}})}, "reads de and writes en"),
        (
            {"a.csv": ["question,result", *(f"What is twice {n}?,{2 * n}" for n in range(20))]},
            "texts or pairs",
        ),
        ({"a.tsv": [f"{a}\t{n % 2}" for n, (a, _) in enumerate(PAIRS)]}, "texts or pairs"),
        ({"a.jsonl": records(lambda a, b, n: {"id": n, "text": a, "spam": n % 2})}, "texts or pairs"),
        ({"a.de-en.en": EN, "a.de-en.de": DE}, 'from "en" to "de"'),
        ({"a.src": EN, "a.tgt": DE, "a.pe": DE}, "For the other direction"),
        ({"a.jsonl": records(lambda a, b, n: {"question": a, "answer": b, "title": b})}, 'in "title" is not'),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "answer": b, "question_title": "On iron"})},
            'in "question_title" is not',
        ),
        ({"a.jsonl": records(lambda a, b, n: {"text": a, "splitset_label": n % 3})}, "may hold a split"),
        (
            {
                "a.jsonl": records(
                    lambda a, b, n: {"src": a, "tgt": b, "direction": ("en-de", "en-fr")[n % 2]}
                )
            },
            'in "direction" is not',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "A": b, "answer": "A"})},
            'text in "A" is not read',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "opa": "iron", "opb": "tin", "answer": b})},
            'text in "opa"',
        ),
        (
            {
                "a.jsonl": records(
                    lambda a, b, n: {"question": a, "options": {"A": "7", "B": "9"}, "answer": b}
                )
            },
            'text in "options" is not read',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "context": {"parts": [a, b]}, "answer": b})},
            'text in "context" is not read',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"prompt": a, "completion": b, "label": n % 2 == 0})},
            "usually marks a bad answer",
        ),
        ({"a.jsonl": records(lambda a, b, n: {"text": a, "from": "test"})}, '"from" may hold a split'),
        (
            {"a.jsonl": records(lambda a, b, n: {"text": a, "usage": ["Training", "PublicTest"][n % 2]})},
            '"usage" may hold a split',
        ),
        ({"a.jsonl": records(lambda a, b, n: {"article": a, "summary": [b, b]})}, "only the first item"),
        ({"a.json": [json.dumps({**LISTS, "p2": LISTS["p1"][:9]})]}, 'records in "p2" are not read'),
        (
            {
                "a.jsonl": QA,
                "b.jsonl": records(lambda a, b, n: {"question": a, "answer": b, "split": "test"}),
            },
            'starts without: "split"',
        ),
        (
            {
                "train.jsonl": QA,
                "test.jsonl": records(lambda a, b, n: {"question": a, "answer": b, "input": a}),
            },
            'starts without: "input"',
        ),
        ({"a.csv": ["text,n", "a b,1"], "b.csv": ["text,n,split", "c d,2,test"]}, 'starts without: "split"'),
        (
            {
                "a.jsonl": records(
                    lambda a, b, n: {"task_id": n, "text": a, "code": f"def f(x): return x+{n}"}
                )
            },
            'The choices are "text", "code".',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"text": a, "label": n % 2})},
            'The choices are "text", "label".',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"instruction": a, "output": b, "history": [[b, a]]})},
            'text in "history" is not read',
        ),
        (
            {
                "a.jsonl": records(
                    lambda a, b, n: {
                        "question": a,
                        "choices": {"text": [a, b], "label": ["A", "B"]},
                        "answerKey": "A",
                    }
                )
            },
            "without their letters",
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "table": {"rows": [[a, b]]}, "answer": b})},
            'text in "table" is not read',
        ),
        (
            {
                "a.jsonl": records(
                    lambda a, b, n: {"question": {"stem": a * 2, "choices": [{"text": b}]}, "answer": b}
                )
            },
            'text in "question.choices[].text" is not read',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "answers": [b, a], "correct": n % 2})},
            'first of "answers" is read, but "correct" may say',
        ),
        (
            {
                "a.jsonl": records(
                    lambda a, b, n: {"question": a, "answers": [{"text": t, "pm_score": n} for t in (b, b)]}
                )
            },
            'first of "answers" is read, but "answers[].pm_score" may say',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "answer": b, "is_correct": n % 2 == 0})},
            '"is_correct" may mark some as bad',
        ),
        (
            {"a.csv": ["prompt,response,safe", *(f"a {n},b {n},{n % 2 == 0}" for n in range(9))]},
            '"safe" may mark some as bad',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"source": a, "target": b, "tgt_lang": ["de", "fr"][n % 2]})},
            'text in "tgt_lang" is not read',
        ),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "answers": [b] * (n % 3 > 0)})},
            "Some records have no answer",
        ),
        (
            {"en-de/a.jsonl": records(lambda a, b, n: {"translation": {"de": b, "en": a}})},
            "reads de and writes en, but",
        ),
        *(
            (
                {
                    "a.jsonl": records(
                        lambda a, b, n, to=to: {"question": a, "choices": [a, b], "answer": to[n % 2]}
                    )
                },
                "an answer may name nothing",
            )
            for to in ("AB", [0, 1])
        ),
        ({"a.jsonl": records(lambda a, b, n: {"question": [a, a], "answer": [b, b]})}, "use `explode`"),
        (
            {"a.jsonl": records(lambda a, b, n: {"question": a, "image": "1.jpg", "answer": b})},
            '"image" is not',
        ),
        ({"train.article.txt": EN, "train.title.txt": DE}, "alike enough to be the two sides"),
        (
            {f"{side}/{n}.txt": EN[: len(side) + n] for side in ("story", "gist") for n in (1, 2)},
            "alike enough",
        ),
        ({"news.en": EN, "news.de": DE, "ted.en": EN, "ted.ger": DE}, 'other side of "in/ted.en"'),
        ({"f.en.jsonl": QA, "f.de.jsonl": QA}, 'speak of "de", "en", but all their records are read alike'),
        ({"en-de.jsonl": QA, "en-fr.jsonl": QA}, "read alike"),
        ({"a.txt": ["EU NNP B-ORG", "rejects VBZ O", "", "Peter NNP B-PER"]}, "one word with its tags"),
        ({"a.tsv": ["word\ttag", *["Bonn\tB-LOC", "is\tO", "old\tO", ""] * 3]}, "one word with its tags"),
        ({"a.conllu": ["# text = Hi", "1\tHi\thi\tINTJ\tUH\t_\t0\troot\t_\t_"]}, "one word with its tags"),
        ({"a.txt": [f"{a} ||| {b}" for a, b in PAIRS]}, "|||"),
        ({"a.txt": ["a\tb\tc", *map("\t".join, PAIRS)]}, "hold a tab"),
        ({"a.sgm": [f"<seg>{a}</seg>" for a in EN]}, "are markup"),
        ({"a.txt": ["source,target", *(f'"{a}","{b}"' for a, b in PAIRS)]}, "may be a header"),
    ],
)
def test_what_would_be_lost_is_warned_of(files, said, caplog):
    chosen(files)
    assert said in caplog.text


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": EN},
        {"a.txt": EN, "b.txt": EN[1:]},
        {"part1.txt": EN, "part2.txt": EN},
        {"a.jsonl": records(lambda a, b, n: {"id": n, "text": a, "title": b, "url": f"site/{n}"})},
        {"a.jsonl": QA, "b.jsonl": QA},
        {"a.jsonl": records(lambda a, b, n: {"text": a, "metadata": {"licence": b}})},
        {"a.jsonl": records(lambda a, b, n: {"question": a, "answers": [{"text": b, "start": n}] * 2})},
        {"a.jsonl": records(lambda a, b, n: {"question": a, "answer": b, "test_list": [f"f({n})"]})},
        {
            "a.jsonl": records(
                lambda a, b, n: {"question": a, "answer": b, "title": "On iron", "check": "valid"}
            )
        },
        {"a.en-de.jsonl": records(lambda a, b, n: {"en": a, "de": b})},
        {"a.en-de.en": EN, "a.en-de.de": DE},
    ],
)
def test_plain_corpora_get_no_warning(files, caplog):
    chosen(files)
    assert "WARNING" not in caplog.text


def test_a_wrong_answer_is_not_the_output():
    lines = records(lambda a, b, n: {"question": a, "wrong_answer": b * 2, "correct_answer": b})
    assert chosen({"a.jsonl": lines})[1].options["columns"] == pair("question", "correct_answer")


def test_a_licence_after_a_pair_is_no_side():
    lines = [f"{a}\t{b}\t{'Free for any use, with credit. ' * 9}#{n}" for n, (a, b) in enumerate(PAIRS)]
    assert chosen({"deu.txt": lines})[1].options["columns"] == pair(0, 1)


def test_names_of_sides_and_of_held_out_files():
    names = [f"{split}_{side}.txt" for split in ("train", "heldout") for side in ("questions", "answers")]
    corpus, _ = chosen(dict(zip(names, [EN, DE] * 2, strict=True)))
    found = {split: [side.path for side in sides] for split, sides in corpus.parts.items()}
    assert found == {"train": [f"in/{n}" for n in names[:2]], "test": [f"in/{n}" for n in names[2:]]}


@pytest.mark.parametrize(
    ("names", "is_doubted"),
    [
        ("part1.txt part2.txt", True),
        ("part.1 part.2", True),
        ("train.txt valid.txt", True),
        ("train.en valid.de", True),
        ("train.en train.de", False),
        ("en/train.txt de/train.txt", False),
        ("src-train.txt tgt-train.txt", False),
        ("wiki.complex wiki.simple", False),
    ],
)
def test_two_files_that_may_be_no_sides(names, is_doubted, caplog):
    corpus = find_corpus(*map(write, names.split(), [EN, DE]))
    assert [side.path for side in corpus.training_sides] == names.split()
    assert ("are the two sides of pairs" in caplog.text) == is_doubted


def test_of_a_corpus_and_its_processed_versions_one_is_read(caplog):
    for version in ("", ".tok", ".tok.bpe.32000"):
        write(f"in/train{version}.en", EN)
        write(f"in/train{version}.de", DE)
    sides = find_corpus("in", None).training_sides
    assert [[file.base_name for file in side.files] for side in sides] == [["train.en"], ["train.de"]]
    assert "processed versions of others" in caplog.text and "train.tok.de" in caplog.text


@pytest.mark.parametrize("names", ["c.tgt c.src", "c.src c.tgt", "c.de c.en"])
def test_a_target_that_is_given_first(names, caplog):
    find_corpus(*map(write, names.split(), [EN, DE]))
    assert ("swap the two" in caplog.text) == (names == "c.tgt c.src")


def test_a_question_is_split_without_its_system_prompt(cli):
    rows = [
        {"system_prompt": f"Answer in {language}.", "question": question, "response": answer}
        for language in ("German", "French")
        for question, answer in zip(EN, DE, strict=True)
    ]
    config = cli("init", write("a.jsonl", map(json.dumps, rows))).out
    assert [op.by for op in ops_of(config) if op.op_name() == "split"] == [("question_field",)]


@pytest.mark.parametrize(
    ("items", "between"), [(["def f(x):", "    return x"], "\n"), (["So.", "And so."], " ")]
)
def test_lines_of_code_stay_lines(items, between):
    _, reading = chosen({"a.jsonl": records(lambda a, b, n: {"input": [a, *items], "output": b})})
    assert reading.texts["encoder"][0].between_items == between


def test_an_input_that_is_a_number_is_part_of_the_prompt():
    _, reading = chosen({"a.jsonl": records(lambda a, b, n: {"instruction": a, "input": n, "output": b})})
    assert [part.column for part in reading.texts["encoder"]] == ["instruction_field", "input_field"]


@pytest.mark.parametrize("empty", [[], None, ""])
def test_a_field_that_only_later_records_fill(empty, caplog):
    rows = [
        {"query": EN[n % 40], "response": DE[n % 40], "history": [EN[:2]] if n > 250 else empty}
        for n in range(300)
    ]
    chosen({"a.jsonl": map(json.dumps, rows)})
    assert 'text in "history" is not read' in caplog.text


@pytest.mark.parametrize(
    ("endings", "is_doubted"), [("src pe", True), ("clean noisy", True), ("src tgt", False)]
)
def test_a_direction_that_the_names_do_not_give(endings, is_doubted, caplog):
    files = [write(f"in/train.{ending}", EN) for ending in endings.split()]
    assert [side.path for side in find_corpus("in", None).training_sides] == files
    assert ("For the other direction" in caplog.text) == is_doubted


@pytest.mark.parametrize(
    ("record", "cut"),
    [
        (
            lambda a, b, n: {"dialogue": [{"who": "A", "text": a}, {"who": "B", "text": b}], "summary": b},
            "dialogue",
        ),
        (lambda a, b, n: {"input": a, "output": {"name": b, "age": n}}, "output"),
        (lambda a, b, n: {"instruction": a, "input": [n, 3], "output": b}, "input"),
        (lambda a, b, n: {"prefix": f"task{n % 2}", "input_text": a, "target_text": b}, "prefix"),
        (lambda a, b, n: {"input": a, "output": {"text": b, "tokens": n}}, None),
    ],
)
def test_a_side_that_is_read_only_in_part(record, cut, caplog):
    chosen({"a.jsonl": records(record)})
    assert f'"{cut}"' in caplog.text and "not read" in caplog.text if cut else not caplog.text


@pytest.mark.parametrize("name", ["de-en", "de_to_en", "de2en", "en_to_de"])
@pytest.mark.parametrize(("first", "second"), [("en", "de"), ("English", "German")])
def test_a_file_that_names_the_other_direction(name, first, second, caplog):
    chosen({f"{name}.jsonl": records(lambda a, b, n: {first: a, second: b})})
    assert ("names the other direction" in caplog.text) == name.startswith("de")


@pytest.mark.parametrize("targets", [["de"], ["Atheism", "Climate"]])
def test_a_target_that_is_a_language_or_a_topic(targets, caplog):
    rows = [{"text": EN[n], "target": targets[n % len(targets)]} for n in range(100)]
    _, reading = chosen({"a.jsonl": map(json.dumps, rows)})
    assert ("decoder" in reading.texts) == ("may be a topic" in caplog.text) == (len(targets) > 1)


def test_no_prompt_takes_a_question_from_another_list():
    _, reading = chosen({"a.json": [json.dumps({"easy": LISTS["p1"], "hard": LISTS["p1"][:5]})]})
    assert reading.options["columns"] == {"encoder": "question", "decoder": "answer"}


@pytest.mark.parametrize("folder", ["train", "news"])
def test_files_beside_a_folder_for_training_are_named(folder, caplog):
    write(f"corpus/{folder}/all.txt", EN[:30])
    write("corpus/benchmarks/flores.txt", EN[30:40])
    notes = " ".join(find_corpus("corpus", None).notes)
    assert ("are read too: " in caplog.text and "flores.txt" in notes) == (folder == "train")


@pytest.mark.parametrize("stem", ["web_dev", "unit_test_gen", "train_times"])
def test_a_split_word_in_the_name_of_the_corpus_tells_nothing(stem):
    words = {"train": "train", "validation": "dev", "test": "test"}
    for word in words.values():
        write(f"corpus/{stem}.{word}.en", EN[:30])
        write(f"corpus/{stem}.{word}.de", DE[:30])
    parts = find_corpus("corpus", None).parts
    assert {split: sides[0].path for split, sides in parts.items()} == {
        split: f"corpus/{stem}.{word}.en" for split, word in words.items()
    }


@pytest.mark.parametrize("start", ["", "7\t"])
def test_splits_without_a_header_that_differ_in_their_width(start, caplog):
    lines = [f"{a}\t{b}" for a, b in PAIRS]
    chosen({"train.tsv": lines, "test.tsv": [start + line for line in lines]})
    assert ("train.tsv has 2 and in/test.tsv has 3" in caplog.text) == bool(start)


@pytest.mark.parametrize("inputs", [1, 2, 4])
def test_a_field_that_alone_tells_two_outputs_of_one_input_apart(inputs, caplog):
    chosen(
        {
            "a.jsonl": records(
                lambda a, b, n: {"id": n, "input": EN[n // inputs], "output": b, "to": f"l{n % inputs}"}
            )
        }
    )
    assert ('"to" tells them apart' in caplog.text) == (inputs > 1)


def test_an_output_of_urls(caplog):
    chosen({"a.jsonl": records(lambda a, b, n: {"target": f"https://example.org/{n}", "text": a})})
    assert "only URLs" in caplog.text


@pytest.mark.parametrize("target", [DE, range(len(EN))])
def test_a_side_of_numbers(target, caplog):
    chosen({"train.en": EN, "train.id": target})
    assert ("train.id holds mostly numbers" in caplog.text) == (target is not DE)
