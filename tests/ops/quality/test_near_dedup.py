import collections
import gzip
import itertools
import json
import random

import pytest

import sparkseq as ss
from sparkseq.ops.quality.near_dedup import _candidates
from tests.ops.running import table, values
from tests.support.pipelines import assert_balances, paired, source, step_of
from tests.support.text_oracles import shingle_set
from tests.vocab.models import trained

TEXT = ss.read_text("a.txt")
PAIRS = ss.merge(encoder=[TEXT], decoder=[ss.read_text("b.txt")])


def words(name, count=60):
    return " ".join(f"{name}{number}" for number in range(count))


def best_earlier(texts):
    """For each text, its highest similarity to one before it."""
    sets, holders, best = list(map(shingle_set, texts)), collections.defaultdict(list), []
    for row, shingles in enumerate(sets):
        shared = collections.Counter(itertools.chain.from_iterable(holders[each] for each in shingles))
        best.append(
            max((n / (len(shingles) + len(sets[other]) - n) for other, n in shared.items()), default=0)
        )
        for shingle in shingles:
            holders[shingle].append(row)
    return best


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("from 0.1 to 1, but is 80", lambda: TEXT.near_dedup(threshold=80)),
        ("'ngram' must be at least 1", lambda: TEXT.near_dedup(ngram=0)),
        ("undo the up-sampling", lambda: TEXT.mix(by="text", temperature=2).near_dedup()),
        ("no split 'tset'", lambda: TEXT.split(test=0.1).near_dedup(splits="tset")),
        ("Text steps go before tokenize", lambda: TEXT.train_vocab(vocab_size=99).tokenize().near_dedup()),
        ("by encoder, decoder, but a node in 'against' by text", lambda: PAIRS.near_dedup(against=TEXT)),
        (
            "in a node of 'against', no column",
            lambda: TEXT.near_dedup(against=TEXT.select(columns={"q": "text"})),
        ),
    ],
)
def test_a_mistake_is_explained(message, build):
    with pytest.raises(ss.ConfigError, match=message):
        build()


def test_who_stays_and_whom_a_dropped_row_names(spark, tmp_path):
    rows = [
        (words("a"), "train", False),  # gives way to the held-out row at the end
        (words("b"), "train", True),
        (words("b").upper() + " more!", "train", False),
        (words("c") + " tail", "train", False),  # is in the benchmark
        (words("d", 12), "train", True),
        (words("d", 14), "train", False),  # 8 of 10 shingles: just the threshold
        (words("e", 11), "train", True),
        (words("e", 13), "train", True),  # 7 of 9
        *((text, "train", True) for text in ["yes", "no", "yes no", " ", " ", "", "", ":)", ":("]),
        ("Yes.", "train", False),
        ("京都は日本の古い都で、多くの寺と神社があり、毎年たくさんの観光客が訪れる", "train", True),
        ("京都は日本の古い都で多くの寺と神社があり毎年たくさんの観光客が訪れます", "train", False),
        (words("f"), "validation", False),  # may go, but only for another held-out row
        (words("f") + " tail", "test", True),
        (words("f") + " tail", "test", True),
        (words("a") + " tail", "validation", True),
    ]
    path = tmp_path / "rows.jsonl"
    path.write_text(
        "".join(json.dumps({"n": n, "text": r[0], "split": r[1]}) + "\n" for n, r in enumerate(rows))
    )
    benchmark = source(tmp_path / "benchmark.txt", ["other", words("c")]).select(columns={"question": "text"})
    plan = ss.read_jsonl(path).near_dedup(against=[benchmark["question"]], splits=["train", "validation"])
    dataset = plan.write(tmp_path / "out", spark=spark, report_examples=False)
    kept = sorted(n for split in dataset.splits for n in values(dataset, split, "n"))
    assert kept == [n for n, row in enumerate(rows) if row[2]]
    entry = step_of(dataset, "near_dedup")
    assert (entry["rows_in"], entry["dropped"]) == (len(rows), {"near_duplicate": 7})
    assert [(each["origin"], each["match"]) for each in entry["examples"]["near_duplicate"]] == [
        ([f"{path}:1"], f"{path}:{len(rows)}"),
        ([f"{path}:3"], f"{path}:2"),
        ([f"{path}:4"], f"{tmp_path}/benchmark.txt:2"),
    ]
    assert "matches benchmark.txt:2" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert_balances(dataset)


