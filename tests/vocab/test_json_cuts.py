"""A long row goes to the tokenizers library in parts, where that cannot change its ids."""

import json
import random

import pytest

from sparkseq import Vocab
from sparkseq.vocab.tokenizer_json import codec as json_codec
from sparkseq.vocab.tokenizer_json import cuts as json_cuts

library = pytest.importorskip("tokenizers")
normal, pre = library.normalizers, library.pre_tokenizers

BITS = [*"ab Z1._'\n\t\r,語。Σé\u0301¨ͺ\xa0\u200b\x00😀", "'s", "  ", " ", " ", "<x>", "a b"]


def words(pattern, **options):
    split = pre.Split(library.Regex(pattern), "isolated")
    return pre.Sequence([split, pre.ByteLevel(use_regex=False, **options)])


def added(content, **options):
    return [library.AddedToken(content, **options)]


KINDS = {
    "gpt-2": (True, None, pre.ByteLevel(add_prefix_space=False), []),
    "gpt-neox": (True, normal.NFC(), pre.ByteLevel(add_prefix_space=False), added("  ")),
    "prefix": (True, normal.Sequence([normal.NFKC(), normal.Lowercase()]), pre.ByteLevel(), added("<x>")),
    "llama 3": (True, None, words(json_cuts.WORD_PATTERNS[0], add_prefix_space=False), []),
    "qwen": (True, normal.NFC(), words(json_cuts.WORD_PATTERNS[1], add_prefix_space=False), added("<x>")),
    "bert": (True, normal.BertNormalizer(), pre.BertPreTokenizer(), []),
    "whitespace": (True, normal.NFKD(), pre.Whitespace(), []),
    "no words": (False, None, pre.ByteLevel(use_regex=False), []),
    "nothing": (False, None, None, []),
    "another pattern": (False, None, words(r"\S+ ?"), []),
    "strips": (False, normal.Strip(), pre.ByteLevel(add_prefix_space=False), []),
    "phrase": (False, None, pre.ByteLevel(), added("a b")),
    "takes spaces": (False, None, pre.ByteLevel(add_prefix_space=False), added("Z", rstrip=True)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_long_rows_get_the_librarys_ids(kind, tmp_path, monkeypatch):
    can_cut, normalizer, pre_tokenizer, tokens = KINDS[kind]
    rng = random.Random(0)
    rows = ["".join(rng.choices(BITS, k=rng.randrange(400))) for _ in range(300)]
    tokenizer = library.Tokenizer(library.models.BPE())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(rows, library.trainers.BpeTrainer(vocab_size=900, show_progress=False))
    tokenizer.add_tokens(tokens)
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    assert json_cuts.can_cut(json.loads(tokenizer.to_str())) == can_cut
    monkeypatch.setattr(json_codec, "CHUNK_BYTES", 8)
    assert Vocab.load(tmp_path / "tokenizer.json").encode(rows) == [tokenizer.encode(row).ids for row in rows]


def test_a_cut_comes_before_the_first_space_after_a_word():
    assert list(json_cuts.cut("one two  three, four", 3)) == ["one", " two", "  three, four"]
