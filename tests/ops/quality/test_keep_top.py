import collections
import math
import random

import pytest

import sparkseq as ss
from tests.ops.running import table, values
from tests.support.pipelines import step_of

TEXT = ss.read_text("a.txt")
SCORED = TEXT.compute(column="score", expression="length(text)")


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("either 'fraction' or 'rows'", lambda: SCORED.keep_top("score")),
        ("either 'fraction' or 'rows'", lambda: SCORED.keep_top("score", fraction=0.5, rows=3)),
        ("at most 1, but is 30", lambda: SCORED.keep_top("score", fraction=30)),
        ("'rows' must be at least 1", lambda: SCORED.keep_top("score", rows=0)),
        ("no column 'lang'", lambda: SCORED.keep_top("score", rows=1, per="lang")),
        ("must hold numbers, dates or times, but is text", lambda: TEXT.keep_top("text", rows=1)),
    ],
)
def test_a_mistake_is_explained(message, build):
    with pytest.raises(ss.ConfigError, match=message):
        build()


def test_a_fraction_of_each_group_and_split_with_ties_nulls_and_nan(spark, tmp_path):
    rng, scores = random.Random(0), [None, math.nan, math.inf, -math.inf, 0.0, -0.0, *range(-20, 2)]
    rows = [("a", "train", float(number % 50)) for number in range(100)]  # 0.07 * 100 is over 7 in floats
    rows += [("unscored", "train", score) for score in [math.nan, None] * 10] + [("alone", "train", -1.0)]
    for _ in range(600):
        score = rng.choice(scores)
        rows.append((rng.choice(["b", "", None]), rng.choice(["train", "validation", "test"]), score))
    rows = [(group, split, score if score is None else float(score)) for group, split, score in rows]
    plan = table(spark, "lang string, split string, score double", rows, partitions=3)
    plan = plan.keep_top("score", fraction=0.07, per="lang", splits=["train", "validation"])
    dataset = plan.write(tmp_path / "out", spark=spark, shuffle=False)

    groups, expected, missing = collections.defaultdict(list), [], 0
    for number, (group, split, score) in enumerate(rows):
        is_missing = score is None or math.isnan(score)
        groups[group, split].append((is_missing, 0 if is_missing else -score, number))
        missing += is_missing and split != "test"
    for (_, split), members in groups.items():
        kept = len(members) if split == "test" else -(-len(members) * 7 // 100)
        expected += [number for *_, number in sorted(members)[:kept]]
    assert sorted(n for split in dataset.splits for n in values(dataset, split, "id")) == sorted(expected)
    assert step_of(dataset, "keep_top")["dropped"] == {"low_score": len(rows) - len(expected)}
    assert dataset.manifest["warning_codes"] == ["missing_score"]
    assert f"in {missing} rows" in dataset.manifest["warnings"][0]


def test_large_integers_and_rows_that_share_a_position(spark):
    plan = table(spark, "score array<bigint>", [([2**62, 2**62 + 1, 2**62],), ([2**62 + 1, 2**62],)])
    rows = plan.explode(column="score").keep_top("score", rows=3).iterator(spark=spark)
    assert [(row["id"], row["score"] - 2**62) for row in rows] == [(0, 0), (0, 1), (1, 1)]
