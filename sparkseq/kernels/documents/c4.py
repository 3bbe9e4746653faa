"""C4's rules, which remove lines from a document before they judge what is left."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import offsets_of
from sparkseq.kernels.documents.measures import Documents, matches
from sparkseq.kernels.text.characters import SPACES, Characters, run_starts

_CITATION = r"\[(\d*|edit|citation needed)\]"
_POLICY = r"(?i)terms of use|(privacy|cookie) policy|use(s| of)? cookies"
# An initial or a title ends no sentence.
_ABBREVIATION = r"\b([A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Inc|Ltd|Co|Corp|vs|e\.g|i\.e|[ap]\.m)\."
_NEXT_SENTENCE = r"([^.]\.|[!?])\p{P}*\s[^\pL\pN]*[\pL\pN]|\p{Ll}\.\p{Lu}"


class Cleaned(NamedTuple):
    texts: pa.Array
    broken: dict[str, np.ndarray]  # by rule, a mask over the documents
    removed: dict[str, np.ndarray]  # by rule, a count for each document


def clean(documents: Documents, limits: Mapping[str, float]) -> Cleaned:
    """`limits` holds the rules that are on. A line that one rule has removed meets no later one."""
    lines = documents.lines
    texts, kept = pc.utf8_ltrim_whitespace(lines.texts), np.ones(len(lines.texts), bool)
    characters, broken, removed = Characters.of(texts), {}, {}

    def remove(rule: str, mask: np.ndarray) -> None:
        if rule in limits:
            removed[rule] = lines.total(kept & mask & lines.filled)
            kept[mask] = False

    def refuse(rule: str, pattern: str) -> None:
        if rule in limits:
            broken[rule] = lines.total(kept & matches(texts, pattern)) > 0

    remove("line_long_word", _has_long_word(characters, int(limits.get("line_long_word", 0))))
    if "citations" in limits:
        citations = pc.count_substring_regex(texts, _CITATION).to_numpy()
        removed["citations"] = lines.total(kept * citations)
        texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, _CITATION, ""))
    remove("line_unpunctuated", ~matches(texts, "[.?!\"']$") | matches(texts, r"\.\.\.$"))
    remove("line_few_words", characters.count_words() < limits.get("line_few_words", 0))
    refuse("lorem_ipsum", "(?i)lorem ipsum")
    remove("line_javascript", matches(texts, "(?i)javascript"))
    refuse("curly_bracket", r"\{")
    remove("line_policy", matches(texts, _POLICY))
    if "too_few_sentences" in limits:
        more = pc.count_substring_regex(pc.replace_substring_regex(texts, _ABBREVIATION, "x"), _NEXT_SENTENCE)
        sentences = lines.total((kept & lines.filled) * (more.to_numpy() + 1))
        broken["too_few_sentences"] = sentences < limits["too_few_sentences"]
    offsets = pa.array(offsets_of(lines.total(kept).astype(np.int64)), pa.int32())
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, texts.filter(pa.array(kept))), "\n")
    return Cleaned(pc.utf8_trim_whitespace(joined), broken, removed)


def _has_long_word(lines: Characters, longest: int) -> np.ndarray:
    starts = run_starts(lines.matching(f"[^{SPACES}]"), longest + 1)
    rows, found = lines.rows_of(starts), np.zeros(len(lines.lengths), bool)
    found[rows[starts + longest < lines.offsets[rows + 1]]] = True
    return found
