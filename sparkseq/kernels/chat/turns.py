"""Finds the characters of a rendered conversation that belong to one of the assistant's turns.

A turn starts where the generation prompt for it ends, and ends with its terminator. Both places come from
rendering the conversation up to there. As a template may write earlier messages differently once more follow,
a short rendering is lined up with the whole at the last content that they share, which a mark identifies.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sparkseq.errors import ConfigError, SparkseqError
from sparkseq.kernels.chat.template import ChatTemplate, Message, TemplateError
from sparkseq.kernels.tokens.controls import ControlTokens

Span = tuple[int, int]

# Digits pass unchanged through every filter. Data that holds one of these fails the comparisons below.
_MARK = "7391058264017"
_MARKS = re.compile(_MARK + r"([0-9]{7})")
_QUESTION, _ANSWER, _FOLLOW_UP, _BLOCK_START, _BLOCK_END = (f"520496813702{digit}" for digit in "13467")
_BLOCK_EDGES = re.compile(f"{_BLOCK_START}|{_BLOCK_END}")


class UnclearTurnError(SparkseqError):
    """There is no telling for sure which characters are the turn's."""


def said(role: str, content: str) -> Message:
    return {"role": role, "content": content}


class TurnStyle:
    """How a template closes a turn of plain text, learnt from a made-up conversation."""

    def __init__(self, template: ChatTemplate, controls: ControlTokens, eos: str | None) -> None:
        self.template, self.controls = template, controls
        opening, last, longer = _trial_renderings(template)
        self.has_prompt = _rendered_or_none(template, opening, True) != _rendered_or_none(template, opening)
        after_last = last.rpartition(_ANSWER)[2]
        between = longer.partition(_ANSWER)[2].partition(_FOLLOW_UP)[0]
        first = controls.pattern.search(after_last)
        shared = os.path.commonprefix([after_last, between])  # noqa: RUF071
        size = first.end() if first else len(after_last.rstrip() or after_last)
        before_question = last.partition(_QUESTION)[0]
        if eos and eos in shared:
            size = shared.index(eos) + len(eos)
        while (second := controls.pattern.match(shared, size)) and second[0] not in before_question:
            size = second.end()  # a terminator of several tokens
        self.trailer = after_last[size:]  # such as a line feed, or an eos that ends the whole text
        self.last_terminator = next(reversed(controls.pattern.findall(after_last[:size])), None)
        # That of an earlier turn may be another, unless the token there opens the user's turn.
        openers = controls.pattern.findall(before_question)[-1:]
        others = [] if between.startswith(after_last[:size]) and first else controls.pattern.findall(between)
        self.terminators = {self.last_terminator, *(set(others[:1]) - set(openers))} - {None}


def _trial_renderings(template: ChatTemplate) -> tuple[list[Message], str, str]:
    """A question; that rendered with an answer; and with one more exchange."""
    problem = "it does not print their contents"
    for opening in ([said("user", _QUESTION)], [said("system", "Be brief."), said("user", _QUESTION)]):
        exchange = [*opening, said("assistant", _ANSWER)]
        try:
            last = template.render(exchange)
        except TemplateError as error:
            problem = str(error)
            continue
        if _ANSWER in last:
            more = [*exchange, said("user", _FOLLOW_UP), said("assistant", "Yes.")]
            return opening, last, _rendered_or_none(template, more) or last
    raise ConfigError(
        f"the chat template fails on a plain question and answer ({problem}). "
        "Check 'template', and give any variable that it needs in 'template_args'."
    )


def turn_markup(template: ChatTemplate) -> str:
    """What the template writes around a question and an answer that is not the last."""
    _, last, longer = _trial_renderings(template)
    return longer.partition(_FOLLOW_UP)[0] if _ANSWER in longer else last


def _rendered_or_none(template: ChatTemplate, messages: list[Message], prompt: bool = False) -> str | None:
    with suppress(TemplateError):
        return template.render(messages, prompt=prompt)
    return None


