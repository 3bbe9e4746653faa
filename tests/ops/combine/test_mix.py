import collections

import pytest

import sparkseq as ss
from sparkseq.ops.combine.mix import Mix
from tests.ops.running import ledger, table, values

QUOTED = 'it\'s "é"'
ROWS = [("big", "train")] * 8100 + [("big", "test"), (None, "test")] + [(QUOTED, "train")] * 100


def mixed(spark, path, partitions, seed):
    source = table(spark, "lang string, split string", ROWS, partitions)
    plan = source.mix(by="lang", temperature=2, rows=2500, seed=seed)
    return plan.write(path, shuffle=False, spark=spark)


def test_mix_by_temperature_is_exact_and_repeats(spark, tmp_path):
    dataset = mixed(spark, tmp_path / "a", partitions=1, seed=0)
    ids = values(dataset, "train", "id")
    assert collections.Counter(values(dataset, "train", "lang")) == {"big": 2250, QUOTED: 250}
    copies = collections.Counter(ids)
    assert collections.Counter(copies.values()) == {1: 2250, 2: 50, 3: 50}
    assert 1000 < sum(number < 4050 for number in ids) < 1250  # drawn from the whole group
    assert values(dataset, "test", "id") == [8100, 8101]
    (entry,) = ledger(dataset, "mix")
    assert (entry["dropped"], entry["added"], entry["rows_out"]) == ({"downsampled": 5850}, 150, 2502)

    assert values(mixed(spark, tmp_path / "b", partitions=3, seed=0), "train", "id") == ids
    assert values(mixed(spark, tmp_path / "c", partitions=1, seed=1), "train", "id") != ids


def test_mix_nodes_by_weight_and_then_again(spark, tmp_path):
    source = table(spark, "text string", [("abc"[number % 3],) for number in range(3000)])
    a, b, c = (source.where(condition=f"text = '{letter}'") for letter in "abc")
    plan = ss.mix(nodes=[a, b, c, c.assign_split(name="test")], weights=[1, 2, 0, 0], rows=1500)
    dataset = plan.mix(by="text", weights={"a": 1, "b": 1}, rows=500).write(tmp_path / "out", spark=spark)
    first, _ = ledger(dataset, "mix")
    assert (first["dropped"], first["added"], first["rows_out"]) == ({"downsampled": 1500}, 0, 2500)
    assert collections.Counter(values(dataset, "train", "text")) == {"a": 250, "b": 250}
    assert values(dataset, "test", "id") == list(range(2, 3000, 3))


def test_a_null_group_is_refused(spark, tmp_path):
    plan = table(spark, "lang string", [("a",), (None,)]).mix(by="lang", temperature=2)
    with pytest.raises(ss.DataError, match="null in 1 training rows"):
        plan.write(tmp_path / "out", spark=spark)


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"deu": 1}, r"without a weight: \['fra'\]"), ({"deu": 1, "fra": 1, "frr": 1}, "Did you mean 'fra'")],
)
def test_weights_must_match_the_data(weights, message):
    with pytest.raises(ss.DataError, match=message):
        Mix(by="lang", weights=weights)._targets({"deu": 5, "fra": 5}, previewing=False)


def test_a_preview_mixes_the_groups_that_it_has_seen():
    mix = Mix(by="lang", weights={"deu": 1, "fra": 1}, rows=10**9)
    assert mix._targets({"deu": 5}, previewing=True) == {"deu": 5}
