import collections
import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparkseq as ss
from sparkseq.ops.combine._shares import Outcome, apportion_within
from tests.ops.running import table, values
from tests.support.pipelines import assert_balances

TEXT = ss.read_text("a.txt")
TOKENS = TEXT.train_vocab(vocab_size=500).tokenize(keep_text=True)


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("no tokens to count", lambda: TEXT.mix(by="text", temperature=2, unit="tokens")),
        ("needs unit: tokens", lambda: TOKENS.mix(by="text", tokens=5)),
        ("Give the budget in 'tokens'", lambda: TOKENS.mix(by="text", rows=5, unit="tokens")),
        ("'max_repeats' must be at least 1", lambda: TEXT.mix(by="text", rows=5, max_repeats=0)),
    ],
)
def test_a_mistake_is_explained(message, build):
    with pytest.raises(ss.ConfigError, match=message):
        build()


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 500)), min_size=1, max_size=5),
    st.integers(1, 3000),
    st.sampled_from([1, 1.5, 4]),
)
def test_what_a_group_may_not_give_falls_to_the_others(groups, budget, repeats):
    weights, sizes = ({str(n): group[side] for n, group in enumerate(groups)} for side in (0, 1))
    most = {group: int(size * repeats) if weights[group] else 0 for group, size in sizes.items()}
    low, high = Fraction(0), Fraction(4000)  # raises one level for all groups until the budget is spent
    for _ in range(30):
        level = (low + high) / 2
        low, high = (
            (level, high) if sum(min(level * weights[g], most[g]) for g in most) < budget else (low, level)
        )
    counts = apportion_within(weights, budget, sizes, repeats)
    assert sum(counts.values()) == min(budget, sum(most.values()))
    assert all(counts[g] <= most[g] and abs(counts[g] - min(high * weights[g], most[g])) < 1 for g in most)


def test_each_kind_of_miss_has_its_warning():
    def misses(due, given, weights=None):
        outcome = Outcome(
            "tokens", 1000, {"a": "A", "b": "B"}, {}, *(dict(zip("ab", x, strict=True)) for x in (due, given))
        )
        return " ".join(outcome.misses(weights))

    assert misses((700, 300), (690, 300), {"a": 7, "b": 3}) == misses((500, 500), (500, 500)) == ""
    assert "A gives only 689 of its 700 tokens" in misses((700, 300), (689, 300))
    assert "holds A to 50% of the tokens, where its weight asks for 70%" in misses(
        (500, 500), (500, 500), {"a": 7, "b": 3}
    )
    assert "allows only 900 of the 1,000 tokens" in misses((600, 300), (600, 300))


def test_shares_are_of_tokens_on_any_partitioning(spark, tmp_path):
    rng = random.Random(0)
    lengths = {"short": (3000, 1, 20), "long": (150, 20, 900), "rare": (10, 30, 31), "unwanted": (5, 9, 9)}
    rows = [
        (name, "train", [1] * rng.randint(low, high), [1, 1])
        for name, (count, low, high) in lengths.items()
        for _ in range(count)
    ]
    rows += [("short", "train", None, None), ("blank", "train", [], []), ("long", "test", [1] * 999, [])]
    rare = sum(len(row[2]) + 2 for row in rows if row[0] == "rare")

    def mixed(partitions):
        plan = table(
            spark,
            "source string, split string, encoder_ids array<int>, decoder_ids array<int>",
            rows,
            partitions,
        )
        weights = {"short": 7, "long": 3, "rare": 10, "unwanted": 0}
        return plan.mix(by="source", weights=weights, unit="tokens", tokens=60_000 + 3 * rare, max_repeats=3)

    dataset = mixed(3).write(tmp_path / "out", spark=spark, shuffle=False)
    tokens, copies = collections.Counter(), collections.defaultdict(collections.Counter)
    for row in dataset.rows("train"):
        tokens[row["source"]] += len(row["encoder_ids"] or []) + len(row["decoder_ids"] or [])
        copies[row["source"]][row["id"]] += 1
    assert 42_000 - 3 < tokens["short"] <= 42_000 and 18_000 - 60 < tokens["long"] <= 18_000
    assert {name: set(each.values()) for name, each in copies.items()} == {
        "short": {1, 2},
        "long": {1},
        "rare": {3},
    }
    assert values(dataset, "test", "id") == [len(rows) - 1]
    assert_balances(dataset)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert f"gives {3 * rare} tokens (1.6%), which is 3.00 times the {rare} that it has" in page
    assert all(f"gives {tokens[name]:,} tokens" in page for name in ("short", "long"))
    assert "share_missed" in dataset.manifest["warning_codes"]
    again = [row["id"] for row in mixed(1).iterator(spark=spark) if row["split"] == "train"]
    assert again == values(dataset, "train", "id")


def test_nodes_are_named_and_padding_is_not_counted(spark, tmp_path):
    short, long = (table(spark, "text_ids array<int>", [([1] * size,)] * 40) for size in (2, 10))
    nodes = [node.pad(length=16, value=0) for node in (short, long)]
    dataset = ss.mix(nodes=nodes, weights=[1, 1], unit="tokens").write(tmp_path / "out", spark=spark)
    assert collections.Counter(values(dataset, "train", "text_length")) == {2: 120, 10: 24}
    assert [note.partition(": ")[2] for note in dataset.manifest["notes"]] == [
        "from_dataframe gives 240 tokens (50%), which is 3.00 times the 80 that it has.",
        "from_dataframe_2 gives 240 tokens (50%), which is 0.60 times the 400 that it has.",
    ]
    assert dataset.manifest["warnings"] == []
