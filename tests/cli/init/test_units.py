"""What `init` takes for one text of a plain file."""

import textwrap

import pytest

from sparkseq.cli.init.files import find_corpus
from sparkseq.cli.init.readers import choose_reading
from tests.cli.init.support import DE, EN, plan_of, write

WRAPPED = [textwrap.fill(" ".join(EN[start : start + 20]), 72) for start in range(0, 100, 20)]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("lines", "unit", "said"),
    [
        (EN, None, ""),
        ([line.lower().rstrip(".?!") for line in EN], None, ""),
        ([f"{paragraph}\n" for paragraph in WRAPPED], "paragraph", "wrapped at a fixed width"),
        (
            [f"{n}\n00:00:01,000 --> 00:00:02,000\n{line}\n" for n, line in enumerate(EN)],
            None,
            "hold no letter",
        ),
        ([f"__label__1 {line}" for line in EN], None, "start with a label"),
        (WRAPPED, "file", "wrapped at a fixed width"),
        ([f"{line}\n{line}\n<|endoftext|>" for line in EN], None, "seem to part documents"),
    ],
)
def test_texts_that_run_over_several_lines(lines, unit, said, caplog):
    _, reading = choose_reading(find_corpus(write("a.txt", lines), None), [], "utf-8", None)
    assert reading.options.get("unit") == unit
    assert said in caplog.text and bool(said) == bool(caplog.text)


def test_two_folders_of_documents_are_paired_file_by_file(cli, spark):
    articles = {"\n".join(EN[5 * n : 5 * n + 5]): DE[n] for n in range(6)}
    for number, (article, summary) in enumerate(articles.items()):
        write(f"articles/{number}.txt", [article])
        write(f"summaries/{number}.txt", [summary])
    config = cli("init", "articles", "summaries").out.replace(
        "- tokenize: {}", "- tokenize: {keep_text: true}"
    )
    rows = plan_of(config).iterator(spark=spark)
    assert {row["encoder"].strip(): row["decoder"].strip() for row in rows} == articles


@pytest.mark.parametrize(
    ("names", "is_said"),
    [("test_seen test_unseen", True), ("tst2012 tst2013", True), ("test-0 test-1", False)],
)
def test_several_held_out_sets_in_one_split(names, is_said, caplog):
    for name in ("train", *names.split()):
        write(f"in/{name}.txt", EN)
    assert len(find_corpus("in", None).parts["test"][0].files) == 2
    assert ("make one split, test" in caplog.text) == is_said


@pytest.mark.parametrize(("folders", "is_said"), [("pos neg", True), ("2023 2024", False)])
def test_folders_that_may_be_labels(folders, is_said, caplog):
    for number in range(4):
        write(f"in/{folders.split()[number % 2]}/{number}.txt", [EN[number]])
    choose_reading(find_corpus("in", None), [], "utf-8", None)
    assert ("If they are labels" in caplog.text) == is_said


@pytest.mark.parametrize("ending", ["pl", "cs"])
@pytest.mark.parametrize(("lines", "unit"), [(DE, None), (["if (x) {", "  print(x);", "}"] * 9, "file")])
def test_an_ending_that_is_both_a_language_and_code(ending, lines, unit, caplog):
    _, reading = choose_reading(find_corpus(write(f"news.{ending}", lines), None), [], "utf-8", None)
    assert reading.options.get("unit") == unit and ("source code" in caplog.text) == bool(unit)


def test_vocabularies_beside_a_corpus_are_not_its_pairs():
    for name, lines in {"corpus.en": EN, "corpus.de": DE, "vocab.en": ["a"], "vocab.de": ["b"]}.items():
        write(f"c/{name}", lines)
    assert [side.path for side in find_corpus("c", None).training_sides] == ["c/corpus.en", "c/corpus.de"]
