"""Columns of conversations to the plain lists and dicts that a template takes."""

from __future__ import annotations

import json
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.conversations import (
    EXTRA,
    LOSS_KEYS,
    REASONING_KEYS,
    ROLES,
    TOOLS,
    as_json_values,
    message_offsets,
)
from sparkseq.arrays.rows import RowError
from sparkseq.kernels.chat.template import Message
from sparkseq.kernels.tokens.controls import ControlTokens


class ChatRows:
    """One batch. `spell_controls` gathers the rows whose data spells a control token."""

    def __init__(self, batch: pa.RecordBatch, controls: ControlTokens) -> None:
        self._batch, self._controls = batch, controls
        self.spell_controls = np.zeros(len(batch), bool)

    def conversations(self, column: str) -> list[list[Message]]:
        """A null row has no messages, and a message has no null keys."""
        flat, offsets = self._batch[column].flatten(), message_offsets(self._batch[column])
        rows = np.repeat(np.arange(len(self._batch)), np.diff(offsets))
        fields = dict(zip((each.name for each in flat.type), flat.flatten(), strict=True))
        self.spell_controls[rows[self._controls.spelled_in(fields["content"])]] = True
        roles, contents = (
            fields.pop(name).to_numpy(zero_copy_only=False).tolist() for name in ("role", "content")
        )
        if not set(roles).issubset(ROLES):
            at = next(at for at, role in enumerate(roles) if role not in ROLES)
            raise RowError(
                f"message {at - offsets[rows[at]] + 1} of {column!r} has the role {roles[at]!r}, "
                f"which is none of {', '.join(ROLES)}. Rename it first; read_chat does so for files.",
                self._batch,
                int(rows[at]),
            )
        messages = [
            {"role": role} if content is None else {"role": role, "content": content}
            for role, content in zip(roles, contents, strict=True)
        ]
        extended = set()
        for name, array in fields.items():
            places = pc.indices_nonzero(array.is_valid()).to_pylist()
            extended.update(places)
            for at, value in zip(places, as_json_values(array.drop_null()), strict=True):
                row = int(rows[at])
                keys = (
                    self._parsed(value, dict, name, row) if name == EXTRA else self._plain({name: value}, row)
                )
                messages[at] |= {
                    k: v for k, v in keys.items() if v is not None and k not in ("role", "content")
                }
        for at in extended:
            messages[at] = self._checked(messages[at], int(rows[at]))
        return [messages[start:stop] for start, stop in pairwise(offsets.tolist())]

    def tools(self) -> list[Any]:
        if TOOLS not in self._batch.schema.names:
            return [None] * len(self._batch)
        values = enumerate(as_json_values(self._batch[TOOLS]))
        return [(self._parsed(value, list, TOOLS, row) or None) if value else None for row, value in values]

    def _parsed(self, value: Any, kind: type, name: str, row: int) -> Any:
        """`value` is JSON text, or from a table perhaps the thing itself."""
        try:
            parsed = json.loads(value) if type(value) is str else value
            is_plain = type(value) is str and "\\u" not in value and "\\/" not in value
            if not is_plain or self._controls.pattern.search(value):
                parsed = self._plain(parsed, row)
        except (ValueError, RecursionError):
            parsed = None
        items = parsed if type(parsed) is list else ()
        if type(parsed) is not kind or any(type(item) is not dict for item in items):
            what = "a list of JSON objects" if kind is list else "a JSON object"
            raise RowError(f"{name!r} must be {what}, but is {value!r:.60}", self._batch, row)
        return parsed

    def _plain(self, value: Any, row: int) -> Any:
        """Of JSON's types only, so that a template gets no object's methods."""
        plain = json.loads(json.dumps(value, ensure_ascii=False, default=str).encode())
        self.spell_controls[row] |= self._controls.disguise(plain) != plain
        return plain

    def _checked(self, message: Message, row: int) -> Message:
        for key in LOSS_KEYS:
            if message.get(key, 1) not in (0, 1):
                raise RowError(
                    f"a message has {key} {message[key]!r:.40}, but its loss is either on (1) or off (0).",
                    self._batch,
                    row,
                )
        # transformers offers a message's reasoning under both names that templates look for.
        for key in REASONING_KEYS:
            if key in message:
                return {"thinking": message[key], **message, "reasoning_content": message[key]}
        return message


def has_loss(message: Message) -> bool:
    return (len(message) == 2 and "content" in message) or all(message.get(key, 1) for key in LOSS_KEYS)


def called_functions(message: Message) -> list[dict[str, Any]]:
    """The calls in a message, each with its `name`."""
    calls = message.get("tool_calls") or [message.get("function_call")]
    functions = (
        [call.get("function", call) for call in calls if type(call) is dict] if type(calls) is list else []
    )
    return [each for each in functions if type(each) is dict and "name" in each]


def is_quoted_in(text: str, arguments: Any) -> bool:
    """True if the arguments are a JSON object as text, and were written as JSON once more."""
    is_json_text = type(arguments) is str and arguments.lstrip().startswith("{")
    return is_json_text and json.dumps(arguments, ensure_ascii=False) in text
