"""The documents here are model-written. datatrove.json holds verdicts of benchmarks/document_rules.py."""

import collections
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.document_rules import by_sparkseq, damaged_documents
from sparkseq.errors import ConfigError
from sparkseq.kernels.documents.measures import Documents
from sparkseq.kernels.documents.rules import RULES
from sparkseq.kernels.documents.words import Words
from sparkseq.ops.quality.filter_documents import FilterDocuments
from tests.conftest import FULL
from tests.kernels.sequences.running import batch_of, run, values

ROOT = Path(__file__).resolve().parents[3]
LINES = [
    "The river rises in the hills and reaches the coast after ninety miles.",
    "Farmers have used its water for their orchards since the earliest records.",
    "A stone bridge with seven arches carries the old road across it.",
    "Every spring brings floods that leave fresh soil on nearby meadows.",
    "Salmon returned once two disused weirs were finally taken down.",
    "Today walkers can follow a marked path from source to mouth.",
]
GOOD = "\n".join(LINES)
MADE_UP = [f"w{first}{second}" for first in "abcdefghijklmnopqrstuvwxyz" for second in "abcdefghij"]


def filtered(texts, batch_size=None, split="train", **options):
    batch = batch_of(text=pa.array(texts, pa.string()), split=split)
    rows, tally = run(FilterDocuments(**options).kernel(("text",)), batch, batch_size)
    return values(rows, "text"), tally


def with_repeated_phrases(n):
    """Four n-grams come again, which is just over the limit for this n."""
    again = [word for start in (3, 2, 1, 0) for word in MADE_UP[start * n : start * n + n]]
    return " ".join(MADE_UP[: round(3 * n / (0.205 - n / 100)) - len(again)] + again)


BREAKING = {
    "gopher_quality": {
        "too_few_words": "\n".join(LINES[:4]),
        "too_many_words": "the end " * 50_001,
        "short_words": GOOD + " a" * 90,
        "long_words": GOOD + " " + "x" * 500,
        "hashes": GOOD.replace(" t", " #t") + " #a #b",
        "ellipses": GOOD.replace(" t", "… t") + " a... b... c",
        "bullet_lines": "\n".join(f" • {line}" for line in LINES) + "\n",
        "ellipsis_lines": GOOD.replace("s.\n", "s... \n"),
        "few_alphabetic_words": GOOD + " 1234" * 12,
        "few_stop_words": " ".join([*MADE_UP, "the", "the"]),
    },
    "gopher_repetition": {
        "empty": " \n",
        "duplicate_paragraphs": GOOD + "\n\nHi" * 3,
        "duplicate_paragraph_chars": "\n\n".join([GOOD, "a", "b", GOOD]),
        "duplicate_lines": GOOD + "\nHi" * 5,
        "duplicate_line_chars": "\n".join(LINES + LINES[:2]),
        "top_2gram": GOOD + "".join(f" buy now {n}" for n in range(20)),
        "top_3gram": GOOD + "".join(f" buy it tomorrow {n}" for n in range(7)),
        "top_4gram": GOOD + "".join(f" do buy it tomorrow {n}" for n in range(5)),
        **{f"duplicate_{n}grams": with_repeated_phrases(n) for n in range(5, 11)},
    },
    "c4": {
        "lorem_ipsum": GOOD + "\nLorem Ipsum dolor sit.",
        "curly_bracket": GOOD + "\nIt begins with { and goes on.",
        "too_few_sentences": "Dr. Lee met J. Smith at 3.30 today. They spoke! Was it long?\nNot at all",
    },
    "fineweb": {
        "empty": None,
        "few_punctuated_lines": GOOD.replace(".", ""),
        "short_lines": GOOD + "".join(f"\nItem {n}." for n in range(13)),
        "repeated_line_chars": GOOD + "\nShare.\nShare.",
        "many_newlines": GOOD.replace("\n", "\n" * 5),
    },
}


