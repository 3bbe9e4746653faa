"""The parsed JSON of a `tokenizer.json`, and what several modules ask of it."""

from __future__ import annotations

from typing import Any

Spec = dict[str, Any]

# Llama 3's pattern and Qwen's, which differ in how many digits a word may have.
WORD_PATTERNS = {
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{number}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+": digits
    for number, digits in ((r"\p{N}{1,3}", 3), (r"\p{N}", 1))
}


def is_first_format(spec: Spec) -> bool:
    """False for the files that tokenizers 1.x saves, whose parts have other meanings."""
    return spec.get("version", "1.0") == "1.0"


def normalizers(spec: Spec) -> list[Spec]:
    return _steps(spec.get("normalizer"), "normalizers")


def pre_tokenizers(spec: Spec) -> list[Spec]:
    return _steps(spec.get("pre_tokenizer"), "pretokenizers")


def digits_in_a_word(step: Spec) -> int | None:
    """None unless this pre-tokenizer splits by one of the `WORD_PATTERNS`."""
    is_split = step["type"] == "Split" and step["behavior"] == "Isolated" and not step.get("invert")
    return WORD_PATTERNS.get(step["pattern"].get("Regex")) if is_split else None


def is_plain_bpe(model: Spec) -> bool:
    """BPE that does not mark where in a word a piece stands."""
    return "merges" in model and not (
        model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    )


def merges(model: Spec) -> list[list[str]]:
    """The library takes any string that starts with `#version` for the header of a `merges.txt`."""
    pairs = model["merges"]
    if pairs and isinstance(pairs[0], str):
        return [pair.split(" ") for pair in pairs if not pair.startswith("#version")]
    return pairs


def _steps(component: Spec | None, key: str) -> list[Spec]:
    if component is None:
        return []
    return component[key] if component["type"] == "Sequence" else [component]
