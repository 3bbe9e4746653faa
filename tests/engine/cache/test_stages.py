import gzip
import json
import os
import pickle
import random
import zlib
from dataclasses import dataclass

import pytest

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.dataset.format import attempts
from sparkseq.engine.cache.shelf import Shelf
from sparkseq.engine.outputs.cleanup import gc
from sparkseq.ops.columns.compute import Compute
from sparkseq.ops.quality.where import Where
from sparkseq.plan.op import NO_IDENTITY
from sparkseq.storage.paths import local
from tests.support.pipelines import contents, made_up_pairs, source, write_lines

ENCODER, DECODER = (side + side[:30] for side in made_up_pairs(300))
ENDING = "."


def with_ending(text):
    from pyspark.sql import functions as F

    return F.concat(text, F.lit(ENDING))


@dataclass(frozen=True, kw_only=True)
class AddEnding(ss.Op):
    def apply(self, df):
        return df.withColumn("text", with_ending("text"))


def told(dataset):
    manifest = dataset.manifest
    traces = [dataset.trace("train", row) for row in range(10)]
    lost = list(dataset.dropped()), manifest["by_source"]
    return contents(dataset), traces, lost, sorted(manifest["warnings"]), manifest["notes"]


def stages_of(dataset):
    return [each["stage"] for each in dataset.manifest["timings"]]


def pairs_from(folder, form):
    if form == "jsonl":
        records = (
            json.dumps({"encoder": e, "decoder": d, "n": [len(e)]})
            for e, d in zip(ENCODER, DECODER, strict=True)
        )
        return ss.read_jsonl(
            write_lines(folder / "a.jsonl", ["", "{broken", *records]), on_error="quarantine"
        )
    (folder / "a.de.gz").write_bytes(gzip.compress("\n".join(DECODER).encode()))
    return ss.merge(encoder=[source(folder / "a.en", ENCODER)], decoder=[ss.read_text(folder / "a.de.gz")])


@pytest.mark.parametrize(("seed", "form"), [(0, "text"), (1, "jsonl")])
def test_a_run_from_the_cache_gives_what_a_fresh_one_gives(spark, tmp_path, seed, form):
    """Random steps, run with one ending and then with another, after a random stage was damaged or not."""
    draw, cache = random.Random(seed), tmp_path / "cache"
    steps = [
        lambda plan: plan.dedup(),
        lambda plan: plan.filter_length(max=draw.randint(150, 250)),
        lambda plan: plan.where("encoder not like 'e1%'"),
    ]
    plan = pairs_from(tmp_path, form)
    for step in draw.sample(steps, 3):
        plan = step(plan)
    plan = plan.split(test=0.1).train_vocab(vocab_size=400, model_type="bpe").tokenize()
    options = {"shard_bytes": draw.randint(5000, 20_000), "overwrite": True}

    first = plan.pack(length=32).write(tmp_path / "first", cache=cache, **options)
    assert first.manifest["reused"] == []
    changed = plan.pack(length=draw.randint(40, 90))
    fresh = changed.write(tmp_path / "fresh", **options)
    cached = changed.write(tmp_path / "cached", cache=cache, **options)
    assert told(cached) == told(fresh)
    assert cached.manifest["reused"][-2:] == ["the vocabulary shared", "rows after tokenize"]
    assert not any(word in " ".join(stages_of(cached)) for word in ("staging", "reading", "vocabulary"))

    damaged = draw.choice(sorted(cache.rglob("*.parquet")))
    damaged.write_bytes(damaged.read_bytes()[:-1]) if seed else damaged.unlink()
    mended = changed.write(tmp_path / "mended", cache=cache, **options)
    assert told(mended) == told(fresh)
    assert len(mended.manifest["reused"]) < len(cached.manifest["reused"])


def test_changes_are_seen_and_explain_and_force_agree(spark, tmp_path, monkeypatch, capsys):
    cache, file = tmp_path / "cache", write_lines(tmp_path / "a", ["one", "two", "one"])
    plan = ss.read_text(file).then(AddEnding())

    def run(name, **options):
        dataset = plan.write(tmp_path / name, cache=cache, shuffle=False, **options)
        return [row["text"] for row in dataset.rows()], dataset.manifest["reused"]

    def explained():
        config = f"{plan.to_yaml()}output: {{path: {tmp_path / 'next'}, cache: {cache}}}\n"
        assert main(["explain", str(write_lines(tmp_path / "job.yaml", [config]))]) == 0
        return capsys.readouterr().out.splitlines()[-1].removeprefix("would reuse: ")

    assert explained() == "nothing"
    assert run("first") == (["one.", "two.", "one."], [])
    promised = explained()
    rows, reused = run("second")
    assert rows == ["one.", "two.", "one."] and len(reused) == 3 and "; ".join(reused) == promised
    monkeypatch.setitem(globals(), "ENDING", "!")  # which the op's class does not even name
    assert run("third") == (["one!", "two!", "one!"], ["the files of read_text"])
    assert run("third", force=True)[1] == []
    write_lines(file, ["three"])
    assert explained() == "nothing"


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_failed_run_is_resumed_with_no_option_and_leaves_nothing(spark, tmp_path, elsewhere):
    plan, out = source(tmp_path / "a", ["one", "two", "one"]).dedup(), tmp_path / "out"
    options = {"shuffle": False, "work_dir": str(tmp_path / "work") if elsewhere else None}
    with pytest.raises(ss.ExpectationError):
        plan.write(out, expect={"min_rows": 3}, **options)
    assert any((tmp_path / ("work" if elsewhere else "out/_scratch")).rglob("*.parquet"))
    if elsewhere:
        gc(str(out))
    else:
        dataset = plan.write(out, **options)
        assert [row["text"] for row in dataset.rows()] == ["one", "two"]
        assert len(dataset.manifest["reused"]) == 2 and dataset.manifest["ledger"][-1]["dropped"] == {
            "duplicate": 1
        }
    assert [*out.glob("_scratch/*"), *tmp_path.glob("work/*")] == []


