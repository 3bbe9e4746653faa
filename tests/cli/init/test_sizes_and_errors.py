"""The sizes that `init` chooses, and the files that it refuses."""

from pathlib import Path

import pytest
import yaml

from sparkseq.cli.init.files import find_corpus
from sparkseq.cli.init.readers import choose_reading
from sparkseq.cli.init.survey import survey
from sparkseq.vocab.training.trainer import Trainer
from tests.cli.init.support import DATA, DE, EN, ops_of, write


def test_sizes_suit_a_pair_of_files(cli):
    text = cli("init", DATA / "corpus.en", DATA / "corpus.de").out
    chosen = yaml.safe_load(text)["vars"]
    trainer = next(op for op in ops_of(text) if op.op_name() == "train_vocab")
    assert "414 pairs" in text
    assert "hard_vocab_limit" not in (trainer.params or {})
    most_rows = [line.encode() for line in EN[:340] + DE[:340]]
    vocab = Trainer(vocab_size=trainer.vocab_size, model_type=trainer.model_type).train(most_rows)
    assert len(vocab) == chosen["vocab_size"] >= 500
    for side, lines in (("encoder", EN), ("decoder", DE)):
        lengths = sorted(len(ids) for ids in vocab.encode(lines, add_eos=True))
        assert lengths[int(0.98 * len(lengths))] <= chosen[f"{side}_length"] <= 2 * lengths[-1]


def test_unequal_files_get_a_warning(cli):
    assert "a has 5 lines but b has 4 lines" in cli("init", write("a", EN[:5]), write("b", DE[:4])).err


def test_a_large_corpus_is_estimated_from_its_start(cli, monkeypatch):
    monkeypatch.setattr("sparkseq.cli.init.survey.READ_BYTES", 20_000)
    for number in range(10):
        write(f"many/part-{number}", EN)
    found = survey(*choose_reading(find_corpus("many", None), [], "utf-8", None))
    assert (found.is_whole, found.rows, found.samples) == (False, 10 * len(EN), [EN])


@pytest.mark.parametrize(
    ("argv", "code", "words"),
    [
        ("absent.txt", 3, "absent.txt does not exist"),
        ("empty.txt", 3, "holds no text"),
        ("latin.txt", 3, "--encoding"),
        ("a.zip", 3, "a.zip: the zip archive is cut off"),
        ("numbers.csv", 3, "no field of numbers.csv looks like text"),
        (".", 3, "several formats"),
        ("numbers.csv --field hight", 2, "Did you mean 'height'?"),
        ("latin.txt --field a", 2, "is plain text"),
        ("latin.txt --encoding klingon", 2, "unknown encoding"),
        ("latin.txt latin.txt", 2, "both latin.txt"),
        ("latin.txt numbers.csv", 2, "numbers.csv is CSV"),
    ],
)
def test_refusals(cli, argv, code, words):
    write("empty.txt", ["\ufeff", "\u3000"])
    write("numbers.csv", ["width,height", "1,2"])
    Path("latin.txt").write_bytes("Grüße\n".encode("latin-1"))
    Path("a.zip").write_bytes(b"PK\x03\x04abc")
    printed = cli("init", *argv.split(), code=code)
    assert words in printed.err
    assert printed.out == ""
