"""The oracle is AutoTokenizer on the same folder."""

import json

import pyarrow as pa
import pytest

from sparkseq import DataError, Vocab
from sparkseq.kernels.tokens.special import SpecialEncoder
from sparkseq.vocab.pretrained.convert import as_spec
from sparkseq.vocab.vocab import as_tokenizer
from tests.kernels.chat.running import assistant, tokenize, user
from tests.vocab.models import ENGLISH, auto_tokenizer, llama_like, model_folder, published, trained

TEXTS = [*ENGLISH[:40], "Hello", "Café 京都 Hello <sep> b<sep>c <sep>", "<sep>a  <new> x", ""]
T5, GPT2, BERT = "google-t5/t5-small", "openai-community/gpt2", "google-bert/bert-base-uncased"
ROBERTA, XLMR = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
CONFIG = "tokenizer_config.json"


def assert_as_transformers(folder, special):
    ours, theirs = as_tokenizer(folder), auto_tokenizer(folder)
    assert ours.warnings == []
    assert ours.encode(TEXTS) == theirs(TEXTS, add_special_tokens=False).input_ids
    before, after = ours.frame()
    assert [*before, *ours.encode("Hello"), *after] == theirs("Hello").input_ids
    texts = [f"a{special}b {special} c", f"{special}{special}The train", f"late {special}", "", "plain"]
    found = SpecialEncoder(ours, [special]).encode(pa.array(texts, pa.large_string()))
    assert found.to_arrow().to_pylist() == theirs(texts, add_special_tokens=False).input_ids
    return ours


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repository", "options", "special"),
    [
        (T5, {}, "</s>"),
        (GPT2, {}, "<|endoftext|>"),
        (GPT2, {"add_prefix_space": True}, "<|endoftext|>"),
        (GPT2, {"added_tokens_decoder": {"50257": {"content": "<sep>", "lstrip": True}}}, "<|endoftext|>"),
        (BERT, {}, "[SEP]"),
        (BERT, {"do_lower_case": False}, "[MASK]"),
        (BERT, {"strip_accents": False, "tokenize_chinese_chars": False}, "[MASK]"),
        (ROBERTA, {"add_prefix_space": True}, "<mask>"),
        (XLMR, {}, "<mask>"),
        (T5, {"eos_token": "<unk>"}, "<pad>"),
        (XLMR, {"eos_token": "<unk>", "cls_token": "<pad>"}, "<mask>"),
        (BERT, {"sep_token": "[MASK]", "bos_token": "[PAD]"}, "[SEP]"),
        (ROBERTA, {"cls_token": "<pad>", "eos_token": "<unk>"}, "<mask>"),
    ],
)
def test_a_published_model_with_these_options(repository, options, special, tmp_path):
    files = {file.name: file for file in published(repository).iterdir() if file.is_file()}
    config = json.loads(files[CONFIG].read_text()) | options
    ours = assert_as_transformers(model_folder(tmp_path, {**files, CONFIG: config}), special)
    if not options:  # an unchanged file keeps the fingerprints of stored datasets
        assert ours.model == files["spiece.model" if repository == T5 else "tokenizer.json"].read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "added", "size"),
    [
        ({"extra_ids": 0}, {"<sep>": 32000, "<new>": 32001}, 32002),
        ({}, {"<sep>": 32100}, 32101),
        (
            {"extra_ids": 0, "added_tokens_decoder": {"32000": {"content": "<sep>", "special": False}}},
            {},
            32001,
        ),
    ],
)
def test_added_tokens_beside_a_sentencepiece_file(options, added, size, tmp_path):
    config = {"tokenizer_class": "T5Tokenizer", **options}
    files = {"spiece.model": published(T5) / "spiece.model", CONFIG: config, "added_tokens.json": added}
    assert len(assert_as_transformers(model_folder(tmp_path, files), "</s>")) == size


