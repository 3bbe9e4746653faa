"""The rules and their thresholds. docs/curation.md names the papers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from sparkseq.kernels.documents.measures import Documents, ratio

RuleSet = Literal["gopher_quality", "gopher_repetition", "c4", "fineweb"]

_STOP_WORDS = ["the", "be", "to", "of", "and", "that", "have", "with"]
_ELLIPSIS = r"\.\.\.|…"
_SENTENCE_END = "[.!?‼‽⁇-⁉。｡．！？؟۔।॥։።፧။។៕]"
_SHORT_LINE = 30


@dataclass(frozen=True)
class Rule:
    limit: float | None = None  # None for a rule that can only be on or off
    measure: Callable[[Documents], np.ndarray] | None = None  # None for those that c4.py applies itself
    is_minimum: bool = False
    is_share: bool = False
    needs: Literal["english", "spaces"] | None = None

    def broken(self, documents: Documents, limit: float) -> np.ndarray:
        assert self.measure is not None
        measured = self.measure(documents)
        return measured < limit if self.is_minimum else measured > limit


def _top_ngram(n: int, documents: Documents) -> np.ndarray:
    return ratio(documents.ngrams.top_characters(n), documents.characters)


def _duplicate_ngrams(n: int, documents: Documents) -> np.ndarray:
    return ratio(documents.ngrams.repeated_characters(n), documents.characters)


_share = partial(Rule, is_share=True)
_EMPTY = Rule(measure=lambda d: d.lines.total(d.lines.filled) == 0)

RULES: dict[RuleSet, dict[str, Rule]] = {
    "gopher_quality": {
        "too_few_words": Rule(50, lambda d: d.words, is_minimum=True, needs="spaces"),
        "too_many_words": Rule(100_000, lambda d: d.words),
        "short_words": Rule(3, lambda d: d.word_length, is_minimum=True),
        "long_words": Rule(10, lambda d: d.word_length, needs="spaces"),
        "hashes": Rule(0.1, lambda d: ratio(d.occurrences("#"), d.tokens)),
        "ellipses": Rule(0.1, lambda d: ratio(d.occurrences("...") + d.occurrences("…"), d.tokens)),
        "bullet_lines": _share(0.9, lambda d: d.share_of_all_lines(d.lines.starting(r"[\s\p{Z}]*[•-]"))),
        "ellipsis_lines": _share(0.3, lambda d: d.share_of_all_lines(d.lines.ending(_ELLIPSIS))),
        "few_alphabetic_words": _share(
            0.8, lambda d: ratio(d.tokens_with_letters, d.tokens), is_minimum=True, needs="spaces"
        ),
        "few_stop_words": Rule(2, lambda d: d.distinct_of(_STOP_WORDS), is_minimum=True, needs="english"),
    },
    "gopher_repetition": {
        "empty": _EMPTY,
        "duplicate_paragraphs": _share(0.3, lambda d: d.paragraphs.share(d.paragraphs.repeated)),
        "duplicate_paragraph_chars": _share(
            0.2, lambda d: ratio(d.paragraphs.repeated_characters, d.characters)
        ),
        "duplicate_lines": _share(0.3, lambda d: d.lines.share(d.lines.repeated)),
        "duplicate_line_chars": _share(0.2, lambda d: ratio(d.lines.repeated_characters, d.characters)),
        **{
            f"top_{n}gram": _share(limit, partial(_top_ngram, n), needs="spaces")
            for n, limit in enumerate((0.2, 0.18, 0.16), 2)
        },
        **{
            f"duplicate_{n}grams": _share(limit, partial(_duplicate_ngrams, n))
            for n, limit in enumerate((0.15, 0.14, 0.13, 0.12, 0.11, 0.1), 5)
        },
    },
    "c4": {
        "line_long_word": Rule(1000),
        "citations": Rule(),
        "line_unpunctuated": Rule(needs="english"),
        "line_few_words": Rule(3, needs="spaces"),
        "lorem_ipsum": Rule(),
        "line_javascript": Rule(),
        "curly_bracket": Rule(),
        "line_policy": Rule(needs="english"),
        "too_few_sentences": Rule(5, needs="english"),
    },
    "fineweb": {
        "empty": _EMPTY,
        "few_punctuated_lines": _share(
            0.12, lambda d: d.lines.share(d.lines.ending(_SENTENCE_END)), is_minimum=True
        ),
        "short_lines": _share(0.67, lambda d: d.lines.share(d.lines.lengths <= _SHORT_LINE), needs="spaces"),
        "repeated_line_chars": _share(
            0.01, lambda d: ratio(d.lines.repeated_characters, d.characters - d.occurrences("\n"))
        ),
        "many_newlines": Rule(0.3, lambda d: ratio(d.occurrences("\n"), d.tokens), needs="spaces"),
    },
}
