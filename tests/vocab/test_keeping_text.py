import pytest

from sparkseq import ConfigError, DataError
from sparkseq.ops.tokens.train_vocab import TrainVocab
from sparkseq.vocab.training.round_trip import describe_loss
from sparkseq.vocab.vocab import as_tokenizer
from tests.vocab.models import ENGLISH, LINES, needs_byte_bpe, trained

# Model-written.
FRAGILE = {
    "def f(x):\n    return x": "newlines",
    "    return x": "indentation",
    "می\u200cروم": "U+200C ZERO WIDTH NON-JOINER",
    "x² of it": "U+00B2",
    "a\tb": "tabs",
}
SAMPLE = [text.encode() for text in [*LINES, *list(FRAGILE) * 20]]


def train(texts=SAMPLE, **options):
    if options.get("model_type") == "byte_bpe":
        needs_byte_bpe()
    return as_tokenizer(TrainVocab(**{"vocab_size": 700, **options})._trainer().train(texts))


@pytest.mark.parametrize(("text", "named"), FRAGILE.items())
def test_a_loss_is_named_once_it_is_more_than_a_little(text, named):
    vocab, clean = as_tokenizer(trained()), [f" {line}\n".encode() for line in ENGLISH[:90]]
    assert describe_loss(vocab, [*clean, text.encode()]) is None
    loss = describe_loss(vocab, [*clean, *[text.encode()] * 10])
    assert "changes 10% of the texts" in loss and named in loss


@pytest.mark.parametrize("model_type", ["unigram", "bpe", "char", "byte_bpe"])
def test_a_lossless_vocabulary_gives_its_text_back(model_type):
    vocab, texts = train(model_type=model_type, lossless=True), [*FRAGILE, " \r\n\n  龘 ", "\x00\x7f"]
    assert vocab.decode(vocab.encode(texts)) == texts
    assert describe_loss(vocab, SAMPLE) is None


def test_byte_bpe_repeats_and_has_the_ids_that_were_asked_for():
    options = {"model_type": "byte_bpe", "user_defined_symbols": ("<2de>", "▁<b>"), "extra_ids": 2}
    vocab = train(**options)
    assert vocab.model == train(SAMPLE[::-1], **options).model
    assert vocab.facts == {"size": 702, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": 3, "extra_ids": 2}
    assert vocab.encode("<2de> <b>") == [4, 5] and vocab.decode([4, 5, 1]) == "<2de> <b>"
    assert {0, 1, 701}.isdisjoint(vocab.encode("<pad></s><extra_id_0>"))
    with pytest.raises(ConfigError, match="yields only 262 pieces"):
        train([b"abc"], model_type="byte_bpe")
    with pytest.raises(DataError, match="no text to train"):
        train([b" "], model_type="byte_bpe")
