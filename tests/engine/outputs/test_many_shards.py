"""With limits made small, a run takes the ways of one with a million shards, and gives the same dataset."""

import functools
import json
import pickle

import pytest

import sparkseq as ss
from sparkseq.dataset.format import file_lists
from sparkseq.engine.execute import handover, row_tasks, tasks
from sparkseq.engine.outputs import write
from sparkseq.storage.paths import local
from tests.support.pipelines import contents, made_up_pairs, source

LINES = made_up_pairs(900)[0]


def plan(folder):
    lines = source(folder / "a.txt", LINES + LINES[:40]).dedup().split(test_rows=10)
    return lines.train_vocab(vocab_size=400, model_type="bpe").tokenize().filter_length(max=40, unit="tokens")


@pytest.fixture(scope="module")
def both(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    pipeline = plan(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_tasks, "Shuffle", functools.partial(row_tasks.Shuffle, most_tasks=3))
        small = pipeline.write(folder / "small", shard_bytes=4000, keep_dropped=True)
        for name, value in {"MOST_IN_MANIFEST": 1, "_BLOCK_ENTRIES": 3, "_PAGE_ENTRIES": 4}.items():
            patch.setattr(file_lists, name, value)
        patch.setattr(write, "_SHARDS_IN_A_FOLDER", 7)
        patch.setattr(row_tasks, "Shuffle", functools.partial(row_tasks.Shuffle, most_tasks=2))
        large = pipeline.write(folder / "large", shard_bytes=4000, keep_dropped=True)
    assert pipeline.write(folder / "large", shard_bytes=4000, keep_dropped=True).manifest == large.manifest
    return folder, small, large


def batches(dataset, **options):
    return [batch["text_ids"].tolist() for batch in dataset.batches(shuffle=True, seed=3, **options)]


def test_only_long_lists_leave_the_manifest(both):
    folder, small, large = both
    stored = json.loads((folder / "large/manifest.json").read_text())
    assert (small.manifest["format_version"], stored["format_version"]) == (1, 3)
    assert stored["splits"]["train"]["files"]["count"] == len(small.manifest["splits"]["train"]["files"]) > 20
    assert isinstance(stored["dropped"]["files"], dict) and isinstance(
        stored["splits"]["test"]["files"], list
    )
    files = large.manifest["splits"]["train"]["files"]
    assert "/train/0001/part-00007-" in files[7]["path"] and files[-2:] == list(files)[-2:]
    pattern = (folder / "large/README.md").read_text().split("- data/")[1].split()[0]
    assert len(list((folder / "large/data").glob(pattern))) == len(files)


def test_every_reader_gives_the_same(both):
    folder, small, large = both
    assert contents(large) == contents(small) and large.verify()["files"] > small.verify()["files"] - 4
    for options in ({"batch_size": 7, "rank": 1, "world_size": 3}, {"max_tokens": 300}):
        assert batches(pickle.loads(pickle.dumps(large)), **options) == batches(small, **options)
    assert [large.trace("train", n) for n in (0, 222, 432)] == [
        small.trace("train", n) for n in (0, 222, 432)
    ]
    assert list(large.dropped()) == list(small.dropped()) and large.find("a.txt", 5) == small.find("a.txt", 5)
    assert list(ss.load([folder / "large", folder / "small"]).rows()) == 2 * list(small.rows())
    assert list(ss.read_dataset(folder / "large").iterator()) == list(
        ss.read_dataset(folder / "small").iterator()
    )

    reader, resumed = (large.batches(batch_size=7, shuffle=True, seed=3) for _ in range(2))
    next(reader)
    resumed.load_state_dict(reader.state_dict())
    assert [batch["text_ids"].tolist() for batch in resumed] == batches(small, batch_size=7)[1:]


def test_a_damaged_list_is_named(both):
    folder, _, large = both
    file = folder / "large" / large.manifest["splits"]["train"]["files"].entry["path"]
    content = file.read_bytes()
    file.write_bytes(content[:30] + b"x" + content[31:])
    try:
        for read in (lambda dataset: list(dataset.rows()), ss.Dataset.verify):
            with pytest.raises(ss.DataError, match=f"{file.name} was altered"):
                read(ss.load(folder / "large"))
    finally:
        file.write_bytes(content)


def test_later_tasks_leave_their_notes_in_storage(spark, tmp_path):
    def work(batches, files):
        files.task += tasks._NOTES_SENT - 2
        files.create("a").close()
        yield
        return files.task

    cluster = type("Direct", (), {"reaches": lambda self, folder: True})()
    results = tasks.run_tasks(cluster, spark.range(0, 4, 1, 4), work, local(tmp_path))
    assert len(list((tmp_path / handover.FOLDER).iterdir())) == 2
    assert list(results) == list(range(tasks._NOTES_SENT - 2, tasks._NOTES_SENT + 2))
    assert [path.suffix for path in tmp_path.iterdir()] == [".parquet"] * 4


def test_a_relayed_attempt_counts_only_with_its_whole_note(tmp_path):
    def leave(name, content):
        (local(tmp_path) / f"group/name={name.encode().hex().upper()}/part-0.txt").write(content)

    for token, note in (("dead", b"not"), ("done", b"note1"), ("early", None)):
        leave(f"train/a-{token}.parquet", b"PAR1")
        if note:
            leave(handover.note_name(7, token, b"note1"), note)
    [(task, note)] = handover._put_in_place(local(tmp_path / "group"), local(tmp_path / "out"))
    assert (task, note.read(), local(tmp_path / "out").sizes()) == (7, b"note1", {"train/a-done.parquet": 4})
