import collections
import csv
import gzip
import shutil
from pathlib import Path

import pytest

import sparkseq as ss
from tests.conftest import FULL
from tests.ops.running import ledger
from tests.recipes import stored

pytestmark = pytest.mark.slow

CONF = Path(__file__).resolve().parents[2] / "conf"


def run(config, spark, tmp_path, **variables):
    ss.run(config, {**variables, "out": tmp_path / "out"}, spark)
    return ss.load(tmp_path / "out")


def test_multilingual_on_tatoeba(spark, corpora, tmp_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tatoeba")
    for language in ["*"] if FULL else ["deu", "ell", "zho"]:
        for path in (corpora / "bench" / "tatoeba").glob(f"*.eng-{language}.*"):
            shutil.copy(path, folder)
    sizes = {
        p.name.split(".")[1][4:]: gzip.decompress(p.read_bytes()).count(b"\n")
        for p in folder.glob("*.eng.gz")
    }
    tags = [f"<2{language}>" for language in ("eng", *sorted(sizes))]
    dataset = run(CONF / "multilingual.yaml", spark, tmp_path, data=folder, tags=tags, vocab_size=8000)

    pairs = stored.tagged_pairs(dataset, "train")
    stored.assert_held_out_is_clean(dataset, pairs)
    assert ledger(dataset, "decontaminate")[0]["dropped"]["overlap"] > 0
    assert ledger(dataset, "swap")[0]["rows_out"] > 2 * 0.98 * sum(sizes.values())
    targets = collections.Counter(tag for tag, _, _ in pairs)
    assert set(targets) == set(tags)
    into_english = targets.pop("<2eng>")
    assert into_english == pytest.approx(targets.total(), rel=0.02)
    whole = sum(size**0.2 for size in sizes.values())
    for language, size in sizes.items():
        assert targets[f"<2{language}>"] / targets.total() == pytest.approx(size**0.2 / whole, rel=0.04)


def test_presplit_keeps_a_japanese_test_set_whole(spark, corpora, tmp_path):
    given = {}
    for language, name in (("en", "src.eng"), ("ja", "ref.jpn")):
        given[language] = (
            (corpora / "ntrex" / f"newstest2019-{name}.txt").read_bytes().splitlines(keepends=True)
        )
        # The training file holds every validation and test pair too.
        parts = {
            "train": given[language],
            "validation": given[language][:100],
            "test": given[language][-400:],
        }
        for split, part in parts.items():
            (tmp_path / f"{split}.{language}").write_bytes(b"".join(part))
    dataset = run(CONF / "presplit.yaml", spark, tmp_path, data=tmp_path, target="ja", vocab_size=4000)

    expected = dataset.vocab("target").encode(
        [line.decode().strip() for line in given["ja"][-400:]], add_eos=True
    )
    assert list(stored.sequences(dataset, "test", "decoder")) == expected
    trained = [
        dataset.trace("train", row)[0]["line"] for row in range(dataset.manifest["splits"]["train"]["rows"])
    ]
    assert len(trained) > 0.95 * 1497
    assert min(trained) > 100 and max(trained) <= 1597


def test_summarize_from_csv(spark, corpora, tmp_path):
    tokenizer = stored.t5_tokenizer()
    config = tmp_path / "summarize.yaml"
    config.write_text(
        (CONF / "summarize.yaml").read_text("utf-8").replace("- read_jsonl", "- read_csv"), "utf-8"
    )
    path = corpora / "pairs" / "mts-dialog" / "MTS-Dialog-TrainingSet.csv"
    dataset = run(config, spark, tmp_path, data=path, document="dialogue", summary="section_text")

    with path.open(encoding="utf-8", newline="") as file:
        summaries = {tuple(tokenizer.encode(row["section_text"].strip()).ids) for row in csv.DictReader(file)}
    train, test = list(dataset.rows("train")), list(dataset.rows("test"))
    assert {tuple(row["decoder_ids"]) for row in train + test} <= summaries
    assert max(len(row["encoder_ids"]) for row in train + test) == 512
    assert max(len(row["decoder_ids"]) for row in train) <= 128 < max(len(row["decoder_ids"]) for row in test)
    assert len(train) > 700


def test_language_model_on_long_documents(spark, corpora, tmp_path):
    path = corpora / "bench" / "mono" / "sotu.en.gz"
    variables = {"unit": "line", "validation_documents": 10, "vocab_size": 4000, "length": 1024}
    dataset = run(CONF / "language_model.yaml", spark, tmp_path, data=path, **variables)

    splits = dataset.manifest["splits"]
    eos = dataset.vocab().eos_id
    ends = {split: sum(row["text_ids"].count(eos) for row in dataset.rows(split)) for split in splits}
    assert ends == {"validation": 10, "train": 223}
    assert splits["train"]["tokens"]["text_ids"] > 0.99 * 1024 * splits["train"]["rows"]
