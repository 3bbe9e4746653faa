"""Labels each text with its language, and drops rows in other languages than the wanted ones."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkseq.arrays.conversations import conversation_text, is_conversation
from sparkseq.arrays.rows import with_columns, with_field
from sparkseq.errors import ConfigError
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.kernels.filter import drop_for_reasons
from sparkseq.kernels.language import models
from sparkseq.kernels.language.codes import UNDETERMINED, macrolanguage, usual_code
from sparkseq.kernels.text.characters import Characters

FEWEST_LETTERS = 10
_SYLLABLES = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Ethiopic}]"  # each counts as three letters
_PIECES, _PIECE_CHARACTERS = 5, 300
_MOST_CAPITALS = 0.3
_LINK = re.compile(r"(?:https?://|www\.)[!-~]+")


def label_column(column: str) -> str:
    return f"{column}_lang"


def score_column(column: str) -> str:
    return f"{column}_lang_score"


def languages_by_label(model: models.Model, wanted: Collection[str], *, is_default: bool) -> dict[str, str]:
    """A variety counts as its macrolanguage where that is wanted, and the variety itself is not.

    The default model takes a twentieth of standard Chinese for Wu, so there it does so unasked.
    """
    languages = {}
    for label in model.labels:
        # A bare `als` is Wikipedia's name for Alemannic, and not ISO's Tosk Albanian.
        code = "gsw" if label == "als" else usual_code(label) or label
        broader = macrolanguage(code)
        languages[label] = (
            broader if broader and code not in wanted and (is_default or broader in wanted) else code
        )
    return languages


@dataclass(frozen=True)
class LanguageKernel(Kernel):
    source: str | None
    sha256: str
    languages: Mapping[str, Mapping[str, str]]  # for each column, by the model's label
    keep: Mapping[str, tuple[str, ...]]
    min_score: float | None
    splits: tuple[str, ...]

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        for name in self.languages:
            if (kind := incoming.field(name).type) != pa.string() and not is_conversation(kind):
                raise ConfigError(f"column {name!r} must be text or a conversation, but is {kind}")
            incoming = with_field(incoming, label_column(name), pa.string())
            incoming = with_field(incoming, score_column(name), pa.float64())
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            model = models.load(self.source, self.sha256)
            added, wrong, short = {}, np.zeros(len(batch), bool), np.zeros(len(batch), bool)
            for name, languages in self.languages.items():
                texts = conversation_text(batch[name]) if is_conversation(batch[name].type) else batch[name]
                found = [_identify(model, languages, text) for text in _samples(texts)]
                codes = np.array([code for code, _ in found], object)
                scores = np.array([score for _, score in found], float)
                told = ~np.isnan(scores)
                if name in self.keep:
                    wrong |= told & np.array([code not in self.keep[name] for code in codes], bool)
                wrong |= scores < (self.min_score or 0)
                short |= ~told
                added[label_column(name)] = pa.array(codes, pa.string())
                added[score_column(name)] = pa.array(scores, mask=~told)
            tally.counted["too_short_to_tell"] += int((short & ~wrong).sum())
            labelled = with_columns(batch, self.schema(batch.schema), added)
            yield drop_for_reasons(labelled, {"wrong_language": wrong}, self.splits, tally)


def _identify(model: models.Model, languages: Mapping[str, str], text: str | None) -> tuple[str, float]:
    if text is None:
        return UNDETERMINED, np.nan
    scores: dict[str, float] = {}
    for label, probability in model.guesses(text):
        scores[languages[label]] = scores.get(languages[label], 0) + probability
    code = max(scores, key=scores.__getitem__, default=UNDETERMINED)
    # The last digits of a float32 sum depend on the processor.
    return code, round(min(scores.get(code, 0), 1), 3)


def _samples(texts: pa.Array) -> Iterator[str | None]:
    """What the model sees of each text: one line without links. None if it is too short to tell."""
    lines = [" ".join(_LINK.sub(" ", _spread(text or "")).split()) for text in texts.to_pylist()]
    characters = Characters.of(pa.array(lines, pa.string()))
    letters, syllables, capitals, small = (
        characters.count(characters.matching(kind))
        for kind in (r"[\pL\pM]", _SYLLABLES, r"\p{Lu}", r"\p{Ll}")
    )
    is_short, shouts = (
        letters + 2 * syllables < FEWEST_LETTERS,
        capitals > _MOST_CAPITALS * (capitals + small),
    )
    for line, short, loud in zip(lines, is_short.tolist(), shouts.tolist(), strict=True):
        yield None if short else line.replace("İ", "i").lower() if loud else line


def _spread(text: str) -> str:
    """Pieces from all over a long text, so that a menu at its start does not decide."""
    if len(text) <= _PIECES * _PIECE_CHARACTERS:
        return text
    text = " ".join(text.split())  # padding would fill the pieces
    step = max(len(text) // _PIECES, _PIECE_CHARACTERS)
    starts = range((step - _PIECE_CHARACTERS) // 2, len(text), step)[:_PIECES]
    return " ".join(text[start : start + _PIECE_CHARACTERS] for start in starts)
