"""A dataset that Spark really wrote, read in every way."""

import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sparkseq as ss

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def written(spark, tmp_path_factory):
    out = tmp_path_factory.mktemp("written") / "translate"
    settings = {"data": str(ROOT / "examples/data"), "out": str(out)}
    ss.run(ROOT / "conf/translate.yaml", vars=settings, spark=spark)
    return out


def test_sparkseq_pyarrow_and_spark_read_the_same_rows(spark, written):
    data = ss.load(written)
    assert data.verify()["files"] > 6
    for split in data.splits:
        rows = list(data.rows(split))
        files = [str(written / file["path"]) for file in data.manifest["splits"][split]["files"]]
        assert len(rows) == data.manifest["splits"][split]["rows"] > 0
        assert pq.read_table(files).to_pylist() == rows
        assert [row.asDict() for row in spark.read.parquet(*files).collect()] == rows


def test_each_packed_example_traces_to_the_lines_that_it_encodes(spark, written):
    data = ss.load(written)
    vocab = data.vocab()
    for number, batch in enumerate(data.batches("train", 1)):
        for segment, origin in enumerate(data.trace("train", number), 1):
            for side, place in (("encoder", origin), ("decoder", origin["partner"])):
                line = Path(place["file"]).read_text(encoding="utf-8").split("\n")[place["line"] - 1]
                ids = batch[f"{side}_ids"][batch[f"{side}_segment_ids"] == segment]
                assert ids.tolist() == vocab.encode(line, add_eos=True)
        assert batch["encoder_segment_ids"].max() == segment


def test_datasets_reads_the_same_rows(spark, written, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    data, found = ss.load(written), datasets.load_dataset(str(written), cache_dir=str(tmp_path))
    assert {name: split.to_list() for name, split in found.items()} == {
        s: list(data.rows(s)) for s in data.splits
    }


@pytest.mark.slow
def test_the_example_learns_and_resumes_as_if_it_had_never_stopped(spark, written, tmp_path):
    pytest.importorskip("torch")

    def train(steps, checkpoint):
        script = ROOT / "examples/train_translator.py"
        command = [
            sys.executable,
            script,
            written,
            f"--steps={steps}",
            f"--checkpoint={tmp_path / checkpoint}",
        ]
        return subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True, timeout=200
        ).stdout.splitlines()

    straight = train(30, "straight.pt")
    train(13, "stopped.pt")
    assert train(30, "stopped.pt") == ["resuming after step 13", straight[-1]]
    first, last = (float(line.split()[-1]) for line in straight)
    assert last < first - 1
