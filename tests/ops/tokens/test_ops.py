import pyarrow as pa
import pytest

import sparkseq as ss
from sparkseq import ConfigError
from sparkseq.arrays.rows import RowError
from sparkseq.columns import BRANCH, POSITION
from sparkseq.kernels.base import Tally
from sparkseq.kernels.tokens.detokenize import DetokenizeKernel
from sparkseq.kernels.tokens.tokenize import Encoding, TokenizeKernel
from sparkseq.vocab.training import sample
from sparkseq.vocab.training.trainer import Trainer
from sparkseq.vocab.vocab import as_tokenizer
from tests.vocab.models import ENGLISH, EXAMPLES, GERMAN, library, trained

EN, DE = (ss.read_text(EXAMPLES / f"corpus.{side}") for side in ("en", "de"))
PAIRS = ss.merge(encoder=[EN], decoder=[DE])
SHARED = PAIRS.train_vocab(vocab_size=500)
SIDES = PAIRS.train_vocab(vocab_size=500, columns=["encoder"], name="en").train_vocab(
    vocab_size=450, columns=["decoder"], name="de", model_type="bpe"
)

REFUSED = {
    "there is no vocabulary": lambda: PAIRS.tokenize(),
    "called 'shared' already": lambda: SHARED.train_vocab(vocab_size=600),
    "repeats the option": lambda: PAIRS.train_vocab(vocab_size=500, params={"model_type": "bpe"}),
    "only letters": lambda: PAIRS.train_vocab(vocab_size=500, name="../up"),
    "sample_bytes": lambda: PAIRS.train_vocab(vocab_size=500, sample_bytes=10),
    "after train_vocab": lambda: SHARED.split(test=0.1),
    "could take any of shared, b": lambda: SHARED.train_vocab(vocab_size=600, name="b").tokenize(),
    "not a column of this step": lambda: SHARED.tokenize(columns=["encoder"], vocab={"decoder": "shared"}),
    "earlier tokenize": lambda: SHARED.tokenize(columns=["encoder"]).tokenize(columns=["decoder"], eos_id=7),
    "goes with one 'vocab'": lambda: SHARED.tokenize(name="shared"),
    "takes a prompt and its completion": lambda: SIDES.tokenize(joined=True),
    "go with output: ids": lambda: SHARED.tokenize(special=["</s>"], output="pieces"),
    "needs a model's own form": lambda: SHARED.tokenize(template=True),
    "leave 'bos_id' and 'eos_id' out": lambda: PAIRS.tokenize(vocab="a.json", template=True, eos_id=1),
    "lossless needs byte_fallback": lambda: PAIRS.train_vocab(
        vocab_size=500, lossless=True, byte_fallback=False
    ),
    "cannot go with lossless": lambda: PAIRS.train_vocab(
        vocab_size=500, lossless=True, params={"remove_extra_whitespaces": True}
    ),
    "byte_bpe does not take": lambda: PAIRS.train_vocab(
        vocab_size=500, model_type="byte_bpe", params={"pad_id": 1}
    ),
    "the 256 bytes take 260": lambda: PAIRS.train_vocab(vocab_size=259, model_type="byte_bpe"),
    "no token columns": lambda: SHARED.detokenize(),
    "two different vocabularies": lambda: ss.concat(
        nodes=[side.train_vocab(vocab_size=500).tokenize() for side in (EN, DE)]
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_wrong_plan_is_refused_before_spark_starts(message):
    with pytest.raises(ConfigError, match=message):
        REFUSED[message]()


def run(kernel, **columns):
    rows = len(next(iter(columns.values())))
    batch = pa.RecordBatch.from_pydict({**columns, POSITION: list(range(rows)), BRANCH: [""] * rows})
    (result,) = kernel.run(iter([batch]), Tally())
    assert result.schema == kernel.schema(batch.schema)
    return {name: values for name, values in result.to_pydict().items() if name not in (POSITION, BRANCH)}


def test_the_kernels_turn_text_to_ids_and_back():
    vocab, texts = trained(), [ENGLISH[0], "", None]
    ids = [[3, *library(vocab).encode(ENGLISH[0]), 1], [3, 1], None]
    assert run(TokenizeKernel({"a": Encoding.of(as_tokenizer(vocab), True, True)}), a=texts, b=texts) == {
        "b": texts,
        "a_ids": ids,
    }
    assert run(DetokenizeKernel({"a_ids": vocab}), a_ids=ids) == {"a": texts}
    assert run(DetokenizeKernel({"a_ids": vocab}, keep_ids=True), a_ids=ids) == {"a_ids": ids, "a": texts}
    with pytest.raises(RowError, match="in column 'a', 800 is not an id") as error:
        run(DetokenizeKernel({"a": as_tokenizer(vocab)}), a=[[5], None, [800]])
    assert error.value.example["order"] == [2, ""]
    with pytest.raises(ConfigError, match="no bos id"):
        Encoding.of(as_tokenizer(trained(bos_id=-1)), True, True)


def test_pieces_are_the_librarys():
    vocab, texts = trained(byte_fallback=False), ["The 龘龘 train", None]
    pieces = [*library(vocab).encode(texts[0], out_type=str), "</s>"]
    assert "龘龘" in pieces
    kernel = TokenizeKernel(
        {"a": Encoding.of(as_tokenizer(vocab), False, True)}, output="pieces", keep_text=True
    )
    assert run(kernel, a=texts) == {"a": texts, "a_pieces": [pieces, None]}


def test_a_vocabulary_a_side_is_stored_and_can_be_used_again(spark, tmp_path):
    plan = SIDES.tokenize(add_bos=True, extra_ids=4)
    data = plan.write(tmp_path / "first", spark=spark, shuffle=False)
    english, german = data.vocab("en"), data.vocab("de")
    assert (len(english), len(german), german.extra_ids) == (504, 454, 4)
    assert ss.Vocab.load(tmp_path / "first", name="de") == german
    assert list(data.rows()) == [
        {
            "encoder_ids": [3, *library(english).encode(en), 1],
            "decoder_ids": [3, *library(german).encode(de), 1],
        }
        for en, de in zip(ENGLISH, GERMAN, strict=True)
    ]

    trained("word").save(tmp_path / "word.model")
    again = (
        PAIRS.tokenize(columns=["decoder"], vocab=tmp_path / "first", name="de", add_eos=False)
        .detokenize(keep_ids=True)
        .tokenize(vocab={"encoder": tmp_path / "word.model"}, pad_id=2)
        .tokenize(columns=["decoder"], vocab=trained(), output="pieces", keep_text=True)
    )
    data = again.write(tmp_path / "second", spark=spark, shuffle=False)
    assert (data.vocab("de"), data.vocab("encoder").pad_id, data.vocab()) == (german, 2, trained())
    assert list(data.rows()) == [
        {
            "decoder": de,
            "decoder_ids": library(german).encode(de),
            "decoder_pieces": [*library(trained()).encode(de, out_type=str), "</s>"],
            "encoder_ids": [*library(trained("word")).encode(en), 1],
        }
        for en, de in zip(ENGLISH, GERMAN, strict=True)
    ]
    trained("bpe").save(tmp_path / "word.model")
    with pytest.raises(ConfigError, match="overwrite"):
        again.write(tmp_path / "second", spark=spark, shuffle=False)


def test_the_sample_is_bounded_repeats_and_holds_only_train(spark, monkeypatch):
    samples, choose, train = [], sample.choose, Trainer.train
    collected, trainings = [], []

    def spy(chunks, budget):
        chunks = list(chunks)
        collected.append(sum(len(chunk) for _, _, chunk in chunks))
        samples.append(choose(chunks, budget))
        return samples[-1]

    monkeypatch.setattr(sample, "choose", spy)
    monkeypatch.setattr(Trainer, "train", lambda *arguments: trainings.append(1) or train(*arguments))
    document = " ".join(f"{number} {line}" for number in range(40) for line in GERMAN)
    texts = [document, None, *ENGLISH * 4]
    rows = [(n, text, "train") for n, text in enumerate(texts)]
    rows += [(-n, "held out ЖЖЖ " * 50, "test") for n in range(1, 300)]
    df = spark.createDataFrame(rows, "id int, `my text` string, split string")
    vocabs = [
        ss.from_dataframe(source, key="id")
        .train_vocab(vocab_size=400, columns=["my text"], sample_bytes=50_000, model_type="bpe")
        .vocab(spark=spark)
        for source in (df.coalesce(1), df.repartition(3))
    ]
    assert samples[0] == samples[1] and vocabs[0] == vocabs[1] and len(trainings) == 1
    assert 47_000 < sum(map(len, samples[0])) <= 50_000 and max(collected) < 130_000 < len(document) / 5
    parts = [part.decode() for part in samples[0]]
    assert all(part in ENGLISH or part in document for part in parts)
    places = [document.index(part) for part in parts if len(part) > 1000]
    assert max(places) - min(places) > len(document) / 2


def test_a_misspelt_vocabulary_name_gets_a_suggestion(spark, tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'shared'"):
        SHARED.tokenize(vocab="shard").write(tmp_path / "out", spark=spark)
