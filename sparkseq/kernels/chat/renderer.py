"""One conversation to its text, cut at the template's control tokens, and the spans of its turns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

from sparkseq.errors import SparkseqError
from sparkseq.kernels.chat.skeleton import Skeleton
from sparkseq.kernels.chat.template import ChatTemplate, Message, TemplateError
from sparkseq.kernels.chat.turns import Span, Turns, TurnStyle
from sparkseq.kernels.tokens.controls import ControlTokens

SKELETONS_KEPT = 512


class ForgedTokenError(SparkseqError):
    """The data would put a control token into the ids, and cannot be kept from it."""


class Rendered(NamedTuple):
    parts: list[str]  # text and control tokens by turns, with text, perhaps empty, at both ends
    spans: list[Span]  # in the joined parts
    left_out: set[int]  # the messages whose content the template did not print


class Renderer:
    def __init__(self, template: ChatTemplate, controls: ControlTokens, eos: str | None) -> None:
        self.template, self._controls = template, controls
        self.style = TurnStyle(template, controls, eos)
        self._skeleton = lru_cache(SKELETONS_KEPT)(partial(Skeleton.build, self.style))
        # Where a control token could start, other than in what the template looks for, such as `</think>`.
        starts = {token[0] for token in controls.ids}
        sought = [text for text in template.sought if len(text) > 2 and text[0] in starts]
        spared, first = ("|".join(map(re.escape, each)) or "(?!)" for each in (sought, starts))
        self._token_start = re.compile(f"(?!{spared})(?:{first})")

    def render(self, messages: list[Message], tools: Any, numbers: Sequence[int]) -> Rendered:
        """For data that spells no control token. The spans are those of the messages with these numbers."""
        messages, text = self._text(messages, tools)
        parts = self._controls.pattern.split(text)
        layout: Skeleton | Turns | None = None
        if not (tools and "tools" in self.template.names):
            layout = self._skeleton(tuple([message["role"] for message in messages]))
        spans = layout.spans(messages, text, numbers) if isinstance(layout, Skeleton) else None
        if layout is None or spans is None:
            layout = Turns(self.style, messages, tools, text)
            spans = [layout.span(number) for number in numbers]
            self._check_rewriting(messages, tools, len(parts))
        if len(parts) // 2 > layout.control_count:
            raise ForgedTokenError
        return Rendered(parts, spans, layout.left_out)

    def render_disguised(self, messages: list[Message], tools: Any, numbers: Sequence[int]) -> Rendered:
        """For data that spells control tokens. They end up inside the parts that are text."""
        controls = self._controls
        _, text = self._text(messages, tools)
        parts, spans, left_out = self.render(controls.disguise(messages), controls.disguise(tools), numbers)
        disguised = "".join(parts)
        if controls.reveal(disguised) != text:  # the template acts on that token in a content
            raise ForgedTokenError

        def moved(at: int) -> int:
            return len(controls.reveal(disguised[:at]))

        return Rendered([*map(controls.reveal, parts)], [(moved(a), moved(b)) for a, b in spans], left_out)

    def _check_rewriting(self, messages: list[Message], tools: Any, part_count: int) -> None:
        """By cutting a piece out of a content, or changing its case, a template can make a control token."""
        defused = [
            {**each, "content": self._token_start.sub(r"\g<0>0", each["content"])}
            if "content" in each
            else each
            for each in messages
        ]
        if defused != messages:
            with suppress(TemplateError):
                if part_count > len(self._controls.pattern.split(self.template.render(defused, tools))):
                    raise ForgedTokenError

    def _text(self, messages: list[Message], tools: Any) -> tuple[list[Message], str]:
        try:
            return messages, self.template.render(messages, tools)
        except TemplateError:
            if all("content" in message for message in messages):
                raise
        # Many templates cannot do without a content, which a bare tool call lacks.
        messages = [{"content": "", **message} for message in messages]
        return messages, self.template.render(messages, tools)
