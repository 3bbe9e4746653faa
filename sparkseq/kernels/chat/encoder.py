"""Rendered conversations to ids, in bulk, and spans of characters to spans of tokens."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import Ragged, offsets_of, text_buffers
from sparkseq.kernels.chat.renderer import Rendered
from sparkseq.kernels.chat.vocabulary import ChatVocabulary

_NO_TOKEN = -1
# Unicode's white space, which is what the tokenizers library strips. Python's has four more characters.
_SPACES = "".join(filter(str.isspace, map(chr, [*range(0x1C), *range(0x20, 0x3001)])))


def encode(vocabulary: ChatVocabulary, rows: Sequence[Rendered]) -> tuple[Ragged, np.ndarray]:
    """The rows' ids, and for each of their spans its first token and the one after its last, in `values`.

    A token that lies partly inside a span belongs to it.
    """
    parts: list[str] = []
    for row in rows:
        parts += row.parts
        parts.append("")  # so that each text has a control token after it, or none at the end of its row
    texts, controls = parts[::2], parts[1::2]
    text_starts = offsets_of(np.fromiter(map(len, parts), np.int64, len(parts)))[:-1:2]
    firsts = offsets_of(np.array([len(row.parts) // 2 + 1 for row in rows], np.int64))
    span_counts = np.array([len(row.spans) for row in rows], np.int64)
    edges = np.array([edge for row in rows for span in row.spans for edge in span], np.int64)
    edges += np.repeat(text_starts[firsts[:-1]], 2 * span_counts)
    owners = np.searchsorted(text_starts, edges, "right") - 1
    if vocabulary.strips_left or vocabulary.strips_right:
        text_starts = text_starts + _strip(vocabulary, texts, controls)

    is_first = np.zeros(len(texts), bool)
    is_first[firsts[:-1]] = True
    strings = pa.array(texts, pa.large_string())
    text_ids = vocabulary.encode(strings, is_first)
    number_of = {**vocabulary.controls.ids, "": _NO_TOKEN}
    control_ids = np.fromiter(map(number_of.__getitem__, controls), np.int32, len(controls))
    has_control = control_ids != _NO_TOKEN
    values = np.insert(text_ids.values, text_ids.offsets[1:][has_control], control_ids[has_control])
    token_starts = text_ids.offsets + offsets_of(has_control)

    characters = edges - text_starts[owners]
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))[owners]
    tokens = np.where(characters > 0, text_ids.lengths[owners], 0)
    inner = np.flatnonzero((characters > 0) & (characters < sizes))
    heads = [
        texts[owner][:size]
        for owner, size in zip(owners[inner].tolist(), characters[inner].tolist(), strict=True)
    ]
    is_end = inner % 2 == 1
    counts = _count_by_bytes(vocabulary, texts, strings, text_ids, owners[inner], heads, is_end)
    if len(rest := np.flatnonzero(counts < 0)):
        chosen = owners[inner[rest]]
        head_ids = vocabulary.encode(pa.array([heads[i] for i in rest], pa.large_string()), is_first[chosen])
        for index, (at, owner) in enumerate(zip(rest, chosen, strict=True)):
            counts[at] = _count_by_ids(vocabulary, _row(text_ids, owner), _row(head_ids, index), is_end[at])
    tokens[inner] = counts
    spans = (token_starts[owners] + tokens).reshape(-1, 2)
    is_empty = edges[::2] == edges[1::2]
    spans[is_empty, 1] = spans[is_empty, 0]  # even inside a token
    return Ragged(values, token_starts[firsts]), spans


def _strip(vocabulary: ChatVocabulary, texts: list[str], controls: list[str]) -> np.ndarray:
    """Removes the white space that control tokens swallow. Returns how much each text lost at its start."""
    lost = np.zeros(len(texts), np.int64)
    for index, control in enumerate(controls):
        if control in vocabulary.strips_left:
            texts[index] = texts[index].rstrip(_SPACES)
        if control in vocabulary.strips_right:
            kept = texts[index + 1].lstrip(_SPACES)
            lost[index + 1], texts[index + 1] = len(texts[index + 1]) - len(kept), kept
    return lost


def _count_by_bytes(
    vocabulary: ChatVocabulary,
    texts: list[str],
    strings: pa.Array,
    ids: Ragged,
    owners: np.ndarray,
    heads: list[str],
    is_end: np.ndarray,
) -> np.ndarray:
    """How many tokens of each owner lie in its head, or -1 where its tokens do not spell it byte for byte."""
    if vocabulary.piece_bytes is None or not heads:
        return np.full(len(heads), -1)
    token_starts = offsets_of(vocabulary.piece_bytes[ids.values])
    text_starts = token_starts[ids.offsets]
    # Such a tokenizer may lose bytes but never adds any, so equal sizes mean that it lost none.
    is_exact = (np.diff(text_starts) == np.diff(text_buffers(strings)[1]))[owners]
    if vocabulary.composes:
        is_exact &= [unicodedata.is_normalized("NFC", texts[owner]) for owner in owners.tolist()]
    places = text_starts[owners] + [len(head.encode()) for head in heads]
    whole_tokens = np.searchsorted(token_starts, places, "right") - 1
    counts = whole_tokens + (is_end & (token_starts[whole_tokens] < places)) - ids.offsets[owners]
    return np.where(is_exact, counts, -1)


def _count_by_ids(vocabulary: ChatVocabulary, ids: np.ndarray, head_ids: np.ndarray, is_end: bool) -> int:
    """The same for any tokenizer, given what it makes of the head alone."""
    if np.array_equal(ids[: len(head_ids)], head_ids):
        return len(head_ids)
    whole, head = ids.tolist(), head_ids.tolist()
    shared = len(os.path.commonprefix([whole, head]))  # noqa: RUF071
    # What follows changed the head's last tokens. Those that spell no more than the head are still its own.
    decode, count = vocabulary.codec.decode, shared
    goal, spelled = decode([head, whole[:shared]])
    for longer in range(shared + 1, len(whole) + 1):
        text = decode([whole[:longer]])[0]
        if spelled == goal or not goal.startswith(text.rstrip("\ufffd")):
            break
        if goal.startswith(text):  # else it ends inside a character
            count, spelled = longer, text
    return min(count + int(is_end and spelled != goal), len(whole))


def _row(ids: Ragged, index: int) -> np.ndarray:
    return ids.values[ids.offsets[index] : ids.offsets[index + 1]]
