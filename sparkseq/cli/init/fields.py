"""Guesses which fields of a file's records hold the text, and which holds the split."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sparkseq.cli.init.names import INPUTS, split_of
from sparkseq.cli.init.notes import doubt, named
from sparkseq.columns import (
    ANSWER_WORDS,
    PASSAGES,
    REQUEST_WORDS,
    SPLIT_FIELDS,
    SPLIT_WORDS,
    TRAIN,
    is_request,
    is_tag,
    words_of,
)
from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.formats.csv.dialect import fold
from sparkseq.formats.json.nested import OUTWARD
from sparkseq.language_names import LANGUAGE

_DOCUMENTS = ("text", "content", "body", "code")
# A request is not whole without the fields that go before and after it in a prompt.
_BEFORE_REQUEST = ("system", "system prompt", "system message", "instruction")
_AFTER_REQUEST = (
    *("input", *PASSAGES, "background"),
    *("question", "choices", "options", "choices.text"),
)
_BAD_ANSWERS = {"wrong", "incorrect", "false", "bad", "rejected", "negative", "distractor", "plausible"}
IS_A_GUESS = "so `columns` is a guess"
_TEXTS_NAMED, _OTHERS_NAMED = 100, 20
_SHORTEST_PASSAGE = 50  # characters, on average


@dataclass(frozen=True)
class Field:
    name: str
    texts: list[str]  # of the records that have it
    kind: Literal["text", "texts", "number", "unusable"] = "text"

    @property
    def own_name(self) -> str:
        """Without the way to it, so that `../context` and `meta.context` are both `context`."""
        return fold(re.sub(r"\[\d+\]", "", self.name).rpartition(".")[2].lstrip("/"))

    @property
    def is_request(self) -> bool:
        return is_request(self.own_name)

    @property
    def is_of_other_record(self) -> bool:
        """Such as `../test[0].question`, in a list beside the one that is read."""
        return self.name.startswith(OUTWARD) and "[" in self.name

    @property
    def may_be_passage(self) -> bool:
        """As a part of a prompt: by its name, or as its values are long and come again."""
        texts = [text for text in self.texts if text]
        is_repeated = len({*texts}) < 0.9 * len(texts) and self.characters >= _SHORTEST_PASSAGE * len(texts)
        is_material = self.kind == "text" and not self.is_request and not is_tag(self.own_name)
        return self.own_name in PASSAGES or (is_material and is_repeated)

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    @property
    def has_words(self) -> bool:
        wordy = sum(bool(re.search(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\0-\u07ff]{2}", text)) for text in self.texts)
        return wordy > sum(map(bool, self.texts)) / 4

    @property
    def is_prose(self) -> bool:
        """Not an id, a number, a date, an address or a label."""
        return self.has_words and len(set(self.texts)) > sum(map(bool, self.texts)) / 20


def choose_fields(
    fields: Sequence[Field], asked: Sequence[str], file: str, notes: list[str]
) -> dict[str, list[Field]]:
    """`text`, or `encoder` and `decoder`, each with the fields that make it up."""
    own = {field.own_name for field in fields if not field.is_of_other_record and not asked}
    usable = [f for f in fields if f.kind != "unusable" and not (f.is_of_other_record and f.own_name in own)]
    *inputs, last = [_by_name(usable, name, file) for name in asked] or _guess(usable, file, notes)
    if len(inputs) == 1 and not asked:
        inputs = _whole_prompt(inputs[0], [field for field in usable if field is not last])
    return {"encoder": inputs, "decoder": [last]} if inputs else {"text": [last]}


def _guess(fields: Sequence[Field], file: str, notes: list[str]) -> list[Field]:
    most = max((len(field.texts) for field in fields), default=0)
    usual = [field for field in fields if len(field.texts) > most / 2]
    worded = [field for field in usual if any(re.search(r"[^\W\d]", text) for text in field.texts)]
    prose = [field for field in usual if field.is_prose] or worded
    if not prose:
        names = ", ".join(repr(field.name) for field in fields[:20]) or "none"
        raise DataError(f"no field of {file} looks like text. There are: {names}. Choose with --field NAME.")
    languages = [field for field in prose if re.fullmatch(LANGUAGE, field.name.rpartition(".")[2])]
    if len(languages) > 1:
        if len(languages) > 2:
            notes.append(unsure("There are more than two languages", languages))
        return languages[:2]
    # An answer may well be one word or a number, which is no prose, and some questions have none.
    answers = [field for field in fields if len(field.texts) > most / 4 and not _names_a_target(field)]
    output = _best_named([field for field in answers if field.is_prose] + prose, ANSWER_WORDS) or _best_named(
        [field for field in answers if " " not in fold(field.name) and "answer" not in field.name[7:]],
        ANSWER_WORDS,
    )
    others = [field for field in prose if field is not output]
    # A few questions or instructions may be asked over and over.
    repeated = [field for field in usual if field.has_words and field.is_request]
    given = _best_named(others, INPUTS) or _best_named(repeated if output else [], INPUTS)
    documents = [field for field in others if field.own_name in _DOCUMENTS]
    if documents and not given and not output:
        return documents[:1]
    longest = sorted((field for field in others if field is not given), key=lambda field: -field.characters)
    if not given and not output:
        # Without a header, a pair comes before its notes, such as a licence.
        is_numbered = all(field.name.isdecimal() for field in prose)
        chosen = prose[:2] if is_numbered else [field for field in prose if field in longest[:2]]
    else:
        pair = [given or next(iter(documents + longest), None), output or next(iter(longest), None)]
        chosen = [field for field in pair if field]
    if len(prose) > 1 and not (output and (given or len(others) == 1)):
        notes.append(unsure("The fields' names do not tell which is the input and which the output", prose))
    elif output and output.own_name == "target" and len(set(output.texts)) < len(output.texts) / 20:
        notes.append(unsure("The target has few values, and may be a topic", usual))
    return chosen


def _names_a_target(field: Field) -> bool:
    """Such as `"target": "de"`, which says what the output is like."""
    is_constant = len(field.texts) > 1 and len(set(field.texts)) == 1
    is_language = all(re.fullmatch(LANGUAGE, text) for text in field.texts)
    return field.own_name in ("target", "tgt", "trg") and (is_constant or is_language)


def unsure(why: str, choices: Sequence[Field]) -> str:
    return doubt(
        f"{why}, {IS_A_GUESS}. The choices are {named((field.name for field in choices), 20)}. "
        "Choose with --field INPUT --field OUTPUT, or with one --field for single texts."
    )


def _whole_prompt(given: Field, fields: Sequence[Field]) -> list[Field]:
    if not set(words_of(given.name)) & {*REQUEST_WORDS.split(), "input"}:
        return [given]

    def called(names: Sequence[str]) -> list[Field]:
        return [
            field
            for name in names
            for field in fields
            if name in (field.own_name, field.name)
            and field is not given
            and (field.kind != "number" or name == "input")
            and not re.search(r"\[[1-9]", field.name)
        ]

    return [*called(_BEFORE_REQUEST), given, *called(_AFTER_REQUEST)]


def _best_named(fields: Sequence[Field], names: str) -> Field | None:
    def rank(field: Field) -> tuple[bool, bool, bool, int]:
        is_later_item = bool(re.search(r"\[[1-9]", field.name))
        starts_so = words_of(field.name)[0] in (name, f"{name}s")
        return field.own_name == name, not is_later_item, starts_so, field.characters

    fields = [field for field in fields if _BAD_ANSWERS.isdisjoint(words_of(field.name))]
    for name in names.split():
        if found := [field for field in fields if {name, f"{name}s"} & set(words_of(field.name))]:
            return max(found, key=rank)
    return None


def _by_name(fields: Sequence[Field], name: str, file: str) -> Field:
    found = [field for field in fields if field.name == name]
    found = found or [field for field in fields if fold(field.name.replace("../", "")) == fold(name)]
    if not found:
        raise ConfigError(f"{file} has no field {name!r}. {suggest(name, [f.name for f in fields[:50]])}")
    return found[0]


def choose_split(fields: Sequence[Field], notes: list[str]) -> Field | None:
    """The field whose values are splits. `fields` are those that hold none of the chosen text."""
    spellings = {word for words in SPLIT_WORDS.values() for word in words}
    found, unclear = [], []
    for field in fields:
        values = [text.strip().lower() for text in field.texts if text.strip()]
        known = [value for value in values if value in spellings] if field.kind == "text" else []
        is_named = bool(SPLIT_FIELDS.intersection(words_of(field.own_name)))
        # Under another name, "valid" or "test" may well be a label.
        has_train, is_all_known = bool(set(known) & set(SPLIT_WORDS[TRAIN])), len(known) > 0.9 * len(values)
        # The rows that were seen may all be of one split, as files are often sorted by it.
        has_values = has_train or (is_all_known and set(known) != {"valid"})
        is_flag = split_of(field.own_name) and field.kind in ("text", "number")
        if known and (is_named or (has_train and is_all_known)):
            found.append(field)
        elif (is_named or has_values or is_flag) and not field.has_words and values:
            unclear.append(field)
    found.sort(key=lambda field: field.own_name != "split")
    for field in found[1:] + unclear * (not found):
        note = (
            f"The field {named([field.name])} may hold a split (the values seen are "
            f"{named(dict.fromkeys(field.texts), 5)}), but is not used as one, so its held-out rows may be "
            "trained on. If it is the split, read it and `compute` the column `split` from it."
        )
        notes.append(doubt(note))
    return found[0] if found else None


def note_others(others: Sequence[Field], notes: list[str]) -> None:
    """Names the fields that hold text, and the first few of the rest."""
    texts = [field.name for field in others if field.has_words]
    rest = [field.name for field in others if not field.has_words]
    if texts:
        notes.append(f"Other fields with text, not read: {named(texts, _TEXTS_NAMED)}.")
    if rest:
        notes.append(f"Other fields, not read: {named(rest, _OTHERS_NAMED)}.")
