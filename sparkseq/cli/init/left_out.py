"""Warns of fields that are not read, though the examples may be wrong without them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sparkseq.cli.init.fields import IS_A_GUESS, Field, unsure
from sparkseq.cli.init.names import split_of
from sparkseq.cli.init.notes import doubt, named
from sparkseq.columns import is_answer, words_of
from sparkseq.formats.json.nested import OUTWARD
from sparkseq.ops.shared.first_ids import IDENTIFIES
from sparkseq.ops.sources._unread_split import is_named_as_split

_ABOUT_A_RECORD = {
    *("id", "title", "url", "source", "author", "category", "topic", "subject", "type", "date"),
    *("meta", "metadata", "timestamp"),
}
# Words in the names of fields that a question needs, even if they are nested or hold single words.
_NEEDED = re.compile(
    r"(context|passage|paragraph|choice|option|ending|table|numbers|image|audio|video)s?\d*|op[a-e]?\d*|history"
)
_TASK = re.compile(
    r"prefix|task( name| type)?|(target|tgt|trg|to|output) (lang(uage)?|style)|direction|lang(uage)? ?pair|lp"
)
_SIDES = {"input", "inputs", "output", "outputs", "target", "response", "completion", "answer"}
_HOLDS_ALL = ("text", "content", "value")
_URL = re.compile(r"https?://\S+")
_POINTER = re.compile(r"\(?[A-Ja-j0-9]\)?")
# What a model may be meant to give for a text.
_OUTCOME = re.compile(r"(.* )?(labels?|class|code|sentiment|polarity|intent|emotion|stars|rating)")
# Words in the names of fields that say how good an answer is.
_VERDICT = re.compile(
    r"(in)?correct(ness)?|wrong|(label|score|(up)?vote|rating|reward)s?|gold|rank|accepted|best|preferred"
    r"|winner|selected|verified|passed|success|helpful(ness)?|quality"
)


def doubt_left_out(chosen: Sequence[Field], fields: Sequence[Field], notes: list[str]) -> None:
    others, beside = [field for field in fields if field not in chosen], left_out(chosen, fields)
    if len(chosen) > 1 and any(field.own_name in ("question", "body") for field in chosen[:-1]):
        beside += [field.name for field in others if _is_own_title(field)]
    is_said = any(IS_A_GUESS in note for note in notes)
    outputs = [field for field in others if field.name in beside or _OUTCOME.fullmatch(field.own_name)]
    if len(chosen) == 1 and not outputs:
        outputs = _may_be_outputs(chosen[0], others)
    if len(chosen) == 1 and outputs and not is_said:
        notes.append(unsure("The records may be single texts or pairs", [*chosen, *outputs]))
    elif beside and not is_said:
        note = (
            f"The text in {named(beside)} is not read. If the model needs it, name each part of the input "
            "with --field, and then the output."
        )
        notes.append(doubt(note))
    elif len(chosen) > 1 and not is_said and (deciding := _deciding(chosen, others)):
        note = (
            f"Most inputs come several times, with other outputs, and {named(deciding)} tells them apart but "
            "is not read. If the model needs it, give a --field for each part of the input, and the output."
        )
        notes.append(doubt(note))
    if len(chosen) > 1 and not is_said and all(map(_URL.fullmatch, chosen[-1].texts)):
        notes.append(unsure("The output holds only URLs", fields))
    if any(field.name == "choices.text" for field in chosen) and "choices.label" in (f.name for f in others):
        note = (
            'The choices are read without their letters in "choices.label", so an answer that is a letter '
            "names nothing in the input. Join the two with `compute`."
        )
        notes.append(doubt(note))
    elif any(map(_is_choices, chosen[:-1])) and all(map(_POINTER.fullmatch, chosen[-1].texts)):
        note = (
            "The answers are letters or numbers, but the choices are read without any, so an answer may name "
            "nothing in the input. With `compute`, number the choices, or take the answer's text from them."
        )
        notes.append(doubt(note))
    if cut := _cut_short(chosen, others):
        note = (
            f"Of {named(cut)}, a part or all is not read, as it is no plain text. To keep it, read the whole "
            "field, and make a text of it with `compute`, as by to_json or array_join."
        )
        notes.append(doubt(note))
    outer = (
        re.fullmatch(rf"\.\./([^.\[]+)\[0\]\.{re.escape(chosen[-1].name)}", field.name)
        for field in others
        if field.has_words
    )
    if lists := [found[1] for found in outer if found]:
        notes.append(
            doubt(f"The records in {named(lists)} are not read. Each list needs a source of its own.")
        )


def _may_be_outputs(text: Field, others: Sequence[Field]) -> list[Field]:
    """A short answer is no prose. It may be any field beside a question, or the only other one."""
    unexplained = [
        field
        for field in others
        if not IDENTIFIES.fullmatch(field.own_name)
        and _ABOUT_A_RECORD.isdisjoint(words_of(field.name))
        and not is_named_as_split(field.name)
        and len({*field.texts}) > 1
    ]
    return unexplained if text.is_request or text.name.isdecimal() or len(unexplained) == 1 else []


def _deciding(chosen: Sequence[Field], others: Sequence[Field]) -> list[str]:
    """Such as a language to write in. Values are in step only where no record lacks one."""
    rows = len(chosen[0].texts)
    if any(len(field.texts) != rows for field in chosen):
        return []
    inputs = list(zip(*(field.texts for field in chosen[:-1]), strict=True))
    examples = len({*zip(inputs, chosen[-1].texts, strict=True)})
    if len({*inputs}) > examples * 2 / 3:
        return []
    whole = (f for f in others if len(f.texts) == rows and not IDENTIFIES.fullmatch(f.own_name))
    return [field.name for field in whole if len({*zip(inputs, field.texts, strict=True)}) >= examples]


def _cut_short(chosen: Sequence[Field], others: Sequence[Field]) -> list[str]:
    """Lists whose first item alone is in the input, and sides that are objects or lists of numbers."""
    inputs = {_without_indexes(field) for field in chosen[:-1] or chosen if "[0]" in field.name}
    taken = {
        _outermost(field) for field in chosen if field.own_name in _HOLDS_ALL or is_answer(field.own_name)
    }
    cut = (
        _outermost(field)
        for field in others
        if _without_indexes(field) in inputs
        or (_outermost(field) in _SIDES - taken and (field.kind == "unusable" or "." in field.name))
    )
    return list(dict.fromkeys(cut))


def doubt_verdicts(output: Field | None, others: Sequence[Field], notes: list[str]) -> None:
    """`output` is None for conversations."""
    verdicts = named(dict.fromkeys(_without_indexes(field) for field in others if _may_judge(field)))
    if not verdicts:
        return
    if output and (output.kind == "texts" or _without_indexes(output) in map(_without_indexes, others)):
        note = (
            f"Only the first of {named([_outermost(output)])} is read, but {verdicts} may say that another "
            "is the right one. If so, read them all and choose with `compute`."
        )
    else:
        note = (
            f"Every answer is trained on, but {verdicts} may mark some as bad. If so, read that too, and "
            "add a step `where`. If it is what the model should write, name it with the last --field."
        )
    notes.append(doubt(note))


def left_out(chosen: Sequence[Field], fields: Sequence[Field]) -> list[str]:
    """A question may make no sense without its options or its schema, whatever those are called."""
    paths, taken = {_without_indexes(field) for field in chosen}, {_outermost(field) for field in chosen}
    missed = (
        _without_indexes(field) if _outermost(field) in taken else _outermost(field)
        for field in fields
        if _without_indexes(field) not in paths and _may_be_needed(field, _outermost(field) in taken)
    )
    return list(dict.fromkeys(missed))


def _may_be_needed(field: Field, is_beside_chosen: bool) -> bool:
    if field.is_of_other_record:  # which has a note of its own
        return False
    words = words_of(field.name)
    is_named_so = field.name in set("ABCDE") or any(map(_NEEDED.fullmatch, words))
    sets_task = bool(_TASK.fullmatch(field.own_name)) and len(set(field.texts)) > 1
    is_text = field.has_words and (_ABOUT_A_RECORD.isdisjoint(words) or words == ["question", "title"])
    return is_text or ((is_named_so or sets_task) and not is_beside_chosen)


def _is_own_title(field: Field) -> bool:
    """On a forum, the title is a part of the question. That of an article is shared by its questions."""
    return field.name == "title" and field.has_words and len({*field.texts}) > 0.9 * len(field.texts)


def _is_choices(field: Field) -> bool:
    """Unless they bring their own letters, as in `A) iron`."""
    is_lettered = all(re.match(r"\(?[Aa1][.):]", text) for text in field.texts)
    return field.kind == "texts" and bool(re.match("choices|options", field.name)) and not is_lettered


def _may_judge(field: Field) -> bool:
    values = {text.strip().lower() for text in field.texts}
    is_named_so = any(map(_VERDICT.fullmatch, words_of(field.own_name))) and field.kind != "texts"
    # The rows that were seen may be sorted, or an item's score may be the same in all of them.
    is_flag = values == {"true", "false"} and not split_of(field.own_name) and OUTWARD not in field.name
    return is_flag or (is_named_so and not field.has_words and values != {"true"})


def _outermost(field: Field) -> str:
    return re.sub(r"(?<=[^./])[.\[].*", "", field.name)


def _without_indexes(field: Field) -> str:
    return re.sub(r"\[\d+\]", "[]", field.name)
