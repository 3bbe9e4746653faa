"""The tokens that only a template may write, and how text that spells one is kept from becoming one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import text_buffers

# Digits pass unchanged through every filter that a template applies to text.
_DISGUISE = "8406175329071"
_DISGUISED = re.compile(_DISGUISE + r"([0-9]{7})")


class ControlTokens:
    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = dict(ids)
        self._texts = {number: text for text, number in ids.items()}
        self.pattern = re.compile(f"({_any_of(sorted(ids))})" if ids else "((?!))")
        self._first_bytes = {text.encode()[0] for text in ids}

    def spelled_in(self, texts: pa.Array) -> list[int]:
        """Which of these strings hold a control token. Few have even its first byte, a quick test."""
        data, offsets = text_buffers(texts.cast(pa.large_string()))
        starts = [np.flatnonzero(data == byte) for byte in self._first_bytes]
        places = np.unique(np.searchsorted(offsets, np.concatenate([[], *starts]), "right") - 1)
        candidates = zip(places.tolist(), texts.take(places).to_pylist(), strict=True)
        return [at for at, text in candidates if text and self.pattern.search(text)]

    def disguise(self, value: Any) -> Any:
        """Parsed JSON, with a number in place of each control token in its strings and keys."""
        if isinstance(value, str):
            return self.pattern.sub(lambda found: f"{_DISGUISE}{self.ids[found[0]]:07d}", value)
        if isinstance(value, dict):
            return {self.disguise(key): self.disguise(item) for key, item in value.items()}
        return [self.disguise(item) for item in value] if isinstance(value, list) else value

    def reveal(self, text: str) -> str:
        return _DISGUISED.sub(lambda found: self._texts.get(int(found[1]), found[0]), text)


def _any_of(texts: list[str]) -> str:
    """A pattern for the longest of these sorted texts. As a tree, it stays fast for thousands."""
    if len(texts) == 1:
        return re.escape(texts[0])
    rests: dict[str, list[str]] = {}
    for text in filter(None, texts):
        rests.setdefault(text[0], []).append(text[1:])
    branches = "|".join(re.escape(first) + _any_of(rest) for first, rest in rests.items())
    return f"(?:{branches})" + ("" if texts[0] else "?")
