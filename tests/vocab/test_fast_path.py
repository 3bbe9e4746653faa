"""The fast path against the library, on text too small to be given to it in a real run."""

import functools
import random
import threading

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkseq.vocab import Vocab
from sparkseq.vocab.cache import unit_cache
from sparkseq.vocab.cache.int_table import IntTable
from sparkseq.vocab.spm import codec as spm_codec
from sparkseq.vocab.spm import model_file
from sparkseq.vocab.spm.fast import encoder
from sparkseq.vocab.spm.fast.encoder import FastEncoder
from sparkseq.vocab.spm.fast.viterbi import library_arithmetic
from sparkseq.vocab.spm.model_file import NORMAL, UNKNOWN, UNUSED, USER_DEFINED
from sparkseq.vocab.vocab import as_tokenizer
from tests.vocab.models import LINES, SYMBOLS, library, pretrained, trained

MODELS = {
    "unigram": lambda: trained(symbols=SYMBOLS),
    "unigram with unk": lambda: trained(byte_fallback=False),
    "bpe": lambda: trained("bpe", symbols=SYMBOLS),
    "bpe with unk": lambda: trained("bpe", byte_fallback=False),
    "char": lambda: trained("char", byte_fallback=False, symbols=SYMBOLS),
    "pieces span spaces": lambda: trained(split_by_whitespace=False),
    "no dummy prefix": lambda: trained(add_dummy_prefix=False),
    "space as suffix": lambda: trained(treat_whitespace_as_suffix=True),
    "no normalization": lambda: trained(normalization_rule_name="identity"),
    "case folded": lambda: trained(normalization_rule_name="nfkc_cf"),
    "as llama": lambda: trained(
        "bpe",
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
    ),
    "t5": lambda: Vocab.load(pretrained("t5")),
    "xlmr": lambda: Vocab.load(pretrained("xlmr")),
}
NAMES = [pytest.param(name, marks=[pytest.mark.slow] * (name in ("t5", "xlmr"))) for name in MODELS]

WORDS = sorted({word for line in LINES for word in line.split()})
WHITESPACE = [*" \t\n\r\x0b\x0c\x85\xa0\u2003\u2028\u3000\u200b\ufeff▁", "  ", " ▁ ", "\x00", "\x01", "\x7f"]
MARKS = [*"\u0301\u0308\u0323\u3099\uff9e\u1161\u11a8¨´", "e\u0301", "か\u3099", "ｶﾞ", "\u1100\u1161\u11a8"]
UNKNOWNS = [*"😀🧪\U0010ffff\ufffd龘ก▅ßİﬁﷺ㍿…½Ａ", "👩\u200d🔬", "🇩🇪", "龘 龘", "龘龘"]
TIES = ["www", "wwwww", "000", "00000", ".....", "w" * 70, "0" * 300]
FRAGMENTS = [*WHITESPACE, *MARKS, *UNKNOWNS, *TIES, *SYMBOLS, "<b>", "<2d", "</s>", "<0x41>"]
fragments = st.sampled_from(FRAGMENTS) | st.sampled_from(WORDS) | st.just(" ") | st.text(max_size=3)


@functools.cache
def encoders(name):
    vocab = MODELS[name]()
    return FastEncoder.build(as_tokenizer(vocab).model, library(vocab)), library(vocab)


@pytest.fixture
def never_the_library(monkeypatch):
    """Rows with many doubtful units are searched again too, although the library would be faster."""
    monkeypatch.setattr(encoder, "TOKENS_PER_SEARCH", 0)


def assert_exact(fast, processor, texts):
    ids, _ = fast.encode(pa.array(["cut off", *texts], pa.large_string())[1:])
    rows = [row.tolist() for row in np.split(ids.values, ids.offsets[1:-1])]
    wrong = [text for text, row, ids in zip(texts, rows, processor.encode(texts), strict=True) if row != ids]
    assert not wrong


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=30)
@given(texts=st.lists(st.lists(fragments, max_size=12).map("".join), min_size=1, max_size=6))
def test_odd_text_gets_the_librarys_ids(name, texts):
    assert_exact(*encoders(name), texts)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("gap", [" ", ""])
def test_many_odd_rows_and_long_ones_get_the_librarys_ids(name, gap, never_the_library):
    draw = random.Random(0)
    short = [fragment for fragment in FRAGMENTS if len(fragment) < 9 and ("▁" not in fragment or not gap)]
    rows = [gap.join(draw.choices(short + WORDS[:40], k=draw.randrange(9))) for _ in range(1500)]
    documents = [
        gap.join(draw.choice(FRAGMENTS if draw.random() < 0.005 else WORDS) for _ in range(size))
        for size in (500, 2000, 15_000)
    ]
    assert_exact(*encoders(name), rows)
    assert_exact(*encoders(name), documents)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["unigram", "case folded", "t5"])