def test_a_sentencepiece_file_that_gets_added_tokens_keeps_the_models_form(tmp_path):
    vocab = trained()
    vocab.save_pretrained(tmp_path, add_eos=True)
    vocab.save(tmp_path / "spiece.model")
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<sep>": len(vocab)}))
    assert as_tokenizer(tmp_path / "spiece.model").frame() == ([], [vocab.eos_id])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"legacy": False, "add_eos_token": True},
        {"add_prefix_space": False},
        {"added_tokens_decoder": {"800": {"content": "<sep>", "special": False, "normalized": False}}},
    ],
)
def test_a_folder_like_llamas(options, tmp_path):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, **options}
    folder = model_folder(tmp_path / "a", {"tokenizer.model": llama_like(), CONFIG: config})
    assert_as_transformers(folder, "</s>")
    auto_tokenizer(folder).save_pretrained(tmp_path / "b")
    assert_as_transformers(tmp_path / "b", "</s>")


def test_added_tokens_get_their_ids_and_special_ones_are_not_matched(tmp_path):
    pytest.importorskip("tokenizers")
    files = {"spiece.model": trained(), "added_tokens.json": {"<sep>": 800}}
    for path in (model_folder(tmp_path, files), tmp_path / "spiece.model"):
        vocab = Vocab.load(path)
        assert (len(vocab), vocab.eos_id) == (801, 1)
        assert vocab.encode("The <sep> train") == [*trained().encode("The"), 800, *trained().encode("train")]
    vocab = Vocab.load(model_folder(tmp_path, {CONFIG: {"pad_token": "<sep>"}}))
    assert (len(vocab), vocab.pad_id, vocab.encode("<sep>")) == (801, 800, trained().encode("<sep>"))


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({CONFIG: {"do_lower_case": True}}, "has do_lower_case: true"),
        (
            {CONFIG: {"tokenizer_class": "T5Tokenizer", "add_prefix_space": False}},
            "has add_prefix_space: false",
        ),
        ({CONFIG: {"tokenizer_class": "PegasusTokenizer"}}, "pegasus tokenizer may shift"),
        ({CONFIG: {"tgt_lang": "de_DE"}}, "the tag of a language"),
        ({CONFIG: {"tokenizer_class": "NllbTokenizer"}}, "the tag of a language"),
        ({CONFIG: {"auto_map": {}}}, "its own tokenizer code"),
        ({CONFIG: {"pad_token": "[PAD]"}}, "pad_token '[PAD]' has no id"),
        ({CONFIG: {"additional_special_tokens": ["<tool>"]}}, "token '<tool>' has no id"),
        ({"added_tokens.json": {"<sep>": 900}}, "'<sep>', with id 900"),
        ({"added_tokens.json": {"<sep>": 5}}, "'<sep>', with id 5"),
        ({CONFIG: {"add_bos_token": True}, "tokenizer.json": None}, "has add_bos_token: true"),
    ],
)
def test_what_is_not_followed_is_said(files, warning, tmp_path, caplog):
    files = {name: content or as_spec(as_tokenizer(trained()).model) for name, content in files.items()}
    assert Vocab.load(model_folder(tmp_path, {"spiece.model": trained(), **files})) == trained()
    assert warning in caplog.text


@pytest.mark.parametrize("options", [{}, {"do_lower_case": False}])
def test_a_cased_bert_whose_config_does_not_say_so(options, tmp_path):
    steps = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": False}
    spec = as_spec(as_tokenizer(trained()).model) | {"normalizer": {"type": "BertNormalizer", **steps}}
    files = {"tokenizer.json": spec, CONFIG: {"tokenizer_class": "BertTokenizer", **options}}
    said = " ".join(as_tokenizer(model_folder(tmp_path, files)).warnings)
    assert ("transformers lowers the case" in said) == (not options)


@pytest.mark.parametrize("value", [True, False])
@pytest.mark.parametrize(("option", "in_file"), [("do_lower_case", True), ("keep_accents", False)])
def test_an_albert_whose_config_disagrees_with_its_file(option, in_file, value, tmp_path):
    steps = {"type": "Sequence", "normalizers": [{"type": "StripAccents"}, {"type": "Lowercase"}]}
    spec = as_spec(as_tokenizer(trained()).model) | {"normalizer": steps}
    files = {"tokenizer.json": spec, CONFIG: {"tokenizer_class": "AlbertTokenizer", option: value}}
    assert (option in " ".join(as_tokenizer(model_folder(tmp_path, files)).warnings)) == (value != in_file)


