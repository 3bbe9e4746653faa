"""The example config on real pairs: with SPARKSEQ_FULL=1, all 432,371 of the Kyoto corpus."""

import gzip
import itertools
import json
import sys
from collections import Counter

import pytest
import sentencepiece

import sparkseq as ss
from tests.conftest import FULL, ROOT
from tests.support.pipelines import assert_balances, contents, step_of, write_lines
from tests.support.processes import JOBS, SPARK_HOME, Process, user_environment

pytestmark = pytest.mark.slow
CONFIG = ROOT / "conf/translate.yaml"


def run(program, folder, *flags, **variables):
    settings = itertools.chain(*(("--set", f"{k}={v}") for k, v in {**variables, "out": folder}.items()))
    with Process(
        [*program, CONFIG, *settings, *flags], folder.with_suffix(".log"), user_environment()
    ) as job:
        assert job.finish() == 0, job.output
    print(job.output)
    return ss.load(folder)


def lines_of(path, first=None):
    return gzip.decompress(path.read_bytes()).decode().split("\n")[:-1][:first]


def examples(row):
    sides = []
    for side in ("encoder", "decoder"):
        ends = list(itertools.accumulate(row[f"{side}_segment_lengths"], initial=0))
        sides.append([hash(tuple(row[f"{side}_ids"][a:b])) for a, b in itertools.pairwise(ends)])
    return zip(*sides, strict=True)


def test_through_spark_submit_every_stored_pair_is_a_true_pair(corpora, tmp_path):
    source, target = (corpora / f"bench/kyoto/kyoto.{side}.gz" for side in ("en", "ja"))
    pairs = 432_371 if FULL else 20_000
    if not FULL:
        for path in (source, target):
            content = "".join(f"{line}\n" for line in lines_of(path, pairs)).encode()
            (tmp_path / path.name).write_bytes(gzip.compress(content, 1))
        source, target = tmp_path / source.name, tmp_path / target.name
    program = [SPARK_HOME / "bin/spark-submit", JOBS / "run_pipeline.py"]
    dataset = run(program, tmp_path / "out", source=source, target=target, vocab_size=16_000)

    model = tmp_path / "out" / dataset.manifest["vocabs"]["shared"]["path"]
    processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
    sides = []
    for path in (source, target):
        lines = lines_of(path)
        chunks = (processor.encode(lines[n : n + 20_000], add_eos=True) for n in range(0, len(lines), 20_000))
        sides.append([hash(tuple(ids)) for chunk in chunks for ids in chunk])
    true_pairs = Counter(zip(*sides, strict=True))
    stored = Counter(
        pair for split in dataset.splits for row in dataset.rows(split) for pair in examples(row)
    )
    assert not stored - true_pairs
    dropped = sum(sum(entry["dropped"].values()) for entry in dataset.manifest["ledger"])
    assert stored.total() + dropped == step_of(dataset, "merge")["rows_out"] == pairs
    assert not [warning for warning in dataset.manifest["warnings"] if "misalignment" in warning]
    assert_balances(dataset)


def test_one_core_small_splits_and_connect_give_the_same_dataset(corpora, tmp_path):
    paths = {}
    for name, side in (("source", "en"), ("target", "ca")):
        packed = corpora / f"bench/globalvoices/globalvoices.en-ca.{side}.gz"
        paths[name] = write_lines(tmp_path / side, lines_of(packed, None if FULL else 10_000))
        assert paths[name].stat().st_size > 1 << 20
    ways = [
        ["--master", "local[1]"],
        ["--master", "local[2]", "--conf", "spark.sql.files.maxPartitionBytes=1m"],
        ["--remote", "local[2]"],
    ]
    program = [sys.executable, "-m", "sparkseq", "run"]
    results = [
        json.dumps(contents(run(program, tmp_path / f"out{n}", *flags, vocab_size=4000, **paths)))
        for n, flags in enumerate(ways)
    ]
    assert len(set(results)) == 1
