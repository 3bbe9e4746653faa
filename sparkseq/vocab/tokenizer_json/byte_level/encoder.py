"""Cuts rows into the pre-tokenizer's words, merges each distinct word once, and joins the results."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import Ragged, byte_slices, spans, text_buffers
from sparkseq.vocab.cache.unit_cache import UnitCache
from sparkseq.vocab.tokenizer_json import spec as specs
from sparkseq.vocab.tokenizer_json.byte_level.added_tokens import AddedTokens
from sparkseq.vocab.tokenizer_json.byte_level.alphabet import ALPHABET, spelled
from sparkseq.vocab.tokenizer_json.byte_level.merges import Merges
from sparkseq.vocab.tokenizer_json.byte_level.words import WordFinder
from sparkseq.vocab.tokenizer_json.library import follows_ignore_merges
from sparkseq.vocab.tokenizer_json.spec import Spec

BATCH_BYTES = 2 << 20  # of words that are looked up together
LONG_WORD_BYTES = 9  # where words are longer on average, too few of them recur to be worth keeping

_SINGLE_DIGITS = {"type": "Digits", "individual_digits": True}
_LONG_S = "'ſ"  # a contraction to those regex engines that fold its case to `s`


class ByteLevelEncoder:
    """Not for several threads at once."""

    @classmethod
    def build(
        cls, spec: Spec, find: Callable[[str], int | None], fallback: Callable[[pa.Array], Ragged]
    ) -> ByteLevelEncoder | None:
        """None for a tokenizer whose ids this cannot reproduce. `fallback` gets the rows that it cannot."""
        merges = Merges.build(spec["model"]) if is_byte_level(spec) else None
        return None if merges is None else cls(spec, merges, AddedTokens(spec, find), fallback)

    def __init__(
        self, spec: Spec, merges: Merges, added: AddedTokens, fallback: Callable[[pa.Array], Ragged]
    ) -> None:
        first = specs.pre_tokenizers(spec)[0]
        most_digits = specs.digits_in_a_word(first)
        self._merges, self._find_added, self._fallback = merges, added, fallback
        self._adds_space, self._folds_case = first.get("add_prefix_space"), most_digits is not None
        self._normalizes = bool(specs.normalizers(spec))
        pre_tokenizer = {**first, "add_prefix_space": False} if self._adds_space else spec["pre_tokenizer"]
        self._find_words = WordFinder(pre_tokenizer, most_digits)
        ignores_merges = spec["model"].get("ignore_merges") and follows_ignore_merges()
        self._whole_words = spec["model"]["vocab"] if ignores_merges else None
        self._known_words = UnitCache(lambda words: [self._solve(words)])
        self._known_runs = UnitCache(lambda runs: [merges.apply(runs)])

    def encode(self, texts: pa.Array) -> Ragged:
        data, offsets = text_buffers(texts)
        added, hard_rows = self._find_added(data, offsets)
        hard = np.union1d(np.array(hard_rows, np.int64), self._rows_with_hard_characters(texts))
        if not len(hard):
            return self._with_added(data, offsets, added) if len(added) else self._encode(data, offsets)
        easy = np.delete(np.arange(len(texts)), hard)
        both = Ragged.concat([self.encode(texts.take(easy)), self._fallback(texts.take(hard))])
        return both.take(np.argsort(np.append(easy, hard)))

    def _rows_with_hard_characters(self, texts: pa.Array) -> np.ndarray:
        if not (self._folds_case or self._normalizes):
            return np.empty(0, np.int64)
        rows = np.flatnonzero(~pc.string_is_ascii(texts).to_numpy(zero_copy_only=False))
        return rows[np.fromiter(map(self._is_hard, texts.take(rows).to_pylist()), bool, len(rows))]

    def _is_hard(self, text: str) -> bool:
        return (self._folds_case and _LONG_S in text) or (self._normalizes and not _is_surely_nfc(text))

    def _with_added(self, data: np.ndarray, offsets: np.ndarray, added: np.ndarray) -> Ragged:
        """The text on each side of an added token is encoded as if it were a row."""
        edges = np.union1d(offsets, added[:, :2])
        parts = self._encode(data, edges)
        order = np.arange(len(edges) - 1)
        order[np.searchsorted(edges, added[:, 0])] = len(order) + np.arange(len(added))
        tokens = Ragged(added[:, 2].astype(np.int32), np.arange(len(added) + 1))
        ids = Ragged.concat([parts, tokens]).take(order)
        return Ragged(ids.values, ids.offsets[np.searchsorted(edges, offsets)])

    def _encode(self, data: np.ndarray, offsets: np.ndarray) -> Ragged:
        if self._adds_space:
            bare = offsets[:-1][np.diff(offsets) > 0]
            bare = bare[data[bare] != ord(" ")]
            data, offsets = np.insert(data, bare, ord(" ")), offsets + np.searchsorted(bare, offsets)
        starts = np.flatnonzero(self._find_words(data, offsets))
        words, rows = byte_slices(data, starts), np.searchsorted(starts, offsets)
        if len(data) <= BATCH_BYTES:
            return self._encode_words(words, rows)
        batches = spans(starts, BATCH_BYTES)
        ids = Ragged.concat([self._encode_words(words[a:b], np.arange(b - a + 1)) for a, b in batches])
        return Ragged(ids.values, ids.offsets[rows])

    def _encode_words(self, words: pa.Array, rows: np.ndarray) -> Ragged:
        if self._whole_words is None and words.nbytes > (LONG_WORD_BYTES + 8) * len(words):
            runs, offsets = self._merges.runs(words)
            return self._known_runs.encode(runs, offsets[rows])
        return self._known_words.encode(words, rows)

    def _solve(self, words: pa.Array) -> Ragged:
        """A new word is often known runs, above all in a script without spaces."""
        ids = self._known_runs.encode(*self._merges.runs(words))
        if self._whole_words is None:
            return ids
        data, offsets = text_buffers(words)
        text, ends = spelled(data), offsets.tolist()
        pieces = map(text.__getitem__, map(slice, ends, ends[1:]))
        whole = np.fromiter(map(self._whole_words.get, pieces, repeat(-1)), np.int32, len(words))
        own = np.arange(len(words))
        both = Ragged.concat([ids, Ragged(whole, np.arange(len(words) + 1))])
        return both.take(np.where(whole < 0, own, own + len(words)))


def is_byte_level(spec: Spec) -> bool:
    """Whether this is byte-level BPE in one of the known forms."""
    if not (specs.is_first_format(spec) and _has_known_words(spec) and _has_known_model(spec["model"])):
        return False
    normalizers, added = specs.normalizers(spec), [token["content"] for token in spec.get("added_tokens", [])]
    return not normalizers or (normalizers == [{"type": "NFC"}] and all(map(_is_surely_nfc, added)))


def _has_known_words(spec: Spec) -> bool:
    """Whether the pre-tokenizer is that of GPT-2, SmolLM2, Llama 3 or Qwen."""
    *before, last = specs.pre_tokenizers(spec) or [{"type": None}]
    if last["type"] != "ByteLevel" or len(before) > 1:
        return False
    has_gpt2_pattern = last.get("use_regex", True)
    if not before:
        return has_gpt2_pattern
    is_known = before[0] == _SINGLE_DIGITS if has_gpt2_pattern else bool(specs.digits_in_a_word(before[0]))
    return is_known and not last["add_prefix_space"]


def _has_known_model(model: Spec) -> bool:
    """A byte without a piece is dropped here, so the model may not have another way to encode it."""
    if not specs.is_plain_bpe(model):
        return False
    drops_unknown = model.get("unk_token") is None and not model.get("byte_fallback")
    return drops_unknown or all(byte in model["vocab"] for byte in ALPHABET)


def _is_surely_nfc(text: str) -> bool:
    """Unicode promises that text which is normal in a version that has all its characters is so in any."""
    if not unicodedata.is_normalized("NFC", text):
        return False
    unprintable = () if text.replace("\n", "").isprintable() else set(text)
    return "Cn" not in map(unicodedata.category, unprintable)