def test_a_cache_needs_a_folder_of_its_own(tmp_path):
    plan = source(tmp_path / "mine" / "a", ["one"])
    with pytest.raises(ss.ConfigError, match="cannot lie in one another"):
        plan.write(tmp_path / "out", cache=tmp_path / "out" / "cache")
    with pytest.raises(ss.ConfigError, match="sparkseq did not write"):
        plan.write(tmp_path / "out", cache=tmp_path / "mine")


def shelved(tmp_path, key, attempt, notes=(1, 2)):
    attempts.claim(local(str(tmp_path)))
    shelf = Shelf(local(str(tmp_path / "stages")))
    folder = shelf.work_folder(f"{attempt}-0") / "rows"
    (folder / "part.parquet").write(b"rows")
    return shelf, shelf.keep(key, "a stage", folder, notes, {})


def test_gc_trims_idle_and_replaced_stages_but_spares_what_a_run_may_be_using(tmp_path):
    old, replaced, new, running = (f"2020010{day}T000000-0000abcd" for day in "1234")
    shelf, _ = shelved(tmp_path, "idle", old)
    shelved(tmp_path, "used", replaced), shelved(tmp_path, "used", new)
    for manifest in tmp_path.glob("stages/*.json"):
        os.utime(manifest, (0, 0))
    shelf.touch("used")
    (unfinished := shelf.work_folder(f"{running}-0") / "rows" / "part.parquet").write(b"rows")
    with attempts.lease(local(str(tmp_path)), running, None):
        assert gc(str(tmp_path), 0)["kept_running"] == [running]
    assert shelf.find("used") and not shelf.find("idle") and unfinished.exists()
    gc(str(tmp_path))
    assert [path.name for path in tmp_path.glob("stages/data/*")] == [f"{new}-0"]
    gc(str(tmp_path), 0)
    assert [path for path in tmp_path.glob("stages/**/*") if path.is_file()] == []


def test_damaged_or_foreign_notes_and_stray_files_are_a_miss(tmp_path):
    attempt = "20200101T000000-0000abcd"
    assert shelved(tmp_path, "key", attempt, notes=os.getcwd)[0].find("key") is None
    shelf, finished = shelved(tmp_path, "key", attempt)
    assert shelf.find("key") == (finished, (1, 2))
    (stray := shelf.root / finished.folder / "stray.parquet").write(b"")
    assert shelf.find("key") is None
    stray.remove()
    (shelf.root / finished.notes).write(zlib.compress(pickle.dumps((1, 3))))
    assert shelf.find("key") is None
    (shelf.root / "key.json").write(b'{"title": "a st')
    assert shelf.find("key") is None


def test_a_source_that_is_held_in_another_way_does_not_get_the_wrong_stage(spark, tmp_path, monkeypatch):
    """Rows that are read in place take one more stage in dedup than those that were stored."""
    plan, cache = source(tmp_path / "a", ["one", "two", "one"]).dedup(), tmp_path / "cache"
    first = plan.write(tmp_path / "first", cache=cache)
    monkeypatch.setattr("sparkseq.engine.read.scans.is_direct", lambda run, scan: False)
    assert contents(plan.write(tmp_path / "second", cache=cache)) == contents(first)


@pytest.mark.parametrize(
    ("sql", "is_kept"),
    [
        ("day > CURRENT_DATE - 30", False),
        ("seen < now ()", False),
        ("day = date'today'", False),
        ("text != 'it\\'s' and text not in (select text from blocked)", False),
        ("text not like '%select now()%' and `current_date` > 0", True),
        ("current_price > unix_timestamp(seen) and text != 'today'", True),
    ],
)
def test_no_stage_is_kept_after_sql_that_reads_the_clock_or_a_table(sql, is_kept):
    for op in (Where(condition=sql), Compute(column="c", expression=sql)):
        assert (op.code_identity() is not NO_IDENTITY) == is_kept
