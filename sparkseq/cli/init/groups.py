"""Records that are parts of something larger: the chunks of a document, or the turns of a conversation."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sparkseq.cli.init.fields import Field
from sparkseq.cli.init.notes import doubt, named

_WHOLE = re.compile(
    r"(.* )?(doc(ument)?|article|conv(ersation)?|dialog(ue)?|thread|session|chat|tree|story|book|chapter"
    r"|paper|page|post|talk|episode|video|image|file|repo|patient|ticket|parent|url)"
    r" ?(id|idx|key|name|path|title)?|title"
)
_SPEAKER = re.compile(
    r"role|speaker|from|sender|author( role)?|(reply|parent|turn|utterance) ?(id|idx|index)?"
)
_MOST_DISTINCT = 0.9


def wholes_among(others: Sequence[Field]) -> tuple[str, ...]:
    """The fields that name what several records are parts of."""
    return tuple(
        field.name
        for field in others
        if _WHOLE.fullmatch(field.own_name) and 1 < len({*field.texts}) < _MOST_DISTINCT * len(field.texts)
    )


def doubt_wholes(wholes: Sequence[str], notes: list[str]) -> None:
    """For records that are split by their text."""
    note = (
        f"Records share {named(wholes)}, but are split by their text, so parts of one whole may be both "
        "held out and in train. To keep them together, read that field, and name it in split's `by`."
    )
    notes.append(doubt(note))


def doubt_turns(others: Sequence[Field], notes: list[str]) -> None:
    """For records that are read as single texts."""
    signs = [field.name for field in others if _SPEAKER.fullmatch(field.own_name) and len({*field.texts}) > 1]
    if signs and (wholes_among(others) or "role" in signs):
        note = (
            f"By {named(signs)}, each record may be one turn of a conversation, but it is read as a text of "
            "its own. To train on conversations, save each as one record with a list `messages`."
        )
        notes.append(doubt(note))
