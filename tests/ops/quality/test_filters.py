import collections
import random

import pytest

from tests.ops.running import ledger, table, values
from tests.support import text_oracles as oracles

LENGTHS = [
    {"unit": "chars", "min": 2, "max": 13},
    {"unit": "words", "min": 1, "max": 4, "max_ratio": 2},
]


@pytest.mark.parametrize("after_a_kernel", [False, True])
def test_filter_length(spark, tmp_path, after_a_kernel):
    choose = random.Random(0)

    def text():
        return "".join(choose.choices("abcd😀  \t\xa0\u3000\x1f\u200b", k=choose.randrange(16)))

    rows = [
        (text(), text(), [1] * choose.randrange(5), choose.choice(["train"] * 4 + ["test"]))
        for _ in range(300)
    ]
    rows += [(None, "ab", [1], "train"), ("ab", "ab", None, "train"), (None, None, None, "test")]
    rows += [("これは日本語の文章です。", "a b c", [1], "train")] * 10
    plan = table(spark, "encoder string, decoder string, ids array<int>, split string", rows)
    if after_a_kernel:
        plan = plan.format(column="note", template="")
    for options in LENGTHS:
        plan = plan.filter_length(**options)
    plan = plan.filter_length(unit="tokens", columns=["ids"], max={"ids": 3})
    dataset = plan.write(tmp_path / "out", shuffle=False, spark=spark)

    kept = {number: row for number, row in enumerate(rows) if row[3] == "train"}
    steps = [
        (slice(0, 2), LENGTHS[0]),
        (slice(0, 2), LENGTHS[1]),
        (slice(2, 3), {"unit": "tokens", "max": 3}),
    ]
    for entry, (sides, options) in zip(ledger(dataset, "filter_length"), steps, strict=True):
        faults = {number: oracles.length_fault(row[sides], **options) for number, row in kept.items()}
        assert entry["dropped"] == collections.Counter(filter(None, faults.values()))
        kept = {number: row for number, row in kept.items() if not faults[number]}
    assert values(dataset, "train", "id") == list(kept) != []
    assert values(dataset, "test", "id") == [number for number, row in enumerate(rows) if row[3] == "test"]
    assert ledger(dataset, "filter_length")[2]["limits"] == {"ids": 3}
    assert any("no spaces between words" in warning for warning in dataset.manifest["warnings"])


def test_decontaminate_against_the_held_out_splits(spark, tmp_path):
    rows = [
        ("Good morning.", "Guten Morgen.", "test"),
        ("", None, "test"),
        ("Thank you.", "Danke.", "validation"),
        ("Thank you.", "Danke.", "test"),
        ("GOOD  morning!", "Moin.", "train"),
        ("Guten Morgen", "Good morning", "train"),
        ("Merci.", "thank-you", "train"),
        ("Good morning to you.", "Dir einen guten Morgen.", "train"),
        ("", "…", "train"),
        (None, "Danke schön.", "train"),
        ("Thank", "you", "train"),
    ]
    source = table(spark, "encoder string, decoder string, split string", rows)
    dataset = source.decontaminate().write(tmp_path / "out", shuffle=False, spark=spark)
    assert [values(dataset, split, "id") for split in ("test", "validation", "train")] == [
        [0, 1, 3],
        [2],
        [7, 8, 9, 10],
    ]
    assert ledger(dataset, "decontaminate")[0]["dropped"] == {"overlap": 3}


def test_decontaminate_by_runs_of_words_against_other_nodes(spark, tmp_path):
    choose = random.Random(1)

    def texts(count, shortest=0):
        words = ["The", "the", "cat,", "sat", "on-", "mat.", "é", "猫が", "好き", "$5", "--"]
        return [" ".join(choose.choices(words, k=choose.randrange(shortest, 12))) for _ in range(count)]

    questions, sentences = texts(12), [*texts(5), "Short one"]
    long_row = " ".join(f"w{number}" for number in range(50_000))
    training = [*texts(200), "short, ONE", "a short one", None, long_row, f"{long_row} {texts(1, 8)[0]}"]
    sentences.append(training[-1][-40:])
    quiz = table(
        spark, "question string, answer string", [(question, "a short one") for question in questions]
    )
    others = [quiz["question"], table(spark, "text string", [(text,) for text in sentences])]
    plan = table(spark, "text string", [(text,) for text in training]).decontaminate(against=others, ngram=4)
    dataset = plan.write(tmp_path / "out", shuffle=False, spark=spark)

    held = oracles.fingerprints(questions + sentences, 4)
    kept = [number for number, text in enumerate(training) if not oracles.fingerprints([text], 4) & held]
    assert 50 < len(kept) < 190
    assert values(dataset, "train", "id") == kept
    (entry,) = ledger(dataset, "decontaminate")
    assert (entry["rows_in"], entry["rows_out"]) == (len(training), len(kept))
