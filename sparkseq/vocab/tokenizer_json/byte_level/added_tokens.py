"""Finds the added tokens that are matched in text, such as Qwen's `<tool_call>`."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from sparkseq.vocab.tokenizer_json.spec import Spec


class AddedTokens:
    def __init__(self, spec: Spec, find: Callable[[str], int | None]) -> None:
        tokens = [token for token in spec.get("added_tokens", []) if token["content"]]
        ordinary = [token for token in tokens if not token["special"]]
        self._ordinary = _any_of(ordinary) if ordinary else None
        # The library searches twice, before and after it normalizes. Only one of the searches is made here.
        plain = [
            token
            for token in ordinary
            if token["normalized"] == ordinary[0]["normalized"]
            and not (token["lstrip"] or token["rstrip"] or token["single_word"])
        ]
        self._ids = {token["content"].encode(): find(token["content"]) for token in plain}
        others = [token for token in tokens if token["content"].encode() not in self._ids]
        self._others = _any_of(others) if others else None

    def __call__(self, data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """The start, stop and id of each token, and the rows that only the library can be trusted with."""
        matches: list[tuple[int, int, int | None]] = []
        hard_rows = []
        text, start = data.data, 0
        while self._ordinary and (first := self._ordinary.search(text, start)):
            row = int(np.searchsorted(offsets, first.start(), "right")) - 1
            start, stop = offsets[row : row + 2].tolist()
            if self._others and self._others.search(text, start, stop):
                hard_rows.append(row)
            else:
                found = self._ordinary.finditer(text, start, stop)
                matches += [(*match.span(), self._ids[match[0]]) for match in found]
            start = stop
        return np.array(matches, np.int64).reshape(-1, 3), hard_rows


def _any_of(tokens: list[Spec]) -> re.Pattern[bytes]:
    """Matches the longest of those that start first."""
    contents = sorted({token["content"].encode() for token in tokens}, key=len, reverse=True)
    return re.compile(b"|".join(map(re.escape, contents)))
