import pickle

import pytest

from sparkseq import Vocab
from sparkseq.vocab.vocab import as_tokenizer
from tests.dataset.builder import build, table
from tests.vocab.models import model_folder, trained

NAMED = [{"name": "default", "template": "A"}, {"name": "tool_use", "template": "B"}]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"tokenizer_config.json": {"chat_template": "A"}}, "A"),
        ({"tokenizer_config.json": {"chat_template": NAMED}}, {"default": "A", "tool_use": "B"}),
        ({"tokenizer_config.json": {"chat_template": "A"}, "chat_template.jinja": "é\n"}, "é\n"),
        ({"chat_template.json": {"chat_template": "C"}}, "C"),
        (
            {"chat_template.jinja": "A", "additional_chat_templates/rag.jinja": "B"},
            {"default": "A", "rag": "B"},
        ),
    ],
)
def test_the_chat_template_is_found_where_models_keep_it(files, expected, tmp_path):
    assert (
        as_tokenizer(model_folder(tmp_path, {"spiece.model": trained(), **files})).chat_template == expected
    )


def test_the_template_and_the_tokens_go_wherever_the_vocabulary_goes(tmp_path):
    config = {"chat_template": "A", "eos_token": {"content": "</s>"}, "bos_token": None, "sep_token": "<s>"}
    vocab = Vocab.load(
        model_folder(tmp_path / "model", {"spiece.model": trained(), "tokenizer_config.json": config})
    )
    vocab.save(tmp_path / "v.model")
    build(tmp_path / "data", table(number=[1]), vocabs={"shared": as_tokenizer(vocab)})
    for copy in (pickle.loads(pickle.dumps(vocab)), tmp_path / "v.model", tmp_path / "data"):
        tokenizer = as_tokenizer(copy).changed(extra_ids=2)
        assert (tokenizer.chat_template, tokenizer.special_tokens) == (
            "A",
            {"eos_token": "</s>", "sep_token": "<s>"},
        )
    assert as_tokenizer(vocab).changed(eos_id=0).special_tokens["eos_token"] == "<pad>"
    # Fingerprints hold these keys and no others, so that stored datasets stay up to date.
    identity = as_tokenizer(vocab).identity()
    assert list(identity) == ["size", "pad_id", "eos_id", "bos_id", "unk_id", "extra_ids", "sha256"]
    assert identity == as_tokenizer(trained()).identity()