class Turns:
    """The turns in `text`, which is the rendering of these messages and tools."""

    def __init__(self, style: TurnStyle, messages: Sequence[Message], tools: Any, text: str) -> None:
        self._style, self._messages, self._tools, self._text = style, messages, tools, text
        self._marked = [_with_mark(message, number) for number, message in enumerate(messages)]
        marked_text = self._if_same(self._marked)
        if marked_text is None:  # the template looks at how some content ends
            wanted, self._marked, marked_text = self._marked, list(messages), text
            for number, message in enumerate(wanted):
                trial = [*self._marked[:number], message, *self._marked[number + 1 :]]
                if (found := self._if_same(trial)) is not None:
                    self._marked, marked_text = trial, found
        self._content_ends: dict[int, list[int]] = {}
        for count, mark in enumerate(_MARKS.finditer(marked_text)):
            self._content_ends.setdefault(int(mark[1]), []).append(mark.start() - count * len(mark[0]))
        self._blocks = self._generation_blocks()
        # Fewer than in `text` if one was put together from the end of a content and what follows it.
        self.control_count = len(style.controls.pattern.findall(marked_text))
        self.left_out = {
            number
            for number, message in enumerate(messages)
            if self._marked[number] is not message and number not in self._content_ends
        }

    def span(self, number: int) -> Span:
        """Of an assistant's message, its turn. Of any other, its content and a terminator right after it."""
        own = self._content_ends.get(number, [])
        content = self._messages[number].get("content", "").strip()
        is_verbatim = len(own) == 1 and self._text.endswith(content, 0, own[0])
        if number in self._blocks:
            start, end = self._blocks[number]
            return start, self._through_terminator(start, end)
        if self._messages[number]["role"] != "assistant":
            if content and not is_verbatim:
                raise UnclearTurnError
            return (own[0] - len(content), self._through_terminator(own[0], own[0])) if own else (0, 0)
        # Llama's and Mistral's templates print a tool call in place of the text beside it.
        if len(own) > 1 or (number in self.left_out and not self._messages[number].get("tool_calls")):
            raise UnclearTurnError
        try:
            start = self._start(number)
            if is_verbatim:  # even if it repeats the end of the generation prompt
                start = min(start, own[0] - len(content))
            end = self._through_terminator(start, self._end(number, start))
        except TemplateError:
            raise UnclearTurnError from None
        inside = {other for other, ends in self._content_ends.items() for at in ends if start < at <= end}
        if inside - {number} or not all(start <= at <= end for at in own):
            raise UnclearTurnError
        return start, end

    def _start(self, number: int) -> int:
        before, prompt = self._marked[:number], None
        with suppress(TemplateError):
            at, prompt = self._lined_up(self._render(before, prompt=True))
        is_there = prompt is not None and self._text.startswith(prompt, at)
        if is_there and self._style.has_prompt:
            return at + len(prompt or "")
        # There is no generation prompt, or it is not what an answer follows. So ask what a plain one follows.
        more = [said("user", _FOLLOW_UP), said("assistant", "Yes.")]
        for following in ([], more) if number + 1 == len(self._marked) else (more,):
            head, found, _ = self._render([*before, said("assistant", _ANSWER), *following]).partition(
                _ANSWER
            )
            at, header = self._lined_up(head)
            if is_there and prompt and header.startswith(prompt) and not header[len(prompt) :].strip():
                header = prompt  # the space in `[/INST] ` is the model's to write
            if found and self._text.startswith(header, at):
                return at + len(header)
        raise UnclearTurnError

    def _end(self, number: int, start: int) -> int:
        style, text = self._style, self._text
        at, rest = self._lined_up(self._render(self._marked[: number + 1]))
        if at < start:
            if not rest.startswith(text[at:start]):
                raise UnclearTurnError
            at, rest = start, rest[start - at :]
        rest = rest.removesuffix(style.trailer)
        if text.startswith(rest, at):
            return at + len(rest)
        # The turn is written differently once it is not the last. Its terminator still tells where it ends.
        tokens = style.controls.pattern.findall(rest)
        if tokens and rest.endswith(tokens[-1]):
            closers = style.terminators if tokens[-1] == style.last_terminator else {tokens[-1]}
            if closers.isdisjoint(tokens[:-1]):
                for found in style.controls.pattern.finditer(text, at):
                    if found[0] in closers:
                        return found.end()
        raise UnclearTurnError

    def _through_terminator(self, start: int, end: int) -> int:
        """Moves `end` past a terminator that comes next, if the span has none."""
        pattern, terminators = self._style.controls.pattern, self._style.terminators
        if self._text[start:end].rstrip().endswith(tuple(map(str, terminators))):
            return end
        found = pattern.search(self._text, end)
        is_next = found and found[0] in terminators and not self._text[end : found.start()].strip()
        return found.end() if found and is_next else end

    def _lined_up(self, part: str) -> tuple[int, str]:
        """Where in the whole text the latest content of this part ends, and what follows it in the part."""
        marks = [mark for mark in _MARKS.finditer(part) if len(self._content_ends.get(int(mark[1]), ())) == 1]
        if not marks:
            return 0, _MARKS.sub("", part)
        latest = max(marks, key=lambda mark: mark[1])
        return self._content_ends[int(latest[1])][0], _MARKS.sub("", part[latest.end() :])

    def _generation_blocks(self) -> dict[int, Span]:
        """By message, if the template puts exactly one `{% generation %}` block in each assistant's turn."""
        if not self._style.template.has_blocks:
            return {}
        text = self._style.template.render(
            self._messages, self._tools, block_edges=(_BLOCK_START, _BLOCK_END)
        )
        edges = list(_BLOCK_EDGES.finditer(text))
        turns = [number for number, message in enumerate(self._messages) if message["role"] == "assistant"]
        is_regular = [edge[0] for edge in edges] == [_BLOCK_START, _BLOCK_END] * len(turns)
        if not is_regular or _BLOCK_EDGES.sub("", text) != self._text:
            return {}
        places = [edge.start() - count * len(edge[0]) for count, edge in enumerate(edges)]
        return {number: (places[2 * index], places[2 * index + 1]) for index, number in enumerate(turns)}

    def _if_same(self, marked: list[Message]) -> str | None:
        with suppress(TemplateError):
            text = self._render(marked)
            return text if _MARKS.sub("", text) == self._text else None
        return None

    def _render(self, messages: Sequence[Message], prompt: bool = False) -> str:
        return self._style.template.render(messages, self._tools, prompt=prompt)


def _with_mark(message: Message, number: int) -> Message:
    """The mark goes before trailing white space, which the template may trim."""
    content = message.get("content", "")
    if kept := content.rstrip():
        return {**message, "content": f"{kept}{_MARK}{number:07d}{content[len(kept) :]}"}
    return message
