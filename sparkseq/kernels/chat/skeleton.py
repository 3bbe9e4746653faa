"""What a template writes around the contents of any plain conversation with the same roles.

Finding the turns takes two renderings for each. A conversation whose one rendering is just a skeleton with
its contents filled in needs none of them, since its turns are where the skeleton's are.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from sparkseq.kernels.chat.template import Message, TemplateError
from sparkseq.kernels.chat.turns import Span, Turns, TurnStyle, UnclearTurnError, said

_SLOT = "6180472953016"
_SLOTS = re.compile(_SLOT + r"([0-9]{7})")


@dataclass(frozen=True)
class Skeleton:
    opening: str
    slots: list[tuple[int, str]]  # the number of a message, and what follows its content
    # For each assistant's message, its start and end: so many characters after so many slots.
    turns: dict[int, tuple[int, int, int, int]]
    control_count: int
    left_out: set[int]

    @classmethod
    def build(cls, style: TurnStyle, roles: Sequence[str]) -> Skeleton | None:
        messages = [said(role, f"{_SLOT}{number:07d}") for number, role in enumerate(roles)]
        try:
            text = style.template.render(messages)
            turns = Turns(style, messages, None, text)
            spans = {number: turns.span(number) for number, role in enumerate(roles) if role == "assistant"}
        except (TemplateError, UnclearTurnError):
            return None
        opening, *rest = _SLOTS.split(text)
        slot_ends = [0, *(found.end() for found in _SLOTS.finditer(text))]

        def place(at: int) -> tuple[int, int]:
            slot = bisect_right(slot_ends, at) - 1
            return slot, at - slot_ends[slot]

        return cls(
            opening,
            list(zip(map(int, rest[::2]), rest[1::2], strict=True)),
            {number: (*place(start), *place(end)) for number, (start, end) in spans.items()},
            turns.control_count,
            turns.left_out,
        )

    def spans(self, messages: Sequence[Message], text: str, numbers: Sequence[int]) -> list[Span] | None:
        """The turns of these messages, if `text` is this skeleton with each content as it is, or trimmed."""
        starts_with = text.startswith
        if not starts_with(self.opening):
            return None
        at, slot_ends = len(self.opening), [0]
        for number, following in self.slots:
            content = messages[number].get("content", "")
            if not (starts_with(content, at) and starts_with(following, at + len(content))):
                content = content.strip()
                if not (starts_with(content, at) and starts_with(following, at + len(content))):
                    return None
            slot_ends.append(at + len(content))
            at += len(content) + len(following)
        if at != len(text):
            return None
        try:
            places = [self.turns[number] for number in numbers]
        except KeyError:  # not an assistant's message
            return None
        return [(slot_ends[first] + start, slot_ends[last] + end) for first, start, last, end in places]
