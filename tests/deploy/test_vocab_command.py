"""`sparkseq vocab`. The Airflow test runs it through spark-submit."""

import json
from pathlib import Path

import pytest
import sentencepiece

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.vocab.vocab import as_tokenizer
from tests.deploy.corpus import example_pairs, write_pairs

pytestmark = pytest.mark.slow

CONFIG = """
nodes:
  en: {read_text: {path: corpus.en}}
  de: {read_text: {path: corpus.de}}
  pairs:
    - merge: {encoder: [en], decoder: [de]}
    - train_vocab: {vocab_size: 500, columns: [encoder], name: en, extra_ids: 10}
    - train_vocab: {vocab_size: 600, columns: [decoder], name: de}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write_pairs(tmp_path, example_pairs()))
    Path("job.yaml").write_text(CONFIG)
    Path("plain.yaml").write_text("nodes: {en: {read_text: {path: corpus.en}}}")


def test_a_vocabulary_is_written_kept_and_replaced_only_when_asked(spark, capsys):
    def vocab(*arguments):
        code = main(["vocab", "job.yaml", "--to", "new/v.model", "--json", *arguments])
        said = capsys.readouterr()
        return (json.loads(said.out)["status"] if code == 0 else code), said.err

    assert vocab("--name", "en", "--keep")[0] == "written"
    english = ss.from_yaml("job.yaml").vocab("en", spark)
    assert (
        as_tokenizer(ss.Vocab.load("new/v.model")).entry() == as_tokenizer(english).entry()
        and len(english) == 510
    )

    status, said = vocab("--name", "de")
    assert status == 2 and "--keep" in said and "--overwrite" in said
    assert vocab("--name", "de", "--keep") == ("kept", "")
    assert len(ss.Vocab.load("new/v.model")) == 510

    assert vocab("--name", "de", "--overwrite")[0] == "written"
    assert len(ss.Vocab.load("new/v.model")) == 600
    assert sentencepiece.SentencePieceProcessor(model_file="new/v.model").vocab_size() == 600
    assert [file.name for file in Path("new").iterdir()] == ["v.model"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("job.yaml --to v.model", "has the vocabularies en, de. Choose one with --name"),
        ("job.yaml --to v.model --name eng", "Did you mean 'en'?"),
        ("plain.yaml --to v.model", "makes no vocabulary"),
        ("job.yaml --name en --to tokenizer.json", "Give a name that ends in .model"),
        ("job.yaml --name en --to .", "is a folder"),
        ("job.yaml --name en --to corpus.en --overwrite", "cannot be read as a vocabulary"),
        ("job.yaml --name en --to corpus.en --keep", "cannot be read as a vocabulary"),
    ],
)
def test_bad_arguments_change_nothing(arguments, message, capsys):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert main(["vocab", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
