import gzip
import sys

import pytest
import sentencepiece

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.vocab.training.trainer import LOSSLESS_PARAMS
from sparkseq.vocab.vocab import as_tokenizer
from tests.dataset.builder import build, table
from tests.support.pipelines import paired
from tests.vocab.models import ENGLISH, GERMAN, trained


def lines(path):
    return path.read_bytes().decode().splitlines()


def test_no_character_can_shift_the_lines(tmp_path, caplog):
    everything = "".join(chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code <= 0xDFFF)
    rows = table(encoder=["a\r\nb\n", everything, None, "\t c"], decoder=["1", "2", "3", ""], id=range(4))
    data = ss.load(build(tmp_path / "data", {"test": rows}, shard_rows=3))
    done = data.export("text", tmp_path / "news", "test")
    assert (done["files"], done["records"]) == ([f"{tmp_path}/news.{s}" for s in ("encoder", "decoder")], 4)
    assert lines(tmp_path / "news.encoder") == ["a b ", " ".join(everything.splitlines()), "", "\t c"]
    assert lines(tmp_path / "news.decoder") == ["1", "2", "3", ""]
    assert caplog.messages == [
        "encoder: in 2 examples, each line break became a space. The jsonl format keeps them."
    ]


def test_ids_give_the_librarys_text_and_pieces(tmp_path, caplog):
    vocab = trained(symbols=("\n",), **LOSSLESS_PARAMS)
    library = sentencepiece.SentencePieceProcessor(model_proto=as_tokenizer(vocab).model)
    texts = [*ENGLISH[:20], "", "two\nlines </s>"]
    ids = [*vocab.encode(texts, add_eos=True), None]
    data = ss.load(
        build(tmp_path / "data", table(text_ids=ids), vocabs={"shared": as_tokenizer(vocab)}, shard_rows=7)
    )
    data.export("pieces", tmp_path / "pieces.txt")
    pieces = [" ".join(library.encode(text, out_type=str)).replace("\n", "<0x0A>") for text in texts]
    assert lines(tmp_path / "pieces.txt") == [*pieces, ""]
    assert "in 1 example, a piece holds white space" in caplog.text
    assert main(["export", str(tmp_path / "data"), "--format", "text", "--to", str(tmp_path / "a.gz")]) == 0
    written = gzip.decompress((tmp_path / "a.txt.gz").read_bytes()).decode()
    assert written.splitlines() == [*texts[:-1], "two lines </s>", ""]


@pytest.mark.parametrize(
    ("rows", "entries", "format", "words"),
    [
        (table(question=["a"]), {}, "text", "has the columns question"),
        (table(text=["a"]), {}, "pieces", "Add tokenize"),
        (table(encoder_ids=[[5]], decoder=["a"]), {}, "pieces", "of each text"),
        (table(text=[[5]]), {"text": {"sequence": True}}, "text", "needs text or ids"),
        (table(messages_ids=[[5]]), {"messages_ids": {"role": "conversation"}}, "text", "as jsonl"),
    ],
)
def test_what_makes_no_lines(tmp_path, rows, entries, format, words):
    with pytest.raises(ss.ConfigError, match=words):
        ss.load(build(tmp_path / "data", rows, entries=entries)).export(format, tmp_path / "out/a")
    assert not (tmp_path / "out").exists()


def test_the_two_files_appear_together_or_not_at_all(tmp_path):
    data = ss.load(build(tmp_path / "data", table(encoder=["a"], decoder=["b"])))
    (tmp_path / "a.decoder").write_text("mine")
    with pytest.raises(ss.ConfigError, match="replaces nothing"):
        data.export("text", tmp_path / "a")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.decoder", "data"]


def test_an_export_is_what_its_name_says_however_long(tmp_path):
    data = ss.load(build(tmp_path / "data", table(text=["a"])))
    with pytest.raises(ss.ConfigError, match="would not be compressed"):
        data.export("jsonl", tmp_path / "a.jsonl.xz")
    data.export("jsonl", long := tmp_path / ("a" * 250))
    assert long.read_text().count('"a"') == 1


def test_what_runs_store(spark, tmp_path, caplog):
    trained(**LOSSLESS_PARAMS).save(model := tmp_path / "a.model")
    library = sentencepiece.SentencePieceProcessor(model_file=str(model))
    pairs, text = paired(tmp_path, ENGLISH[:60], GERMAN[:60]), ss.read_text(tmp_path / "a.en")
    plans = {
        "packed": pairs.tokenize(vocab=model, add_bos=True, keep_text=True).pack(512),
        "chunks": text.tokenize(vocab=model).pack(16, strategy="concat"),
        "pieces": text.tokenize(vocab=model, output="pieces", keep_text=True),
    }
    for name, plan in plans.items():
        dataset = plan.write(tmp_path / name)
        sides = [ENGLISH[:60], GERMAN[:60]][: 1 + (name == "packed")]
        split = [[" ".join(pieces) for pieces in library.encode(side, out_type=str)] for side in sides]
        for format, expected in [("text", sides), ("pieces", split)]:
            caplog.clear()
            files = dataset.export(format, tmp_path / f"{name}-{format}")["files"]
            found = zip(*(lines(tmp_path / file) for file in files), strict=True)
            assert sorted(found) == sorted(zip(*expected, strict=True))
            assert ("decoded from ids" in caplog.text) == (format == "text" and name != "pieces")