@pytest.mark.parametrize(("rules", "rule"), [(rules, rule) for rules in BREAKING for rule in BREAKING[rules]])
def test_each_rule_is_a_reason_that_can_be_turned_off(rules, rule):
    texts = [GOOD, BREAKING[rules][rule], GOOD]
    kept, tally = filtered(texts, rules=rules)
    assert (kept, tally.dropped) == ([GOOD, GOOD], {rule: 1})
    assert rule not in filtered(texts, rules=rules, limits={rule: False})[1].dropped
    assert filtered(texts, rules=rules, split="test")[0] == texts


def test_every_rule_is_tested_and_in_the_manual():
    manual = (ROOT / "docs/curation.md").read_text("utf-8")
    names = {name for rules in RULES.values() for name in rules}
    assert {name for name in names if f"`{name}`" not in manual} == set()
    untested = names.difference(*BREAKING.values())
    assert untested == {"citations", *(name for name in RULES["c4"] if name.startswith("line_"))}


def test_a_limit_is_the_last_value_that_passes():
    words = len(GOOD.split())
    assert filtered([GOOD], limits={"too_few_words": words, "too_many_words": words, "hashes": 0})[0] == [
        GOOD
    ]
    assert filtered([GOOD], limits={"too_few_words": words + 1})[0] == []
    assert filtered([GOOD + " #1"], limits={"hashes": 0})[0] == []


def test_c4_removes_lines_and_counts_them():
    noise = [
        "Home",
        "",
        "Read more...",
        "Log in.",
        "Turn on JavaScript now.",
        "This site uses cookies.",
        "a { b",
    ]
    page = "\n".join([*noise, f"It is {'x' * 1001}.", f"  {LINES[0]}[1][citation needed]", *LINES[1:]])
    kept, tally = filtered([page, page, "Home"], split=["train", "test", "train"], rules="c4")
    assert kept == [GOOD, page]
    assert tally.counted == {
        "line_long_word": 1,
        "citations": 2,
        "line_unpunctuated": 3,
        "line_few_words": 1,
        "line_javascript": 1,
        "line_policy": 1,
    }
    assert tally.examples["too_few_sentences"][0]["values"]["text"] == "Home"
    everything_off = dict.fromkeys(RULES["c4"], False)
    assert filtered([page, None], rules="c4", limits=everything_off)[0] == [page.replace("\n  ", "\n"), None]


def test_a_later_rule_set_sees_what_c4_left():
    page = GOOD + "\nMenu" * 9
    assert filtered([page], rules=["c4", "gopher_repetition"])[0] == [GOOD]
    assert filtered([page], rules=["gopher_repetition", "c4"])[0] == []


@pytest.mark.parametrize("ending", ["\r\n", "\r", " \n"])
def test_line_endings_do_not_matter(ending):
    for rules, cases in BREAKING.items():
        texts = [
            GOOD,
            GOOD.replace("\n", "\n\n"),
            *(text for text in cases.values() if text and len(text) < 9999),
        ]
        other = [text.replace("\n", ending) for text in texts]
        assert filtered(other, rules=rules)[1].dropped == filtered(texts, rules=rules)[1].dropped


def test_words_and_marks_are_tokens():
    text = "A well-known (it's said) U.S. firm... paid $3,000.50, O'Brien—see https://a.org/b-c. Größe 😀 1-2"
    expected = (
        "A well - known ( it 's said ) U.S. firm ... paid $ 3,000.50 , O'Brien — see https://a.org/b-c . "
    )
    words = Words.of(pa.array([text, "", ".x"]))
    found = [words.spellings[index].as_py().decode("utf-32-le") for index in words.ids.tolist()]
    assert found == [*expected.split(), "Größe", "😀", "1", "-", "2", ".", "x"]
    assert words.rows.tolist() == [0] * (len(found) - 2) + [2, 2]


