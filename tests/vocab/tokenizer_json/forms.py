"""Small tokenizers in the forms of published ones, as JSON that any version of the library opens."""

import functools
import json
import random
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pytest

from sparkseq.vocab.tokenizer_json.byte_level.alphabet import ALPHABET
from sparkseq.vocab.tokenizer_json.library import is_version_1

BITS = [
    *"ab Z1._'\n\t\r,!語。Σéſ\u0301¨ͺ½٣\xa0\x85\u3000\u2028\u200b\x00\x1c😀▁\u212b\U00011f04\U000e0080",
    *("'s", "'S", "'re", "'rE", "'ll", "'l", "'d", "'ve", "'t", "'m", "e", "l", "23", "4567", "\r\n", "\n\n"),
    *("  ", " ", " ", " ", " ", "a b", "<x>", "<x>y", "<y>", "<|end|>", "ab", "ba", "==", "=========="),
]
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN = LLAMA_3.replace("{1,3}", "")


def odd_rows(seed, count, longest=40):
    """Each row draws on a few of the bits, so that rare neighbours meet."""
    rng = random.Random(seed)
    choices = (rng.sample(BITS, rng.choice([2, 4, 8, 30])) for _ in range(count))
    return ["".join(rng.choices(bits, k=rng.randrange(longest))) for bits in choices]


def as_bytes(text):
    return "".join(ALPHABET[byte] for byte in text.encode())


def trained_bpe(texts, alphabet, merges, **options):
    """Pieces cross every kind of word boundary, so a wrong boundary changes the ids."""
    rows, pieces, pairs = [list(text) for text in texts], dict.fromkeys(alphabet), []
    while len(pairs) < merges:
        counts = Counter(pair for row in rows for pair in pairwise(row) if set(pair) <= pieces.keys())
        batch = [pair for pair, _ in counts.most_common(60) if pair not in pairs]
        pairs += batch
        pieces.update(dict.fromkeys(map("".join, batch)))
        for row in rows:
            for place in range(len(row) - 2, -1, -1):
                if tuple(row[place : place + 2]) in batch:
                    row[place : place + 2] = [row[place] + row[place + 1]]
    vocab = {piece: token for token, piece in enumerate(pieces)}
    return {"type": "BPE", "vocab": vocab, "merges": [*map(" ".join, pairs)], **options}


@functools.cache
def byte_model(missing=""):
    alphabet = [byte for byte in ALPHABET if byte not in as_bytes(missing)]
    return trained_bpe(map(as_bytes, odd_rows(0, 500)), alphabet, 1200)


@functools.cache
def marked_model():
    """As SentencePiece trains it, but for one merge that reaches over a space."""
    words = [
        word
        for row in odd_rows(0, 500)
        for word in ("▁" + row.replace("▁", " ").replace(" ", " ▁")).split(" ")
    ]
    alphabet = [
        "<unk>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *sorted(set("".join(BITS)) - set(" 語Z")),
    ]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    return trained_bpe([*words, *["▁▁▁▁", "!▁"] * 200], alphabet, 500, **options)


def word_pieces():
    pieces = ["[UNK]", *(prefix + piece for piece in marked_model()["vocab"] for prefix in ("", "##"))]
    vocab = {piece: token for token, piece in enumerate(pieces)}
    options = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 20}
    return {"type": "WordPiece", "vocab": vocab, **options}


def byte_level(prefix=False, regex=True):
    return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": regex}


def in_turn(*steps):
    return {"type": "Sequence", "pretokenizers": steps}


def split(pattern):
    step = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return in_turn(step, byte_level(regex=False))


def digits(individual):
    return in_turn({"type": "Digits", "individual_digits": individual}, byte_level())


def metaspace(scheme, splits=False):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}


def added(content, **flags):
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"content": content, **plain, **flags}


def tokenizer(model, pre_tokenizer, normalizers=(), tokens=()):
    """The text of a file. Each has the special token `<|end|>`."""
    steps = [{"type": step} if isinstance(step, str) else step for step in normalizers]
    normalizer = {"type": "Sequence", "normalizers": steps} if len(steps) > 1 else next(iter(steps), None)
    ids = dict(model["vocab"])
    tokens = [added("<|end|>", special=True), *tokens]
    tokens = [{"id": ids.setdefault(token["content"], len(ids)), **token} for token in tokens]
    parts = {"added_tokens": tokens, "normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": model}
    return json.dumps({"version": "1.0", **parts})


def expected_path(path):
    """Version 1.x of the library does the kernel's work itself."""
    return "library" if path == "byte-level kernel" and is_version_1() else path


def library_tokenizer(text):
    loaded = pytest.importorskip("tokenizers").Tokenizer.from_str(text)
    return loaded.compile() if is_version_1() else loaded


def library_ids(text, rows):
    """The oracle: the library itself, row by row, with special tokens left as text."""
    loaded = library_tokenizer(text)
    if is_version_1():
        encoded = loaded.encode_batch(rows, add_special_tokens=False, encode_special_tokens=True)
    else:
        loaded.encode_special_tokens = True
        encoded = getattr(loaded, "encode_batch_fast", loaded.encode_batch)(rows, add_special_tokens=False)
    return [row.ids for row in encoded]


def encoded(codec, rows):
    ids = codec.encode(pa.array(["before", *rows], pa.large_string())[1:])
    return [ids.values[start:stop].tolist() for start, stop in pairwise(ids.offsets)]


def check(codec, text, rows):
    for row, ids, expected in zip(rows, encoded(codec, rows), library_ids(text, rows), strict=True):
        assert ids == expected, ascii(row)
