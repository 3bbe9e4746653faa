"""Where a long row can be cut so that a `tokenizer.json` gives its parts the ids of the whole."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

_WORD_END = re.compile(r"(?<=[\w.。]) ")

# None of these looks across a space, or treats the ends of the text specially.
_LOCAL_NORMALIZERS = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "BertNormalizer"}
_SPLITS_AT_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}
# Llama 3's pattern and Qwen's: in both, a space after other text always starts a new word.
WORD_PATTERNS = [
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{number}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for number in (r"\p{N}{1,3}", r"\p{N}")
]


def can_cut(spec: dict[str, Any]) -> bool:
    """True only for the kinds of tokenizer that are known to encode each word on its own."""
    normalizers = {step["type"] for step in _steps(spec.get("normalizer"), "normalizers")}
    first, *rest = _steps(spec.get("pre_tokenizer"), "pretokenizers") or [{"type": None}]
    if first["type"] == "Split":
        is_known = first["pattern"].get("Regex") in WORD_PATTERNS
        splits_words = is_known and first["behavior"] == "Isolated" and not first["invert"]
    elif first["type"] == "ByteLevel":
        splits_words = first.get("use_regex", True)
    else:
        splits_words = first["type"] in _SPLITS_AT_SPACES
    ordinary = [token for token in spec.get("added_tokens", []) if not token["special"]]
    return (
        splits_words
        and normalizers <= _LOCAL_NORMALIZERS
        # BERT's normalizer adds spaces, which a byte-level tokenizer would keep.
        and ("BertNormalizer" not in normalizers or first["type"] in _SPLITS_AT_SPACES)
        and all(step["type"] == "ByteLevel" for step in rest)
        and not any(map(_reaches_past_a_word, ordinary))
    )


def cut(text: str, size: int) -> Iterator[str]:
    """Parts of at least `size` characters, but for the last. Each further one starts with a space."""
    start = 0
    while found := _WORD_END.search(text, start + size):
        yield text[start : found.start()]
        start = found.start()
    yield text[start:]


def _reaches_past_a_word(token: dict[str, Any]) -> bool:
    is_plain = token["content"].isascii() and not re.search(r"\S\s", token["content"])
    return token["rstrip"] or token["single_word"] or not is_plain


def _steps(component: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    if component is None:
        return []
    return component[key] if component["type"] == "Sequence" else [component]
