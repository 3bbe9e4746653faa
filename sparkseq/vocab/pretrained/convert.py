"""A SentencePiece model as a `tokenizer.json`."""

from __future__ import annotations

import base64
import re

from sparkseq.errors import ConfigError
from sparkseq.vocab.editing import added_token
from sparkseq.vocab.spm.model_file import (
    BPE,
    CONTROL,
    NORMAL,
    UNIGRAM,
    UNKNOWN,
    USER_DEFINED,
    WORD,
    ModelFile,
)
from sparkseq.vocab.tokenizer_json.spec import Spec

SPACE = "▁"


def as_spec(model: bytes, prepend_scheme: str | None = None) -> Spec:
    """With a `prepend_scheme`, a text gets its first space as in transformers' tokenizer for Llama."""
    file = ModelFile.parse(model)
    if file.whitespace_as_suffix or not file.escape_whitespaces:
        raise ConfigError(
            "a tokenizer.json cannot express this SentencePiece model, which was trained with "
            "treat_whitespace_as_suffix, or without escape_whitespaces. Use its .model file alone."
        )
    pieces = [piece.decode() for piece in file.pieces]
    kinds = dict(zip(pieces, file.kinds.tolist(), strict=True))
    symbols = [piece for piece, kind in kinds.items() if kind == USER_DEFINED]
    splitters = _splitters(file, symbols)
    if prepend_scheme:
        splitters.insert(
            0, {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": prepend_scheme, "split": False}
        )
    decoders = [_replace("String", SPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders += [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * file.add_dummy_prefix
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            added_token(number, piece, special=True)
            for number, piece in enumerate(pieces)
            if kinds[piece] in (CONTROL, UNKNOWN)
        ],
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(file, prepends=not prepend_scheme)},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters} if splitters else None,
        "post_processor": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": _model(file, kinds, takes_whole_pieces=bool(symbols) or file.model_type == WORD),
    }


def _normalizers(file: ModelFile, *, prepends: bool) -> list[Spec]:
    steps = []
    if file.character_map:
        steps.append(
            {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(file.character_map).decode()}
        )
    if file.remove_extra_whitespaces:
        steps += [_replace("Regex", " {2,}", " "), _replace("Regex", rf"\A | ?(?:{SPACE} ?)*\z", "")]
    if file.add_dummy_prefix and prepends:
        steps.append({"type": "Prepend", "prepend": SPACE})
    return [*steps, _replace("String", " ", SPACE)]


def _splitters(file: ModelFile, symbols: list[str]) -> list[Spec]:
    if file.model_type == WORD:
        return [_split(SPACE, "MergedWithNext")]
    # Text that spells a byte piece must not be taken for one.
    steps = [_split("<(?=0x[0-9A-F]{2}>)", "MergedWithPrevious")]
    steps *= file.byte_fallback and (file.model_type == UNIGRAM or bool(symbols))
    if symbols:
        steps.append(_split("|".join(map(re.escape, sorted(symbols, key=len, reverse=True))), "Isolated"))
    return steps


def _model(file: ModelFile, kinds: dict[str, int], *, takes_whole_pieces: bool) -> Spec:
    ids = {piece: number for number, piece in enumerate(kinds)}
    scores = dict(zip(kinds, file.scores.tolist(), strict=True))
    unknown = next(piece for piece, kind in kinds.items() if kind == UNKNOWN)
    if file.model_type == UNIGRAM:
        vocab = [[piece, score] for piece, score in scores.items()]
        return {
            "type": "Unigram",
            "unk_id": ids[unknown],
            "vocab": vocab,
            "byte_fallback": file.byte_fallback,
        }
    # SentencePiece joins any two pieces that make up a third, the best scored first.
    mergeable = [piece for piece, kind in kinds.items() if kind == NORMAL and file.model_type == BPE]
    merges = [
        [piece[:cut], piece[cut:]]
        for piece in sorted(mergeable, key=lambda piece: -scores[piece])
        for cut in range(1, len(piece))
        if kinds.get(piece[:cut]) == kinds.get(piece[cut:]) == NORMAL
    ]
    return {
        "type": "BPE",
        "unk_token": unknown,
        "fuse_unk": True,
        "byte_fallback": file.byte_fallback,
        "ignore_merges": takes_whole_pieces,
        "vocab": ids,
        "merges": [" ".join(pair) for pair in merges],
    }


def _replace(kind: str, pattern: str, content: str) -> Spec:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def _split(regex: str, behavior: str) -> Spec:
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": False}