def test_pairs_their_mirrors_and_crowded_buckets(spark, tmp_path):
    """Each page shares two thirds with all others, so that its copy is far from it in their buckets."""
    pages = [f"{words('menu', 200)} {words(f'p{number}x', 45)}" for number in range(150)]
    boilerplate = [f"{words('licence', 100)} year{number % 200}" for number in range(600)]
    encoder = [*pages, *(page + " tail" for page in pages), *boilerplate]
    plan = paired(tmp_path, encoder, ["Seite"] * len(encoder)).swap(both=True).near_dedup()
    kept = [*pages, boilerplate[0]]
    assert [(row["encoder"], row["decoder"]) for row in plan.iterator(spark=spark)] == [
        pair for text in kept for pair in [(text, "Seite"), ("Seite", text)]
    ]


def test_a_shared_system_prompt_makes_no_conversations_alike(spark):
    asked = [words("a", 30), words("b", 30), words("a", 31), words("c", 30)]
    rows = [([("system", words("rule", 500)), ("user", text), ("assistant", None)],) for text in asked]
    talks = table(spark, "messages array<struct<role string, content string>>", [*rows, (None,)])
    assert [row["id"] for row in talks.near_dedup().iterator(spark=spark)] == [0, 1, 3, 4]


def test_a_bucket_gives_a_few_pairs_a_row_and_exact_copies_one(spark):
    rows = spark.range(6000).selectExpr(
        "id as _ss_rank", "least(id, 2999) as whole", "array(1L, 2L) as bands"
    )
    assert _candidates(rows).distinct().count() == (1 + 2 + 3 + 4 * 2996) + 3000


def test_against_earlier_datasets_of_packed_ids_or_of_nothing(spark, tmp_path):
    first = source(tmp_path / "a.txt", [words("a"), words("b")]).tokenize(vocab=trained())
    first.pack(length=1024).write(tmp_path / "day1", spark=spark)
    before = [ss.read_dataset(tmp_path / name, allow_empty=True) for name in ("day0", "day1")]
    today = source(tmp_path / "b.txt", [words("b", 62), words("c"), words("a", 58)]).near_dedup(
        against=before
    )
    assert [row["text"] for row in today.iterator(spark=spark)] == [words("c")]


def test_no_rows(spark, tmp_path):
    plan = source(tmp_path / "a.txt", ["a", "a"]).where(condition="false").near_dedup()
    assert list(plan.iterator(spark=spark)) == []


@pytest.mark.slow
def test_near_copies_planted_in_real_documents(spark, corpora):
    rng = random.Random(0)
    texts = [json.loads(line)["text"] for line in (corpora / "web/c4_demo.jsonl").read_bytes().splitlines()]
    for language in ("en", "ja"):
        with gzip.open(corpora / f"bench/kyoto/kyoto.{language}.gz", "rt", encoding="utf-8") as file:
            texts += ["".join(next(file) for _ in range(rng.randint(3, 60))) for _ in range(600)]
    for text in list(texts):
        units, rate = (
            text.split(" ") if text.count(" ") > len(text) / 20 else list(text),
            rng.random() ** 3 / 5,
        )
        edited = (f"x{rng.randrange(10**6)}" if rng.random() < rate else unit for unit in units)
        texts.append(" ".join(edited))
    rng.shuffle(texts)
    plan = table(spark, "text string", [(text,) for text in texts], partitions=5).near_dedup()
    kept, best = {row["id"] for row in plan.iterator(spark=spark)}, best_earlier(texts)
    gone = {}
    for low, high in ((0, 0.6), (0.6, 0.75), (0.75, 0.8), (0.8, 0.85), (0.85, 0.9), (0.9, 1.01)):
        gone[low] = [row not in kept for row, found in enumerate(best) if low <= found < high]
        print(f"{low} to {high}: {sum(gone[low])} of {len(gone[low])} dropped")
    assert len(gone[0.9]) > 300 and sum(gone[0.9]) >= 0.99 * len(gone[0.9])
    assert sum(0.3 < found <= 0.6 for found in best) > 200
    assert all(row in kept for row, found in enumerate(best) if found <= 0.6)