def test_every_character_is_normalized_as_the_library_does_it(name):
    characters = [chr(point) for point in range(0x30000) if not 0xD800 <= point < 0xE000]
    assert_exact(*encoders(name), [f"{c}a{c} {c}{c} ア{c}" for c in characters])


def model_of_near_ties(seed):
    """Two-letter pieces that score about as much as their letters do, and large scores for early restarts."""
    draw = random.Random(seed)
    scores = {letter: -draw.uniform(20, 60) for letter in "▁abcdefgh"}
    for first, second in zip("aabcde", "abcdef", strict=True):
        scores[first + second] = (
            scores[first] + scores[second] + draw.choice([-1, 1]) * 10 ** -draw.uniform(2, 4)
        )
    pieces = [(piece, score, NORMAL) for piece, score in scores.items()]
    symbols = [("<x>", 0, USER_DEFINED)] * (seed % 2)  # with one, the total can also rise
    return Vocab(model_file.append_pieces(b"", [("<unk>", 0, UNKNOWN), *pieces, *symbols]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("gap", [" ", ""])
def test_near_ties_fall_as_the_total_before_them_decides(seed, gap, never_the_library):
    vocab, draw = model_of_near_ties(seed), random.Random(seed)
    sure, doubtful = ["g", "hg", "ghgh", "gz"], ["aaa", "abc", "cdef", "abcdef", "<x>", "g" + "ab" * 40]
    words = [[draw.choice(doubtful if draw.random() < 0.1 else sure) for _ in range(3000)] for _ in range(3)]
    processor = library(vocab)
    fast = FastEncoder.build(as_tokenizer(vocab).model, processor)
    texts = [gap.join(row) for row in words]
    assert_exact(fast, processor, texts)
    word_by_word = [[token for ids in processor.encode(row) for token in ids] for row in words]
    assert word_by_word != processor.encode([" ".join(row) for row in words])


def test_the_installed_librarys_arithmetic_is_a_known_one():
    assert library_arithmetic() is not None


def test_models_that_cannot_be_cut_are_left_to_the_library():
    with_unused = Vocab(model_file.append_pieces(as_tokenizer(trained("bpe")).model, [("zq", 0.0, UNUSED)]))
    for vocab in (trained("word"), with_unused):
        assert as_tokenizer(vocab).codec.fast is None
        assert vocab.encode(LINES * 40) == library(vocab).encode(LINES) * 40


def test_a_full_cache_and_colliding_hashes_change_nothing(monkeypatch):
    monkeypatch.setattr(unit_cache, "MOST_UNITS", 300)
    monkeypatch.setattr(unit_cache, "_FACTORS", unit_cache._FACTORS << np.uint64(58))
    vocab = trained()
    fast = FastEncoder.build(as_tokenizer(vocab).model, library(vocab))
    for start in range(0, len(LINES), 20):
        assert_exact(fast, library(vocab), LINES[start : start + 20])
        assert fast._known_words._count <= 300


def test_int_table_agrees_with_a_dict_as_it_grows():
    keys = np.random.default_rng(0).permutation(20_000).astype(np.uint64) + np.uint64(1)
    table = IntTable(keys[:0], np.arange(0))
    for start in range(0, 10_000, 500):
        table = table.plus(keys[start : start + 500], np.arange(start, start + 500))
    assert table.find(keys).tolist() == [*range(10_000), *[-1] * 10_000]


def test_the_cache_rests_on_text_that_does_not_repeat_and_comes_back(monkeypatch):
    monkeypatch.setattr(spm_codec, "LEAST_FAST_BYTES", 1000)
    codec = spm_codec.SentencePieceCodec(as_tokenizer(trained("bpe", split_by_whitespace=False)).model)
    codec._resting_bytes = 0
    calls, encode = [], codec.fast.encode
    monkeypatch.setattr(codec.fast, "encode", lambda texts: calls.append(len(texts)) or encode(texts))
    draw = random.Random(0)
    noise = pa.array(["".join(draw.choices("enrst", k=40)) for _ in range(100)], pa.large_string())
    for _ in range(spm_codec.REST_FACTOR + 1):
        codec.encode(noise)
    assert len(calls) == 1
    codec.encode(noise)
    codec.encode(noise)
    assert len(calls) == 3


def test_bytes_that_are_not_utf8_get_the_librarys_ids():
    vocab, rows = trained(), [b"caf\xe9 au lait", b"plain text"] * 60_000
    ids = vocab.encode(pa.array(rows).view(pa.string()))
    assert ids[-2:].to_pylist() == library(vocab).encode(rows[-2:])


def test_threads_can_share_a_vocabulary():
    vocab, results = trained(), {}
    texts = [[f"{number}x{copy} {line}" for copy in range(12) for line in LINES] for number in range(4)]
    threads = [
        threading.Thread(target=lambda n=n: results.update({n: vocab.encode(texts[n])})) for n in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [results[n] for n in range(4)] == [library(vocab).encode(rows) for rows in texts]
