"""Small trained models, pretrained ones, and the library as the oracle."""

import functools
import json
import shutil
from pathlib import Path

import pytest
import sentencepiece

from sparkseq import Vocab
from sparkseq.vocab.training.trainer import LOSSLESS_PARAMS, Trainer
from sparkseq.vocab.vocab import as_tokenizer

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "data"
ENGLISH, GERMAN = ((EXAMPLES / f"corpus.{side}").read_text("utf-8").splitlines() for side in ("en", "de"))
# Model-written. Repeated letters give pieces that tie, as in `w ww` and `ww w`.
ODD = [
    "www ww wwww 00 000 0000 ... .... ----",
    "京都の寺 京都の庭 東京の寺 東京の庭",
    "naïve café 😀 ﬁn ½",
] * 9
LINES = ENGLISH + GERMAN + ODD
SYMBOLS = ("<2de>", "<sep>", "ﬁx", "\n", "▁<b>")

PRETRAINED = {
    "t5": ("google-t5/t5-small", "spiece.model"),
    "xlmr": ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
    "t5.json": ("google-t5/t5-small", "tokenizer.json"),
    "xlmr.json": ("FacebookAI/xlm-roberta-base", "tokenizer.json"),
    "smollm2.json": ("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"),
    "bert.json": ("google-bert/bert-base-uncased", "tokenizer.json"),
    "gpt2.json": ("openai-community/gpt2", "tokenizer.json"),
}


@functools.cache
def trained(model_type="unigram", byte_fallback=True, symbols=(), extra_ids=0, **params):
    trainer = Trainer(
        vocab_size=800,
        model_type=model_type,
        byte_fallback=byte_fallback,
        user_defined_symbols=symbols,
        extra_ids=extra_ids,
        params=params,
    )
    return trainer.train(line.encode() for line in LINES)


def pretrained(name):
    """The path of a file from the Hugging Face Hub."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(*PRETRAINED[name])
    except Exception as error:
        pytest.skip(f"cannot download {'/'.join(PRETRAINED[name])}: {type(error).__name__}")


def published(repository):
    """The folder of a model on the Hub, with only its tokenizer's files."""
    hub = pytest.importorskip("huggingface_hub")
    wanted = ["tokenizer*.json", "special_tokens_map.json", "config.json", "*.model"]
    try:
        return Path(hub.snapshot_download(repository, allow_patterns=wanted))
    except Exception as error:
        pytest.skip(f"cannot download {repository}: {type(error).__name__}")


def auto_tokenizer(folder):
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder)


def model_folder(folder, files):
    """Each file is given as a Vocab, a path to copy, text or a JSON value."""
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        if isinstance(content, Vocab):
            content.save(folder / name)
        elif isinstance(content, Path):
            shutil.copy(content, folder / name)
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return folder


def needs_byte_bpe():
    if not hasattr(pytest.importorskip("tokenizers"), "trainers"):
        pytest.skip("this version of tokenizers cannot train")


def llama_like():
    return trained("bpe", pad_id=-1, unk_id=0, bos_id=1, eos_id=2, **LOSSLESS_PARAMS)


def library(vocab):
    return sentencepiece.SentencePieceProcessor(model_proto=as_tokenizer(vocab).model, num_threads=1)
