"""Cuts rows at spaces, where that cannot change their ids, and gives the library each distinct word once."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, byte_slices, text_buffers
from sparkseq.vocab.cache.unit_cache import UnitCache
from sparkseq.vocab.tokenizer_json import spec as specs
from sparkseq.vocab.tokenizer_json.spec import Spec

# None of these looks across a space, or treats the ends of the text specially.
_LOCAL_NORMALIZERS = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "BertNormalizer"}
_SPLITS_AT_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}

_MARK = "▁"
_PREPEND_MARK = {"type": "Prepend", "prepend": _MARK}
_MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": _MARK}

# The last two bytes of the white space outside ASCII, and of the mark. Some letters end likewise.
_BLANK_ENDS = [
    int.from_bytes(chr(point).encode()[-2:], "big")
    for point in (
        0x85,
        0xA0,
        0x1680,
        0x180E,
        *range(0x2000, 0x200C),
        0x2028,
        0x2029,
        0x202F,
        0x205F,
        0x3000,
        0x2581,
    )
]


class WordCache:
    """Not for several threads at once."""

    @classmethod
    def build(cls, spec: Spec, encode: Callable[[pa.Array], Ragged]) -> WordCache | None:
        """None unless the tokenizer is of a kind that is known to encode each word on its own."""
        ordinary = [token for token in spec.get("added_tokens", []) if not token["special"]]
        if not specs.is_first_format(spec) or any(map(_reaches_past_a_word, ordinary)):
            return None
        if _splits_words(spec):
            return cls(encode)
        # The older form marks the start of any text, also of that after an added token.
        prepends = specs.normalizers(spec) == [_PREPEND_MARK, _MARK_SPACES] and not specs.pre_tokenizers(spec)
        if (prepends and not ordinary) or _only_marks_spaces(spec):
            joined = _bytes_merged_with_a_space(spec["model"])
            return None if joined is None else cls(encode, joined, drops_spaces=prepends)
        return None

    def __init__(
        self, encode: Callable[[pa.Array], Ragged], no_cut_after: bytes = b"", drops_spaces: bool = False
    ) -> None:
        self._known = UnitCache(lambda words: [encode(words.view(pa.large_string()))])
        self._drops_spaces = drops_spaces
        self._ends_word = np.ones(1 << 16, bool)  # by the two bytes before a space
        self._ends_word.reshape(256, 256)[:, [*range(ord(" ") + 1), *no_cut_after]] = False
        self._ends_word[_BLANK_ENDS] = False

    def encode(self, texts: pa.Array) -> Ragged:
        data, offsets = text_buffers(texts)
        is_start = np.zeros(len(data) + 1, bool)
        is_start[offsets] = True
        cuts = np.flatnonzero((data == ord(" ")) & ~is_start[:-1] & ~is_start[1:])
        cuts = cuts[self._ends_word[data[cuts - 2].astype(np.uint16) << 8 | data[cuts - 1]]]
        is_start[cuts] = True
        starts = np.flatnonzero(is_start)
        rows = np.searchsorted(starts, offsets)
        if self._drops_spaces:
            data, starts = np.delete(data, cuts), starts - np.searchsorted(cuts, starts)
        return self._known.encode(byte_slices(data, starts), rows)


def _splits_words(spec: Spec) -> bool:
    """Whether a space after other text always starts a new word."""
    normalizers = {step["type"] for step in specs.normalizers(spec)}
    first, *rest = specs.pre_tokenizers(spec) or [{"type": None}]
    if first["type"] in _SPLITS_AT_SPACES:
        return normalizers <= _LOCAL_NORMALIZERS and all(step["type"] == "ByteLevel" for step in rest)
    if first["type"] == "Digits" and len(rest) == 1 and not rest[0].get("add_prefix_space"):
        first, rest = rest[0], []
    return (
        bool(first.get("use_regex", True) if first["type"] == "ByteLevel" else specs.digits_in_a_word(first))
        # BERT's normalizer adds spaces, which a byte-level tokenizer would keep.
        and normalizers <= _LOCAL_NORMALIZERS - {"BertNormalizer"}
        and all(step["type"] == "ByteLevel" for step in rest)
    )


def _only_marks_spaces(spec: Spec) -> bool:
    normalizers, steps = specs.normalizers(spec), specs.pre_tokenizers(spec)
    if not steps:
        return normalizers == [_MARK_SPACES]
    return not normalizers and [(step["type"], step.get("replacement")) for step in steps] == [
        ("Metaspace", _MARK)
    ]


def _bytes_merged_with_a_space(model: Spec) -> bytes | None:
    """The last bytes of the pieces that BPE can join to a following mark. None if that cannot be told."""
    if not specs.is_plain_bpe(model) or model.get("ignore_merges") or _MARK not in model["vocab"]:
        return None
    # Without an unk, an unknown character vanishes, and the space gets another neighbour.
    if model.get("unk_token") is None:
        return None
    lefts = {
        left for left, right in specs.merges(model) if right.startswith(_MARK) and not left.endswith(_MARK)
    }
    if any(left.endswith(model["unk_token"]) or re.search("<0x..>$", left) for left in lefts):
        return None
    return bytes({left.encode()[-1] for left in lefts})


def _reaches_past_a_word(token: Spec) -> bool:
    is_plain = token["content"].isascii() and not re.search(r"\S\s", token["content"])
    return token["rstrip"] or token["single_word"] or not is_plain
