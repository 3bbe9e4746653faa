"""Written datasets as a source, against the lines that they were made of."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
import sentencepiece

import sparkseq as ss
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import BRANCH, ORIGIN, POSITION
from sparkseq.dataset.format.sources import Sources
from sparkseq.dataset.read.examples import Form, examples
from sparkseq.dataset.read.shard_reader import ShardReader
from sparkseq.kernels.base import Tally
from sparkseq.kernels.sequences.pack import PackKernel
from sparkseq.kernels.sequences.truncate import Cut
from tests.dataset.builder import IDS, build, edit_manifest, table
from tests.support.pipelines import assert_balances, made_up_pairs, source

STORED = Path(__file__).parents[2] / "stored"
PAIRS, TALKS = STORED / "format_1", STORED / "format_2"


def read(root, wanted=None):
    """Without Spark: the examples of train, in the order of their places."""
    dataset = ss.load(root)
    form, start, shards = Form.of(dataset.manifest["columns"], wanted), 0, []
    for shard in dataset._shards("train"):
        shards.append((ShardReader(shard), start))
        start += shard.entry["rows"]
    rows = [row for each in examples(form, shards, origins=True) for row in pa.table(each).to_pylist()]
    assert len({(row[POSITION], row[BRANCH]) for row in rows}) == len(rows)
    return [{name: row[name] for name in (*form.names, ORIGIN)} for row in rows]


def sources(lines):
    files = Sources()
    files.add("a", lines)
    return files


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
@pytest.mark.parametrize("seed", range(5))
def test_packed_chunks_become_the_examples_again(tmp_path, strategy, seed):
    rng = random.Random(seed)
    sizes = [rng.choice([2, 3, 7, 8, 10, 16, 30]) for _ in range(60)]
    rows = [
        {
            "text_ids": [rng.randrange(99) for _ in range(size)],
            "text_loss": [1] * size,
            "tags": [f"{n}.{k}" for k in range(size)],
            "pair": [n, None],
            "name": rng.choice([None, f"row {n}"]),
            ORIGIN: n,
        }
        for n, size in enumerate(sizes)
    ]
    given = table(**{name: [row[name] for row in rows] for name in rows[0]})
    given = given.append_column(POSITION, given[ORIGIN]).append_column(BRANCH, pa.array([""] * len(rows)))
    column = SequenceColumn("text_ids", loss=True, followers=("tags",))
    kernel = PackKernel({column: Cut(8)}, strategy, "chunk")
    packed = pa.Table.from_batches(list(kernel.run(iter(given.to_batches()), Tally())))
    packed = packed.take(rng.sample(range(len(packed)), len(packed)))
    entries = {"text_ids": {"packed_length": 8, "loss": True}}
    build(tmp_path, packed, entries=entries, sources=sources(60), shard_rows=20, group_bytes=600)
    assert sorted(read(tmp_path), key=lambda row: row[ORIGIN]) == rows
    names = sorted(read(tmp_path, ["name"]), key=lambda row: row[ORIGIN])
    assert names == [{"name": row["name"], ORIGIN: row[ORIGIN]} for row in rows]


def test_padding_goes_unless_another_list_may_have_it_too(tmp_path):
    rows = table(text_ids=[[0, 5, 1], None], text_length=[2, None], labels=[[0, 3, 4], None])
    build(tmp_path, rows, entries={"text_ids": {"padded": "left"}})
    assert read(tmp_path, ["text_ids"]) == [{"text_ids": [5, 1], ORIGIN: 0}, {"text_ids": None, ORIGIN: 1}]
    assert read(tmp_path)[0] == {**rows.to_pylist()[0], ORIGIN: 0}


def test_a_list_that_was_added_after_pack_is_refused(tmp_path):
    rows = table(text_ids=[[5, 1, 6, 1]], text_segment_lengths=[[2, 2]], sizes=[[1, 2, 3]], total=[4])
    build(tmp_path, rows, entries={"text_ids": {"packed_length": 4}})
    with pytest.raises(ss.DataError, match="'sizes' has no item for each example"):
        read(tmp_path)
    assert [row["total"] for row in read(tmp_path, ["total"])] == [4, 4]


@pytest.mark.parametrize(
    ("path", "options", "error", "message"),
    [
        ("none/*", {}, ss.DataError, "no dataset is at .*allow_empty"),
        ("raw", {"allow_empty": True}, ss.DataError, "raw is not a sparkseq dataset"),
        ("a", {"split": "tset"}, ss.ConfigError, "has no split 'tset'"),
        ("a", {"columns": "txt_ids"}, ss.ConfigError, "Did you mean 'text_ids'"),
        ("{a,link}", {}, ss.DataError, "are one dataset"),
        ("empty", {}, ss.DataError, "has no rows to read"),
        ("{split}", {}, ss.ConfigError, "bring their own split"),
        ("newer", {}, ss.DataError, "Upgrade it"),
    ],
)
def test_what_is_refused_before_spark_starts(tmp_path, path, options, error, message):
    for name in ("a", "newer", "empty"):
        build(tmp_path / name, table(text_ids=[[5, 1]] * (name != "empty")))
    edit_manifest(tmp_path / "newer", lambda manifest: manifest.update(format_version=99))
    (tmp_path / "link").symlink_to(tmp_path / "a")
    source(tmp_path / "raw/x", ["x"])
    with pytest.raises(error, match=message):
        ss.read_dataset(tmp_path / path, **options).write(tmp_path / "out")


def test_the_steps_after_it_can_be_planned_without_the_data():
    stored = ss.read_dataset("nowhere")
    for plan in (stored, stored.select(["text_ids"])):
        plan.filter_length(unit="tokens", max=9).span_corrupt().pack(8)
        plan.detokenize(columns=["text_ids"]).train_vocab(vocab_size=300).tokenize()


def traced(dataset, split, *names):
    """Each example's values and origins, from the stored rows by plain Python."""
    found = []
    for number, row in enumerate(dataset.rows(split)):
        values = {name: iter(row[name]) for name in names}
        for k, trace in enumerate(dataset.trace(split, number)):
            lengths = (row.get(f"{name.rpartition('_')[0]}_segment_lengths") for name in names)
            own = [[next(values[n]) for _ in range(ls[k])] if ls else row[n] for n, ls in zip(names, lengths)]  # noqa: B905
            found.append((json.dumps(trace), *own))
    return sorted(found) if split == "train" else found


