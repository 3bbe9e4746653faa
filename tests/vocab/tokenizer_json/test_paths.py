"""Each form of tokenizer takes the path that is exact for it, and gets the library's ids."""

import json
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers

from sparkseq.errors import DataError
from sparkseq.vocab.cache import unit_cache
from sparkseq.vocab.tokenizer_json import codec as json_codec
from sparkseq.vocab.tokenizer_json.byte_level import encoder, long_runs, merges, words
from sparkseq.vocab.tokenizer_json.codec import JsonCodec
from sparkseq.vocab.tokenizer_json.library import is_version_1
from tests.conftest import FULL
from tests.vocab.tokenizer_json.forms import (
    LLAMA_3,
    QWEN,
    added,
    as_bytes,
    byte_level,
    byte_model,
    check,
    digits,
    encoded,
    expected_path,
    library_ids,
    marked_model,
    metaspace,
    odd_rows,
    split,
    tokenizer,
    word_pieces,
)

pytestmark = pytest.mark.usefixtures("always_fast")

KERNEL, WORDS, LIBRARY = "byte-level kernel", "word cache", "library"
BERT = {
    "type": "BertNormalizer",
    "clean_text": True,
    "handle_chinese_chars": True,
    "lowercase": True,
    "strip_accents": None,
}
MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
PREPEND = {"type": "Prepend", "prepend": "▁"}
STRIP = {"type": "Strip", "strip_left": True, "strip_right": True}
TAGS = [added("<x>"), added("<x>y"), added("end")]


def shuffled_merges():
    """No trainer gives this: a merge can rank before those that make its two sides."""
    model = byte_model()
    return {
        **model,
        "merges": ["#version: 0.2", *random.Random(0).sample(model["merges"], len(model["merges"]))],
    }


def whole_words():
    """With pieces that no merge makes, one of them across a cut."""
    vocab = dict(byte_model()["vocab"])
    for word in ("aZa", " ba", "ZZZ", "語b", "Σ語", "456"):
        vocab.setdefault(as_bytes(word), len(vocab))
    return {**byte_model(), "vocab": vocab, "ignore_merges": True}


def bytes_with(pre_tokenizer, normalizers=(), tokens=()):
    return lambda: tokenizer(byte_model(), pre_tokenizer, normalizers, tokens)


def marks_with(pre_tokenizer, normalizers=(), tokens=(), **options):
    return lambda: tokenizer({**marked_model(), **options}, pre_tokenizer, normalizers, tokens)


FORMS = {
    "gpt-2": (KERNEL, bytes_with(byte_level())),
    "prefix space": (KERNEL, bytes_with(byte_level(prefix=True), [], TAGS)),
    "gpt-neox": (
        KERNEL,
        bytes_with(byte_level(), ["NFC"], [added(" " * n, normalized=True) for n in (2, 3)]),
    ),
    "smollm2": (KERNEL, lambda: tokenizer(byte_model(missing="\x00\x1c"), digits(True))),
    "llama 3": (KERNEL, lambda: tokenizer(whole_words(), split(LLAMA_3))),
    "qwen": (KERNEL, bytes_with(split(QWEN), ["NFC"], TAGS)),
    "any ranks": (KERNEL, lambda: tokenizer(shuffled_merges(), split(LLAMA_3))),
    "phrase": (KERNEL, bytes_with(byte_level(), [], [added("a b"), added("ba", normalized=True)])),
    "takes spaces": (KERNEL, bytes_with(byte_level(), [], [added("<x>"), added("Z", rstrip=True)])),
    "whole word": (KERNEL, bytes_with(byte_level(), [], [added("ab", single_word=True, lstrip=True)])),
    "lower case": (WORDS, bytes_with(byte_level(prefix=True), ["NFKC", "Lowercase"], TAGS)),
    "runs of digits": (WORDS, bytes_with(digits(False))),
    "bert": (WORDS, lambda: tokenizer(word_pieces(), {"type": "BertPreTokenizer"}, [BERT], TAGS[:2])),
    "whitespace": (WORDS, lambda: tokenizer(word_pieces(), {"type": "Whitespace"}, ["NFKD"])),
    "llama 2": (WORDS, marks_with(None, [PREPEND, MARK])),
    "mistral": (WORDS, marks_with(metaspace("first"), [], TAGS)),
    "metaspace": (WORDS, marks_with(metaspace("always", splits=True), [], TAGS, byte_fallback=False)),
    "no prefix": (WORDS, marks_with(None, [MARK], TAGS)),
    "llama 2 with tags": (LIBRARY, marks_with(None, [PREPEND, MARK], TAGS)),
    "no words": (LIBRARY, bytes_with(byte_level(regex=False))),
    "another pattern": (LIBRARY, bytes_with(split(r"\S+ ?"))),
    "strips": (LIBRARY, bytes_with(byte_level(), [STRIP])),
    "lower-case phrase": (LIBRARY, bytes_with(byte_level(), ["Lowercase"], [added("a b")])),
}


@pytest.mark.parametrize("form", FORMS)
def test_odd_text_gets_the_librarys_ids(form):
    path, text = FORMS[form][0], FORMS[form][1]()
    codec = JsonCodec(text.encode())
    assert codec.path == expected_path(path)
    for rows in (
        odd_rows(1, 1000),
        odd_rows(2, 2000, longest=6),
        [],
        [""],
        ["", " ", ""],
        ["'"],
        ["\n"],
        ["\x00"],
    ):
        check(codec, text, rows)