def test_a_class_that_drops_the_ends_in_its_file_is_named(tmp_path):
    trained().save_pretrained(tmp_path, add_eos=True)
    (tmp_path / CONFIG).write_text('{"tokenizer_class": "GPTNeoXTokenizer"}')
    assert "transformers 5 puts no bos or eos" in " ".join(as_tokenizer(tmp_path).warnings)


def test_a_class_that_cuts_text_otherwise_than_its_file_is_named(tmp_path):
    files = {
        "tokenizer.json": as_spec(as_tokenizer(trained()).model),
        CONFIG: {"tokenizer_class": "BertTokenizer"},
    }
    (warning,) = as_tokenizer(model_folder(tmp_path, files)).warnings
    assert "bert tokenizer cuts text with BertNormalizer, BertPreTokenizer" in warning


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"added_tokens_decoder": {}}])
def test_a_config_and_a_map_that_disagree(more, tmp_path):
    files = {
        "tokenizer.json": published(GPT2) / "tokenizer.json",
        CONFIG: {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|endoftext|>", **more},
        "special_tokens_map.json": {"eos_token": "!"},
    }
    folder = model_folder(tmp_path, files)
    assert Vocab.load(folder).eos_id == auto_tokenizer(folder).eos_token_id == (50256 if more else 0)


def test_a_malformed_config_is_named(tmp_path):
    model_folder(tmp_path, {"spiece.model": trained(), CONFIG: {"added_tokens_decoder": ["<sep>"]}})
    with pytest.raises(DataError, match="is not as transformers writes it"):
        Vocab.load(tmp_path)


@pytest.mark.slow
def test_a_conversation_follows_legacy_false(tmp_path):
    template = "{% for m in messages %}{{ bos_token + m.role + ': ' + m.content + eos_token }}{% endfor %}"
    config = {"tokenizer_class": "LlamaTokenizer", "legacy": False, "chat_template": template}
    model_folder(tmp_path, {"tokenizer.model": llama_like(), CONFIG: config})
    messages, vocab = [user(ENGLISH[0]), assistant(ENGLISH[1])], as_tokenizer(tmp_path)
    (row,), _ = tokenize([messages], vocab.chat_template, vocab=vocab, arguments=vocab.special_tokens)
    assert row["messages_ids"] == auto_tokenizer(tmp_path).apply_chat_template(messages, return_dict=False)


@pytest.mark.parametrize("unknown", ["<unk>", "<pad>"])
def test_an_unk_token_that_the_model_does_not_use(unknown, tmp_path):
    spec = as_spec(as_tokenizer(trained(model_type="bpe")).model)
    assert spec["model"]["unk_token"] == "<unk>"
    files = {"tokenizer.json": spec, CONFIG: {"unk_token": unknown}}
    assert ("has another" in " ".join(as_tokenizer(model_folder(tmp_path, files)).warnings)) == (
        unknown != "<unk>"
    )


@pytest.mark.slow
@pytest.mark.parametrize("repository", [GPT2, ROBERTA, XLMR])
def test_the_special_tokens_that_only_a_class_names(repository):
    ours, theirs = as_tokenizer(Vocab.load(f"hf:{repository}")), auto_tokenizer(published(repository))
    assert ours.special_tokens == theirs.special_tokens_map


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "text", "says"),
    [
        ({"pad_token": "!"}, "Hello! Wow!!", "'!' is an ordinary piece"),
        ({"tokenizer_class": "Qwen2Tokenizer"}, "In 2024", "qwen2 tokenizer cuts text with"),
    ],
)
def test_a_config_that_cuts_the_text_otherwise(options, text, says, tmp_path):
    files = {file.name: file for file in published(GPT2).iterdir() if file.is_file()}
    folder = model_folder(tmp_path, {**files, CONFIG: json.loads(files[CONFIG].read_text()) | options})
    ours = as_tokenizer(folder)
    assert ours.encode(text) != auto_tokenizer(folder)(text).input_ids
    assert says in " ".join(ours.warnings)
