"""Encoding text in which some control tokens are spelled out."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, enumerate_items, offsets_of
from sparkseq.errors import ConfigError, suggest
from sparkseq.vocab.spm.model_file import CONTROL, UNKNOWN, USER_DEFINED, ModelFile
from sparkseq.vocab.tokenizer import Tokenizer


class SpecialEncoder:
    """Cuts text at the tokens and encodes each part by itself, as transformers does."""

    def __init__(self, vocab: Tokenizer, tokens: Sequence[str]) -> None:
        known = _added_tokens(vocab)
        for token in tokens:
            if token not in known and token in _added_tokens(whole := vocab.with_own_sentinels()):
                raise ConfigError(f"'special' has {token!r}, which needs extra_ids: {whole.extra_ids}.")
            if token not in known:
                raise ConfigError(
                    f"'special' has {token!r}, which is no control token of the vocabulary. "
                    + suggest(token, [name for name in known if known[name]["special"]][:200])
                )
        # The vocabulary matches the others already.
        chosen = sorted((token for token in tokens if known[token]["special"]), key=len, reverse=True)
        self._ids = {token: known[token]["id"] for token in chosen}
        self._strips = {
            side: {token for token in chosen if known[token].get(side)} for side in ("lstrip", "rstrip")
        }
        self._pattern = re.compile(f"({'|'.join(map(re.escape, chosen)) or '(?!)'})")
        self._first_codec, self._later_codec = vocab.codec, vocab.codec_after_control

    def encode(self, texts: pa.Array) -> Ragged:
        rows = [self._cut(text) for text in texts.to_pylist()]
        firsts = self._first_codec.encode(pa.array([row[0] for row in rows], pa.large_string()))
        later = self._later_codec.encode(
            pa.array(chain.from_iterable(row[2::2] for row in rows), pa.large_string())
        )
        tokens = np.array([self._ids[token] for row in rows for token in row[1::2]], np.int32)
        # Each later part comes after its token, and each row is its first part and then its later ones.
        later = Ragged(
            np.insert(later.values, later.offsets[:-1], tokens), later.offsets + np.arange(len(tokens) + 1)
        )
        counts = np.array([len(row) // 2 + 1 for row in rows], np.int64)
        owners, numbers = enumerate_items(counts)
        order = np.where(numbers == 0, owners, len(rows) + np.cumsum(numbers > 0) - 1)
        parts = Ragged.concat([firsts, later]).take(order)
        return Ragged(parts.values, parts.offsets[offsets_of(counts)])

    def _cut(self, text: str) -> list[str]:
        """Text and tokens in turn."""
        parts = self._pattern.split(text)
        for at in range(1, len(parts), 2):
            if parts[at] in self._strips["lstrip"]:
                parts[at - 1] = parts[at - 1].rstrip()
            if parts[at] in self._strips["rstrip"]:
                parts[at + 1] = parts[at + 1].lstrip()
        return parts


def control_tokens(vocab: Tokenizer) -> dict[str, int]:
    """Those that text does not match."""
    return {text: token["id"] for text, token in _added_tokens(vocab).items() if token["special"] and text}


def _added_tokens(vocab: Tokenizer) -> dict[str, dict[str, Any]]:
    if vocab.suffix == ".json":
        listed = json.loads(vocab.model).get("added_tokens") or []
        return {token["content"]: {**token, "id": vocab.codec.find(token["content"])} for token in listed}
    file = ModelFile.parse(vocab.model)
    return {
        file.pieces[at].decode(): {"id": at, "special": file.kinds[at] != USER_DEFINED}
        for at in np.flatnonzero(np.isin(file.kinds, (CONTROL, UNKNOWN, USER_DEFINED))).tolist()
    }
