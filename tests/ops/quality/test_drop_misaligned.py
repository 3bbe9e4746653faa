import gzip
import itertools

import pytest

import sparkseq as ss
from sparkseq.engine.cache.keys import step_keys
from sparkseq.ops.quality import drop_misaligned
from sparkseq.plan.tree import Tree
from tests.engine.read.test_shifted_rows import VOICES
from tests.engine.read.test_shifts import shifted
from tests.ops.running import table
from tests.support.pipelines import assert_balances, made_up_pairs, paired, pairs_of, step_of, write_lines


def slipped(lines, start, stop):
    """As if line `start` were lost, and one added at `stop`."""
    return [*lines[:start], *lines[start + 1 : stop], "extra", *lines[stop:]]


def findings(dataset):
    return list(zip(dataset.manifest["warning_codes"], dataset.manifest["warnings"], strict=True))


def test_a_shift_of_500_lines_in_20000_real_pairs(spark, tmp_path, corpora):
    encoder, decoder = (
        gzip.decompress((corpora / n).read_bytes()).decode().split("\n")[:20_000] for n in VOICES
    )
    decoder = slipped(decoder, 12_345, 12_845)
    plan = paired(tmp_path, encoder, decoder).normalize().drop_misaligned().select(["decoder"])
    dataset = plan.write(tmp_path / "out", shuffle=False)
    lost = step_of(dataset, "drop_misaligned")["dropped"]["misaligned"]
    start = (
        int(step_of(dataset, "drop_misaligned")["examples"]["misaligned"][0]["origin"][0].split(":")[1]) - 1
    )
    assert [dataset.trace("train", row)[0]["line"] for row in (start - 1, start)] == [start, start + lost + 1]
    bad = len(set(range(start, start + lost)).intersection(range(12_345, 12_845)))
    assert bad >= 0.9 * 500 and lost - bad <= 0.02 * 19_500
    [note] = dataset.manifest["notes"]
    assert f"{lost} lines between line {start + 1:,} and line {start + lost:,} of" in note
    assert "1 row earlier" in note and findings(dataset) == []
    assert_balances(dataset)


def test_files_splits_and_quarantine(spark, tmp_path):
    """The first shift crosses the edge of a chunk, and the second ends with its file."""
    edge = drop_misaligned._CHUNK
    pairs = list(zip(*made_up_pairs(edge + 4000), strict=True))
    ends = itertools.pairwise(
        [0, edge + 1000, edge + 2000, edge + 2500, edge + 3000, edge + 3500, edge + 4000]
    )
    changes = {
        "1.train": lambda lines: slipped(lines, edge - 460, edge + 40),
        "2.train": lambda lines: shifted(lines, 600, 100),
        "3.train": lambda lines: ["a\tb", *lines[1:]],
        "4.train": lambda lines: lines[::-1],
        "5.test": lambda lines: shifted(lines, 0),
        "6.dev": lambda lines: shifted(lines, 0),
    }
    for (name, change), (start, stop) in zip(changes.items(), ends, strict=True):
        encoder, decoder = zip(*pairs[start:stop], strict=True)
        write_lines(
            tmp_path / f"in/{name}.tsv",
            ["encoder\tdecoder", *map("\t".join, zip(encoder, change(decoder), strict=True))],
        )
    source = ss.read_csv(tmp_path / "in/?.{split}.tsv", on_error="quarantine")
    dataset = source.drop_misaligned(splits=["train", "dev"]).dedup().write(tmp_path / "out", shuffle=False)
    kept = {int(row["encoder"].split()[0][1:]) for row in dataset.rows()}
    lost = set(range(edge + 3000)) - kept - {edge + 2000}
    planted = {*range(edge - 460, edge + 40), *range(edge + 1600, edge + 2000)}
    assert len(lost ^ planted) <= 15 and max(lost) == edge + 1999
    assert [len(list(dataset.rows(split))) for split in ("test", "dev")] == [500, 0]
    assert step_of(dataset, "drop_misaligned")["dropped"] == {"misaligned": len(lost) + 500}
    assert_balances(dataset)
    found = findings(dataset)
    for code, words in [
        ("alignment_unchecked", "4.train.tsv,"),
        ("misaligned", "4.train.tsv"),
        ("misaligned", "in 500 rows, first at"),
    ]:
        assert any(code == own and words in text for own, text in found), found
    assert not any("1.train" in text or "2.train" in text for _, text in found)


def test_a_table_with_nulls_in_any_partitions(spark):
    encoder, decoder = made_up_pairs(1500)
    rows = [
        (None if n % 50 == 7 else a, b)
        for n, (a, b) in enumerate(zip(encoder, slipped(decoder, 500, 900), strict=True))
    ]
    plan = table(spark, "a string, b string", rows, partitions=5).drop_misaligned(columns=["a", "b"])
    lost = set(range(1500)) - {row["id"] for row in plan.iterator()}
    assert len(lost ^ set(range(500, 900))) <= 10


def test_a_filter_before_it_cannot_hide_a_shift(spark, tmp_path):
    encoder, decoder = made_up_pairs(1000)
    pairs = paired(tmp_path, encoder, shifted(decoder, 500))
    dataset = pairs.where("false").drop_misaligned().write(tmp_path / "out")
    assert pairs_of(dataset.rows()) == [] and "misaligned" in dataset.manifest["warning_codes"]


def test_a_stage_that_did_not_look_for_shifts_is_not_reused_where_one_must():
    pairs = ss.read_tmx("a.tmx", "en", "de").normalize()
    mended, filtered, plain = (
        step_keys(tree := Tree(plan._node), [None] * len(tree.steps), None)[1]
        for plan in (pairs.drop_misaligned(), pairs.dedup().drop_misaligned(), pairs.dedup())
    )
    assert mended.so_far != plain.so_far == filtered.so_far


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda pairs: pairs.drop_misaligned(columns=["encoder"]), "two columns"),
        (lambda pairs: pairs.swap(both=True).drop_misaligned(), "repeated or reordered"),
        (lambda pairs: pairs.train_vocab(500).tokenize().drop_misaligned(), "before tokenize"),
        (lambda pairs: pairs.drop_misaligned(splits=["test"]), "no split 'test'"),
        (lambda _: ss.read_table("pairs").drop_misaligned(), "no order"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(ss.ConfigError, match=words):
        make(ss.read_tmx("a.tmx", "en", "de"))
