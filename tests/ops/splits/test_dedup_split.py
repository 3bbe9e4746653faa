import random
import unicodedata
from collections import Counter

import pytest

import sparkseq as ss
from tests.support.pipelines import assert_balances, paired, pairs_of, source, step_of


def loosely(text):
    return "".join(c for c in text.lower() if unicodedata.category(c)[0] not in "PZ" and not c.isspace())


@pytest.mark.parametrize("loose", [False, True])
def test_dedup_agrees_with_a_set(spark, tmp_path, loose):
    rng = random.Random(1)
    spellings = ["Tag", "tag", "T ag!", "«tag»", "日本。", "日本", "", "a+b", "ab"]
    splits = {
        name: [tuple(rng.choices(spellings, k=2)) for _ in range(n)]
        for name, n in (("train", 300), ("test", 12))
    }
    nodes = [
        paired(tmp_path / name, *zip(*rows, strict=True)).assign_split(name) for name, rows in splits.items()
    ]
    dataset = ss.concat(nodes).dedup(loose=loose).write(tmp_path / "out", shuffle=False)

    def identity(pair):
        return tuple(map(loosely, pair)) if loose else pair

    seen, expected = set(map(identity, splits["test"])), []
    for pair in splits["train"]:
        if identity(pair) not in seen:
            seen.add(identity(pair))
            expected.append(pair)
    assert pairs_of(dataset.rows("train")) == expected
    assert pairs_of(dataset.rows("test")) == splits["test"]
    assert step_of(dataset, "dedup")["dropped"] == {"duplicate": 300 - len(expected)}
    assert len(step_of(dataset, "dedup")["examples"]["duplicate"]) == 3
    assert_balances(dataset)


def test_dedup_tells_where_a_null_or_a_boundary_is(spark):
    rows = [(0, "a", None), (1, None, "a"), (2, "ab", "c"), (3, "a", "bc"), (4, "a", None)]
    frame = ss.from_dataframe(spark.createDataFrame(rows, "id int, encoder string, decoder string"), key="id")
    assert [row["id"] for row in frame.dedup().iterator()] == [0, 1, 2, 3]


def test_split_keeps_spellings_together_and_rows_where_they_were(spark, tmp_path):
    lines = [form.format(n) for n in range(2000) for form in ("sentence {}", "Sentence  {}!")]
    rows = list(source(tmp_path / "a", lines).split(validation=0.1, test=0.2).iterator())
    assert [row["text"] for row in rows] == lines
    assert [row["split"] for row in rows[::2]] == [row["split"] for row in rows[1::2]]
    shares = {name: count / len(rows) for name, count in Counter(row["split"] for row in rows).items()}
    assert shares == pytest.approx({"train": 0.7, "validation": 0.1, "test": 0.2}, abs=0.03)

    fewer = list(source(tmp_path / "b", lines[1000:]).split(test=0.2).iterator())
    assert [row["split"] == "test" for row in fewer] == [row["split"] == "test" for row in rows[1000:]]


def test_a_counted_split_takes_whole_groups_and_leaves_a_given_test_set(spark, tmp_path):
    lines = [f"group {n // 3}" for n in range(300)]
    given = source(tmp_path / "t", ["t1", "t0"]).assign_split("test")
    plan = ss.concat([source(tmp_path / "a", lines), given])
    dataset = plan.split(validation_rows=10).write(tmp_path / "out")
    assert sorted(Counter(row["text"] for row in dataset.rows("validation")).values()) == [3, 3, 3, 3]
    assert [row["text"] for row in dataset.rows("test")] == ["t1", "t0"]
    with pytest.raises(ss.DataError, match="only 300 rows"):
        plan.split(validation_rows=200, test_rows=200).write(tmp_path / "none")


def test_a_pair_and_its_mirror_share_a_split(spark, tmp_path):
    plan = paired(tmp_path, [f"e{n}" for n in range(100)], [f"d{n}" for n in range(100)])
    rows = list(plan.swap(both=True).split(test=0.3).iterator())
    assert list(plan.assign_split("train").swap(both=True).split(test=0.3).iterator()) == rows
    assert {row["split"] for row in rows} == {"train", "test"}
    assert len({(row["encoder"][1:], row["split"]) for row in rows}) == 100


def test_splits_may_come_with_the_data(spark, tmp_path):
    source(tmp_path / "in/train.txt", ["a", "b"]), source(tmp_path / "in/dev.txt", ["b"])
    dataset = ss.read_text(f"{tmp_path}/in/{{split}}.txt").dedup().write(tmp_path / "out")
    assert {name: list(dataset.rows(name)) for name in dataset.splits} == {
        "train": [{"text": "a"}],
        "dev": [{"text": "b"}],
    }
    with pytest.raises(ss.DataError, match=r"dev\.txt:1: column 'split' holds '\.\./b'"):
        ss.read_text(tmp_path / "in/dev.txt").format("split", "../{text}").write(tmp_path / "bad")


def test_dedup_compares_a_side_that_is_tokenized_already(spark, tmp_path):
    plan = paired(tmp_path, ["a"] * 3, ["x", "y", "x"]).train_vocab(vocab_size=264, model_type="char")
    assert len(list(plan.tokenize(columns="decoder").dedup().iterator())) == 2


def test_a_held_out_split_that_may_lose_rows_is_still_kept_out_of_train(spark, tmp_path):
    lines = {"train": ["a", "b", "c"], "validation": ["a", "b"], "test": ["a"]}
    plan = ss.concat([source(tmp_path / name, own).assign_split(name) for name, own in lines.items()])
    rows = plan.decontaminate(splits=["train", "validation"]).iterator()
    assert [(row["split"], row["text"]) for row in rows] == [
        ("train", "c"),
        ("validation", "b"),
        ("test", "a"),
    ]