@pytest.mark.parametrize("form", ["prefix space", "smollm2", "llama 3", "qwen", "any ranks", "llama 2"])
def test_ids_do_not_depend_on_the_size_of_any_batch_or_cache(form, monkeypatch):
    monkeypatch.setattr(unit_cache, "MOST_UNITS", 200)
    monkeypatch.setattr(json_codec, "BATCH_BYTES", 800)
    monkeypatch.setattr(encoder, "BATCH_BYTES", 500)
    monkeypatch.setattr(words, "BLOCK", 100)
    monkeypatch.setattr(merges, "BLOCK", 200)
    monkeypatch.setattr(merges, "LONGEST_RUN", 8)
    monkeypatch.setattr(merges, "FEW_RUNS", 2)
    monkeypatch.setattr(long_runs, "WINDOW", 64)
    text, rng = FORMS[form][1](), random.Random(0)
    one_word = ["".join(rng.choices(letters, k=900)) for letters in ("=", "ab", "abel", " ", "語Σ")]
    check(JsonCodec(text.encode()), text, odd_rows(3, 100, longest=400) + one_word)


def test_memory_stays_bounded_as_distinct_words_grow(monkeypatch):
    monkeypatch.setattr(json_codec, "is_version_1", lambda: False)
    monkeypatch.setattr(unit_cache, "MOST_UNITS", 5000)
    codec, rng, peaks = JsonCodec(FORMS["gpt-2"][1]().encode()), random.Random(0), []
    assert codec.path == KERNEL
    tracemalloc.start()
    try:
        for _ in range(60):
            encoded(codec, [" ".join("".join(rng.choices("abelZdtm", k=7)) for _ in range(1000))])
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert peaks[-1] < 1.3 * peaks[14]


def test_a_fast_path_that_disagrees_with_the_library_is_not_used(monkeypatch):
    monkeypatch.setattr(json_codec, "is_version_1", lambda: False)
    monkeypatch.setattr(words, "_gpt2_starts", lambda text: text.is_edge)
    text = FORMS["gpt-2"][1]()
    codec = JsonCodec(text.encode())
    assert codec.path == WORDS
    check(codec, text, odd_rows(4, 100))


def test_a_row_may_hold_the_character_that_separates_joined_rows():
    text = FORMS["gpt-2"][1]()
    check(JsonCodec(text.encode()), text, ["a\ufdd0b", "c"])


def test_a_file_in_the_format_of_version_1_needs_that_version():
    text = FORMS["prefix space"][1]()
    if is_version_1():
        saved = pytest.importorskip("tokenizers").Tokenizer.from_str(text).to_str()
        check(JsonCodec(saved.encode()), text, odd_rows(6, 200))
    else:
        with pytest.raises(DataError, match=r"has format 2\.0.*tokenizers>=1"):
            JsonCodec(json.dumps({**json.loads(text), "version": "2.0"}).encode())


def test_dropout_padding_and_truncation_are_not_applied():
    text, rows = FORMS["gpt-2"][1](), odd_rows(5, 200)
    spec = json.loads(text)
    spec["model"]["dropout"] = 0.5
    spec["truncation"] = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    padding = {
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "!",
    }
    spec["padding"] = {"strategy": {"Fixed": 99}, **padding}
    codec = JsonCodec(json.dumps(spec).encode())
    assert codec.path == expected_path(KERNEL)
    assert encoded(codec, rows) == library_ids(text, rows)


def test_threads_can_share_a_codec():
    text, batches = FORMS["qwen"][1](), [odd_rows(seed, 300) for seed in range(8)]
    codec = JsonCodec(text.encode())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: encoded(codec, rows), batches))
    assert results == [library_ids(text, rows) for rows in batches]


def test_control_pieces_get_the_next_ids_in_a_file_that_any_version_opens():
    codec = JsonCodec(FORMS["qwen"][1]().encode())
    model = codec.with_control_pieces(["<b>", "<x>", "<a>"])
    larger = JsonCodec(model)
    assert json.loads(model)["version"] == "1.0"
    assert [*map(larger.find, ["<b>", "<x>", "<a>"])] == [codec.size, codec.find("<x>"), codec.size + 1]
    assert larger.decode(encoded(larger, ["<a>"])) == codec.decode(encoded(codec, ["<a>"]))
    if not is_version_1():  # as in stored datasets, which can only be read together if the checksums agree
        theirs = tokenizers.Tokenizer.from_str(FORMS["qwen"][1]())
        theirs.add_special_tokens(["<b>", "<x>", "<a>"])
        assert model == theirs.to_str().encode()


@pytest.mark.parametrize("form", ["gpt-2", "smollm2", "llama 3", "qwen", "bert", "llama 2"])
def test_characters_of_all_unicode_get_the_librarys_ids(form):
    points = [*range(0xD800), *range(0xE000, 0x32000), *range(0xE0000, 0xE0200)]
    characters = map(chr, points if FULL else random.Random(0).sample(points, 1500))
    text = FORMS[form][1]()
    check(JsonCodec(text.encode()), text, [f"a{c}b {c}  {c}1{c}23!{c}\n'{c}e'l{c} " for c in characters])
