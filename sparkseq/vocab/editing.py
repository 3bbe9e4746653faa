"""Changes to a model file of either kind. A `tokenizer.json` is changed as JSON, not through its library."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from sparkseq.vocab.spm.model_file import ModelFile, without_dummy_prefix
from sparkseq.vocab.tokenizer_json import spec as specs
from sparkseq.vocab.tokenizer_json.spec import Spec

TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized")


def is_json(model: bytes) -> bool:
    # A SentencePiece file starts with a line feed and a length, which can be that of a brace.
    return re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', model[:1000]) is not None


def as_file(spec: Spec) -> bytes:
    return json.dumps(spec, ensure_ascii=False, separators=(",", ":")).encode()


def added_token(number: int, content: str, *, special: bool) -> Spec:
    return {"id": number, "content": content, **dict.fromkeys(TOKEN_FLAGS, False), "special": special}


def prepends_blindly(model: bytes) -> bool:
    """True if a space is put before every text, even one that starts with a space."""
    if not is_json(model):
        file = ModelFile.parse(model)
        return file.add_dummy_prefix and not file.remove_extra_whitespaces
    return any(step["type"] == "Prepend" for step in specs.normalizers(json.loads(model)))


def without_prefix(model: bytes) -> bytes:
    """The model that puts no `▁` before a text. The same bytes, if this one puts none."""
    if not is_json(model):
        return without_dummy_prefix(model) if ModelFile.parse(model).add_dummy_prefix else model
    spec = json.loads(model)
    steps = specs.normalizers(spec)
    kept = [step for step in steps if step["type"] != "Prepend"]
    prefixing = [step for step in specs.pre_tokenizers(spec) if prepend_scheme(step) != "never"]
    if kept == steps and not prefixing:
        return model
    spec["normalizer"] = {"type": "Sequence", "normalizers": kept} if kept else None
    for step in prefixing:
        step.pop("add_prefix_space", None)
        step["prepend_scheme"] = "never"
    return as_file(spec)


def without_digit_cuts(model: bytes) -> bytes:
    """For a `tokenizer.json` whose two pre-tokenizers are Digits and ByteLevel."""
    spec = json.loads(model)
    return as_file({**spec, "pre_tokenizer": specs.pre_tokenizers(spec)[-1]})


def prepend_scheme(step: Spec) -> str:
    """Where a pre-tokenizer puts `▁`: `always`, only `first` and not after an added token, or `never`."""
    if step["type"] != "Metaspace" or step.get("add_prefix_space") is False:
        return "never"
    return step.get("prepend_scheme", "always")


def frame_of(processor: Spec | None) -> tuple[list[int], list[int]]:
    """The ids that a post-processor puts before and after a single text."""
    before: list[int] = []
    after: list[int] = []
    for step in [] if processor is None else processor.get("processors", [processor]):
        if step["type"] in ("BertProcessing", "RobertaProcessing"):
            before, after = [step["cls"][1], *before], [*after, step["sep"][1]]
        elif step["type"] == "TemplateProcessing":
            names = [part.get("SpecialToken", {}).get("id") for part in step["single"]]
            text, known = names.index(None), step["special_tokens"]
            before = [token for name in names[:text] for token in known[name]["ids"]] + before
            after += [token for name in names[text + 1 :] for token in known[name]["ids"]]
    return before, after


def framing(before: Sequence[tuple[str, int]], after: Sequence[tuple[str, int]]) -> Spec:
    """The post-processor that puts these (piece, id) around each text."""

    def around(text: str, type_id: int) -> list[Spec]:
        first, last = (
            [{"SpecialToken": {"id": piece, "type_id": type_id}} for piece, _ in side]
            for side in (before, after)
        )
        return [*first, {"Sequence": {"id": text, "type_id": type_id}}, *last]

    return {
        "type": "TemplateProcessing",
        "single": around("A", 0),
        "pair": around("A", 0) + around("B", 1),
        "special_tokens": {
            piece: {"id": piece, "ids": [token], "tokens": [piece]} for piece, token in (*before, *after)
        },
    }
