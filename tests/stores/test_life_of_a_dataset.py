"""All that is done to a dataset, on each kind of store."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.engine.outputs import write
from sparkseq.engine.outputs.cleanup import gc
from sparkseq.storage.paths import locate
from tests.support.pipelines import contents, made_up_pairs

pytestmark = pytest.mark.slow

ENCODER, DECODER = made_up_pairs(1200)


def put(file, lines):
    file.write("".join(f"{line}\n" for line in lines).encode())
    return file.shown


def texts(dataset):
    return sorted(row["text"] for row in dataset.rows())


def translation(folder):
    sides = [ss.read_text(f"{folder}/in/a.{side}") for side in ("en", "de")]
    pairs = ss.merge(encoder=sides[:1], decoder=sides[1:]).dedup().split(test=0.1)
    return pairs.train_vocab(vocab_size=400, model_type="bpe").tokenize().pack(128)


def test_write_rerun_overwrite_verify_export_and_gc(store, tmp_path, capsys):
    for folder in (store, locate(tmp_path)):
        put(folder / "in/a.en", ENCODER + ENCODER[:50]), put(folder / "in/a.de", DECODER + DECODER[:50])
    out = store / "out"
    first = translation(store.shown).write(out.shown, shard_bytes=100_000)
    expected = translation(tmp_path).write(tmp_path / "expected", shard_bytes=100_000)
    assert {**contents(first), "ledger": None} == {**contents(expected), "ledger": None}
    assert [row["line"] for row in first.dropped("duplicate")] == list(range(1201, 1251))
    assert len((out / "data").sizes()) == first.verify()["files"]

    assert translation(store.shown).write(out.shown, shard_bytes=100_000).manifest == first.manifest
    assert ss.Vocab.load(out.shown).encode("abc") == expected.vocab().encode("abc")
    ss.load(out.shown).export("jsonl", (store / "test.jsonl").shown, "test")
    assert list(map(json.loads, (store / "test.jsonl").read().splitlines())) == list(expected.rows("test"))

    source = ss.read_text(f"{store.shown}/in/a.de")
    with pytest.raises(ss.ConfigError, match="already holds a dataset"):
        source.write(out.shown)
    second = source.write(out.shown, overwrite=True)
    assert list(first.rows("test")) == list(expected.rows("test"))
    assert main(["gc", out.shown]) == main(["verify", out.shown]) == 0
    assert len(out.sizes()) == second.verify()["files"] + 4
    assert texts(ss.load(out.shown)) == sorted(DECODER + DECODER[:50])

    shard = out / second.manifest["splits"]["train"]["files"][0]["path"]
    shard.write(shard.read()[::-1])
    assert main(["verify", out.shown]) != 0
    assert f"{shard.name} was altered" in "".join(capsys.readouterr().err.split("\n"))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_loaders_workers_take_what_write_returns(store, start):
    torch = pytest.importorskip("torch")
    rows = [json.dumps({"ids": [n, n]}) for n in range(500)]
    dataset = ss.read_jsonl(put(store / "in.jsonl", rows)).write((store / "out").shown, shard_bytes=5000)
    assert list(pickle.loads(pickle.dumps(dataset)).rows()) == list(dataset.rows())
    loader = torch.utils.data.DataLoader(
        dataset.torch(batch_size=16, shuffle=True),
        batch_size=None,
        num_workers=2,
        multiprocessing_context=start,
    )
    assert sorted(n for batch in loader for n in batch["ids"][:, 0].tolist()) == list(range(500))
    assert dataset.verify()["files"] > 4  # the parent's connection is still good


def test_two_runs_at_once_leave_one_of_them_whole(store, monkeypatch):
    out, both_are_ready, commit = (store / "out").shown, Barrier(2, timeout=300), write.commit
    monkeypatch.setattr(write, "commit", lambda *arguments: (both_are_ready.wait(), commit(*arguments)))
    plans = [ss.read_text(put(store / name, lines)) for name, lines in (("a", ENCODER), ("b", DECODER))]

    def run(plan):
        try:
            plan.write(out, overwrite=True)
        except ss.SparkseqError:
            both_are_ready.abort()
            raise

    with ThreadPoolExecutor(2) as threads:
        assert [each.exception() for each in [threads.submit(run, plan) for plan in plans]] == [None, None]
    assert len((store / "out/data").entries()) == 2
    gc(out)
    assert len((store / "out/data").entries()) == 1
    winner = ss.load(out)
    assert winner.verify() and texts(winner) in (sorted(ENCODER), sorted(DECODER))
    assert winner.manifest["attempt"].encode() in (store / "out/README.md").read()


def test_odd_names(store):
    names = [
        "a b.txt",
        "100%.txt",
        "50%20.txt",
        "q?.txt",
        "[x].txt",
        "{y,z}.txt",
        "#1+2&k=v.txt",
        "日本語.txt",
    ]
    folder, out = store / "in put [1]", store / "out put? [2] 5%20 é"
    for name in [*names, "qq.txt", "x.txt", "y.txt"]:  # the last would match the others as globs
        put(folder / name, [name])
    written = ss.read_text([(folder / name).shown for name in names]).dedup().write(out.shown)
    assert texts(written) == texts(ss.load(out.shown)) == sorted(names)
    assert {written.trace("train", row)[0]["file"] for row in range(8)} == {(folder / n).shown for n in names}
    assert sorted(row["text"] for row in ss.read_dataset(out.shown).iterator()) == sorted(names)
    assert main(["verify", out.shown]) == main(["gc", out.shown]) == 0
