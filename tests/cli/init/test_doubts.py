"""What `init` cannot tell is a warning, and not only a comment."""

import json

import pytest

from sparkseq.cli.init.files import find_corpus
from sparkseq.cli.init.readers import choose_reading
from tests.cli.init.support import DE, EN, PAIRS, objects, pair, records, write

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
        {"a.jsonl": records(lambda a, b, n: {"id": n, "text": a, "title": b, "url": f"site/{n}"})},
        {"a.jsonl": QA, "b.jsonl": QA},
        {"a.jsonl": records(lambda a, b, n: {"question": a, "answer": b, "title": b, "check": "valid"})},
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