@given(st.lists(st.lists(st.sampled_from(["a", "bb", "ccc"]), max_size=30), max_size=4), st.integers(2, 7))
def test_ngrams_against_plain_python(documents, n):
    def top(words):
        grams = collections.Counter(" ".join(words[at : at + n]) for at in range(len(words) - n + 1))
        return sum(len(gram) * times for gram, times in grams.most_common(1))

    def repeated(words, seen=frozenset()):
        if len(words) < n:
            return 0
        if (gram := tuple(words[:n])) in seen:
            return len("".join(gram)) + repeated(words[n:], seen)
        return repeated(words[1:], seen | {gram})

    ngrams = Documents(pa.array(map(" ".join, documents), pa.string())).ngrams
    assert ngrams.top_characters(n).tolist() == list(map(top, documents))
    assert ngrams.repeated_characters(n).tolist() == list(map(repeated, documents))


@given(st.lists(st.none() | st.text("aB1 .'-:/\n…語", max_size=25), max_size=5))
def test_no_measure_depends_on_a_neighbour(texts):
    together = Documents(pa.array(texts, pa.string()))
    alone = [Documents(pa.array([text], pa.string())) for text in texts]
    for rule in (rule for rules in RULES.values() for rule in rules.values() if rule.measure):
        assert rule.measure(together).tolist() == [rule.measure(each)[0] for each in alone]


def test_a_row_goes_if_any_column_breaks_a_rule():
    kernel = FilterDocuments(rules=list(RULES)).kernel(("encoder", "decoder"))
    rows, tally = run(kernel, batch_of(encoder=["x", GOOD, GOOD], decoder=[GOOD, "x", GOOD + "\nHome"]), 1)
    assert (values(rows, "decoder"), tally.dropped) == ([GOOD], {"too_few_words": 2})
    assert filtered(["x"], rules=list(RULES))[0] == filtered([], rules=list(RULES))[0] == []


def test_agreement_with_datatrove(corpora):
    verdicts = json.loads((Path(__file__).parent / "datatrove.json").read_text())["kept"]
    sets, step = damaged_documents(corpora), 1 if FULL else 3
    for rules in RULES:
        for damages, every in ((["none"], 1), (sets.keys() - {"none"}, step)):
            own = by_sparkseq([rules], [text for damage in damages for text in sets[damage][::every]])
            peer = "".join(verdicts[rules][damage][::every] for damage in damages)
            agreed = sum((text is None) == (kept == "0") for text, kept in zip(own, peer, strict=True))
            assert agreed >= 0.97 * len(own), (rules, damages)


def test_text_that_the_rules_do_not_suit_gets_a_warning(corpora):
    def warnings(*languages, **options):
        texts = []
        for language in languages:
            with gzip.open(
                corpora / f"bench/mono/debian-handbook.{language}.gz", "rt", encoding="utf-8"
            ) as file:
                texts += file.readlines()[:200]
        return [finding.code for finding in filtered(texts, **options)[1].take_warnings()]

    assert warnings("en-US") == warnings(*["en-US"] * 5, "de-DE") == []
    for language in ("de-DE", "fr-FR", "nb-NO", "ru-RU"):
        assert warnings("en-US", language) == warnings(language, rules="c4") == ["not_english"]
    assert warnings("de-DE", limits={"few_stop_words": False}) == []
    assert warnings("de-DE", split="test") == []
    for language in ("ja-JP", "zh-CN"):
        assert warnings(language, rules="fineweb") == ["unspaced_script"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": []}, "one or more of gopher_quality"),
        ({"rules": ["c4", "c4"]}, "each once"),
        ({"rules": "finweb"}, "Did you mean 'fineweb'"),
        ({"limits": {"too_few_word": 3}}, "Did you mean 'too_few_words'"),
        ({"limits": {"short_lines": 0.5}}, "It belongs to fineweb"),
        ({"limits": {"bullet_lines": 90}}, "a share from 0 to 1, such as 0.9"),
        ({"limits": {"too_few_words": -1}}, "a number from 0 up"),
        ({"rules": "c4", "limits": {"curly_bracket": 2}}, "no threshold"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ConfigError, match=message):
        FilterDocuments(**options)