@pytest.mark.parametrize(
    ("root", "names"), [(PAIRS, ["encoder_ids", "decoder_ids"]), (TALKS, ["messages_ids", "messages_loss"])]
)
def test_each_released_format_is_repacked_with_splits_vocabulary_masks_and_origins(
    spark, tmp_path, root, names
):
    old, plan = ss.load(root), ss.read_dataset(root).pack(300)
    new = plan.write(tmp_path / "new")
    assert new.splits == old.splits and new.vocab() == old.vocab()
    assert new.manifest["splits"]["train"]["rows"] < old.manifest["splits"]["train"]["rows"]
    for split in old.splits:
        assert traced(new, split, *names) == traced(old, split, *names)
    assert new.manifest["columns"][names[0]] == {**old.manifest["columns"][names[0]], "packed_length": 300}
    assert new.manifest["format_version"] == old.manifest["format_version"]
    assert plan.write(tmp_path / "new").manifest["attempt"] == new.manifest["attempt"]
    assert_balances(new)
    assert len(ss.read_dataset(root).preview(3).rows) == 3


def test_days_of_chunks_are_mixed_with_new_text_and_tokenized_anew(spark, tmp_path):
    ss.load(PAIRS).vocab().save(tmp_path / "v.model")
    library = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "v.model"))
    lines = dict(zip("123", (made_up_pairs(30, seed)[0] for seed in range(3)), strict=True))
    days = {day: source(tmp_path / day, text).tokenize(vocab=str(PAIRS)) for day, text in lines.items()}
    days["1"].pack(32, strategy="concat").write(tmp_path / "day=1", shard_bytes=1000)
    # The step after pack spreads the chunks over the shards.
    days["2"].pack(40).compute("extra", "7").write(tmp_path / "day=2", shard_bytes=1000)
    (tmp_path / "day=0").mkdir()

    before = ss.read_dataset(tmp_path / "day={day}")
    both = ss.concat([before, days["3"].assign_split("test")]).write(tmp_path / "day=3")
    assert both.manifest["warning_codes"][0] == "unfinished_dataset" and list(both.manifest["vocabs"]) == [
        "shared"
    ]
    found = {}
    for split in both.splits:
        for number, row in enumerate(both.rows(split)):
            (origin,) = both.trace(split, number)
            found[Path(origin["file"]).name, origin["line"]] = (
                split,
                row["day"],
                row["extra"],
                row["text_ids"],
            )
    facts = {"1": ("train", "1", None), "2": ("train", "2", 7), "3": ("test", None, None)}
    assert found == {
        (day, number): (*facts[day], [*library.encode(line), library.eos_id()])
        for day, text in lines.items()
        for number, line in enumerate(text, 1)
    }
    assert both.manifest["ledger"][0]["rows_in"] == 60
    each = {"read": 30, "dropped": {}, "stored": {"train": 30, "test": 0}}
    assert both.manifest["by_source"][0]["by"] == {"day": {"1": each, "2": each}}
    assert [found["status"] for found in both.find(str(tmp_path / "2"), 30)] == ["kept"]

    anew = (
        ss.read_dataset(tmp_path / "day=3", split="test").detokenize(keep_ids=True).tokenize(vocab=str(TALKS))
    )
    anew = anew.write(tmp_path / "anew")
    assert list(anew.manifest["vocabs"]) == ["shared"] and anew.vocab() == ss.load(TALKS).vocab()
    assert anew.vocab().decode([row["text_ids"] for row in anew.rows("test")]) == lines["3"]


def test_datasets_that_differ_or_are_damaged_are_refused(spark, tmp_path):
    build(tmp_path / "a", table(text_ids=[[5, 1]], n=[1]))
    build(tmp_path / "b", table(text_ids=[[6, 1]], n=["1"]))
    build(tmp_path / "c", table(text_ids=[[7, 1]]), model=b"another")
    build(tmp_path / "d", table(text=["x"], text_ids=pa.array([[7, 1]], IDS)))
    for other, message in [("b", "'n' is string in"), ("c", "another vocabulary"), ("d", "only one has")]:
        with pytest.raises(ss.DataError, match=message):
            ss.read_dataset([tmp_path / "a", tmp_path / other]).write(tmp_path / "out")
    (shard,) = shutil.copytree(TALKS, tmp_path / "talks").glob("data/*/train/*.parquet")
    shard.write_bytes(shard.read_bytes()[:20] + b"??" + shard.read_bytes()[22:])
    with pytest.raises(ss.DataError, match=f"{shard.name} was altered"):
        ss.read_dataset(tmp_path / "talks").write(tmp_path / "out")
