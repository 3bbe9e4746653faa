import json
import resource

import pytest

from sparkseq import ConfigError, SparkseqError, Vocab
from sparkseq.vocab.training.byte_bpe import ByteBpeTrainer
from sparkseq.vocab.training.trainer import LOSSLESS_PARAMS
from sparkseq.vocab.vocab import as_tokenizer, as_vocab
from tests.vocab.models import (
    ENGLISH,
    GERMAN,
    LINES,
    auto_tokenizer,
    model_folder,
    needs_byte_bpe,
    published,
    trained,
)

pytest.importorskip("tokenizers")

# Model-written.
ODD = [
    "  def f(x):\n\treturn  x \n",
    "龘龘 😀 ﬁn ½ a\u200cb",
    "<0x41> a<2de>b <2de> <2de>",
    " ",
    "",
    "a ▁ b ▁",
]
TEXTS = [*ENGLISH, *GERMAN, *ODD]


def byte_bpe():
    needs_byte_bpe()
    trainer = ByteBpeTrainer(vocab_size=800, user_defined_symbols=["<2de>"], extra_ids=3)
    return trainer.train(line.encode() for line in LINES)


KINDS = {
    "unigram": lambda: trained(symbols=("<2de>",), extra_ids=3),
    "unigram without bytes": lambda: trained(byte_fallback=False),
    "bpe": lambda: trained("bpe", extra_ids=3),
    "lossless bpe": lambda: trained("bpe", symbols=("<2de>", "\n"), **LOSSLESS_PARAMS),
    "char": lambda: trained("char", symbols=("<2de>",), extra_ids=3),
    "lossless char": lambda: trained("char", **LOSSLESS_PARAMS),
    "word": lambda: trained("word", extra_ids=3),
    "byte_bpe": byte_bpe,
}
EXACT = ("lossless bpe", "lossless char", "byte_bpe")


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_transformers_gives_the_ids_of_a_trained_vocabulary(kind, tmp_path, caplog):
    vocab = as_vocab(as_tokenizer(KINDS[kind]()).with_settings(chat_template={"default": "A", "rag": "B"}))
    vocab.save_pretrained(model_folder(tmp_path, {"config.json": {"model_type": "t5"}}))
    assert ("can give other ids" in caplog.text) == (kind not in EXACT)
    theirs, ids = auto_tokenizer(tmp_path), vocab.encode(TEXTS)
    assert theirs(TEXTS).input_ids == ids == Vocab.load(tmp_path).encode(TEXTS)
    assert theirs.decode(ids[0]) == vocab.decode(ids[0]) or kind == "word"
    assert (theirs.pad_token_id, theirs.eos_token_id, theirs.unk_token_id, theirs.bos_token_id) == (
        0,
        1,
        2,
        3,
    )
    assert (len(theirs), theirs.chat_template) == (len(vocab), {"default": "A", "rag": "B"})
    if vocab.extra_ids:
        assert theirs("<extra_id_0>").input_ids == [len(vocab) - 1]
    vocab.save_pretrained(tmp_path, add_bos=True, add_eos=True)
    assert auto_tokenizer(tmp_path)(TEXTS).input_ids == vocab.encode(TEXTS, add_bos=True, add_eos=True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_real_text_gets_the_same_ids_but_for_near_ties(kind, corpora, tmp_path):
    lines = [
        line
        for path in sorted(corpora.glob("ntrex/*.txt"))
        for line in path.read_text("utf-8").split("\n")[:60]
    ]
    vocab = KINDS[kind]()
    vocab.save_pretrained(tmp_path)
    pairs = zip(vocab.encode(lines), auto_tokenizer(tmp_path)(lines).input_ids, strict=True)
    differing = sum(ours != theirs for ours, theirs in pairs)
    assert len(lines) > 100 and differing <= (0 if kind in EXACT else len(lines) // 100)


@pytest.mark.slow
@pytest.mark.parametrize(
    "repository",
    [
        "google-t5/t5-small",
        "google-bert/bert-base-uncased",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "FacebookAI/roberta-base",
    ],
)
def test_a_loaded_vocabulary_comes_back_as_it_was(repository, tmp_path):
    original = auto_tokenizer(published(repository))
    Vocab.load(f"hf:{repository}").save_pretrained(tmp_path)
    copy = auto_tokenizer(tmp_path)
    assert copy(ENGLISH).input_ids == original(ENGLISH).input_ids
    for name in ("chat_template", "eos_token", "pad_token", "mask_token", "cls_token", "sep_token"):
        assert getattr(original, name) in (None, getattr(copy, name))
    assert set(original.all_special_tokens) <= set(copy.all_special_tokens)
    assert copy.get_vocab() == original.get_vocab()


@pytest.mark.parametrize(
    "options",
    [
        {"symbols": ("\n",)},
        {"model_type": "word", "byte_fallback": False},
        {"treat_whitespace_as_suffix": True},
    ],
)
def test_a_model_that_would_get_other_ids_is_refused(options, tmp_path):
    with pytest.raises(ConfigError, match=r"would give other ids|cannot express"):
        trained(**options).save_pretrained(tmp_path)
    assert not list(tmp_path.iterdir())


def test_what_else_would_change_the_ids_is_refused_or_said(tmp_path, caplog):
    as_vocab(as_tokenizer(byte_bpe()).changed(eos_id=500)).save_pretrained(tmp_path)
    assert "an ordinary piece that is to be its eos_token" in caplog.text
    with pytest.raises(ConfigError, match=r"holds added_tokens\.json"):
        trained().save_pretrained(model_folder(tmp_path, {"added_tokens.json": {}}))


def test_save_refuses_the_name_of_the_other_kind(tmp_path):
    with pytest.raises(ConfigError, match=r"ends in \.model.*save_pretrained"):
        trained().save(tmp_path / "tokenizer.json")
    with pytest.raises(ConfigError, match=r"ends in \.json"):
        byte_bpe().save(tmp_path / "v.MODEL")
    assert not list(tmp_path.iterdir())


def test_further_special_tokens_stay_listed(tmp_path):
    trained().save_pretrained(tmp_path / "a")
    file = tmp_path / "a/tokenizer_config.json"
    added = {"added_tokens_decoder": {str(len(trained())): {"content": "<ent>", "special": True}}}
    file.write_text(
        json.dumps(json.loads(file.read_text()) | added | {"additional_special_tokens": ["<ent>"]})
    )
    Vocab.load(tmp_path / "a").save_pretrained(tmp_path / "b")
    assert (
        "<ent>" in json.loads((tmp_path / "b/tokenizer_config.json").read_text())["additional_special_tokens"]
    )


def test_a_save_that_runs_out_of_room_leaves_the_folder_as_it_was(tmp_path):
    vocab = as_tokenizer(trained("char", **LOSSLESS_PARAMS))
    as_vocab(vocab).save_pretrained(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["tokenizer.json"]) // 2, limits[1]))
    try:
        with pytest.raises(SparkseqError, match="cannot save"):
            as_vocab(vocab.with_settings(chat_template="A")).save_pretrained(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
