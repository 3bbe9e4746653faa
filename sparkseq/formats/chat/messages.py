"""One message of a record, in any of the usual spellings, to its role, content and further keys."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from sparkseq.arrays.conversations import LOSS_KEYS, ROLES
from sparkseq.formats.json.paths import glimpse
from sparkseq.formats.json.shape import WrittenFloat

FUNCTION_CALL = "function_call"  # ShareGPT's role for an assistant's message whose text is a call
USUAL_ROLES = {
    **{role: role for role in (*ROLES, FUNCTION_CALL)},
    "human": "user",
    "gpt": "assistant",
    "observation": "tool",
    "function": "tool",
    "ipython": "tool",
}

_TEXT_PARTS = ("text", "input_text", "output_text")

Message = tuple[str, str | None, str | None]  # as in CONVERSATION

# Values that only Parquet has, such as dates, become text.
json_text = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode


class BadRecordError(Exception):
    def __init__(self, problem: str, detail: str) -> None:
        super().__init__(detail)
        self.problem, self.detail = problem, detail


def malformed(detail: str) -> BadRecordError:
    return BadRecordError("malformed_conversation", detail)


def read_messages(value: Any, field: str, roles: Mapping[str, str]) -> list[Message]:
    """A list of messages, or the same as JSON text."""
    if type(value) is not list:
        value = from_json_text(value)
        if type(value) is not list:
            raise malformed(f"{field!r} is {shown(value)}, not a list of messages.")
    messages: list[Message] = []
    for item in value:
        if type(item) is dict and len(item) == 2:  # most are no more than this
            role, content = item.get("role") or item.get("from"), item.get("content") or item.get("value")
            if type(content) is str and type(role) is str and (role := roles.get(role, "")) in ROLES:
                messages.append((role, content, None))
                continue
        try:
            messages.append(_message(from_json_text(item), roles))
        except BadRecordError as error:
            detail = f"message {len(messages) + 1} of {field!r} {error.detail}"
            raise BadRecordError(error.problem, detail) from None
    return messages


def from_json_text(value: Any) -> Any:
    """The list or object that a string spells. Anything else is returned as it is."""
    if type(value) is str and value.lstrip()[:1] in ("[", "{"):
        try:
            value, text = json.loads(value), value
            if "\\u" in text:
                json_text(value).encode()
        except UnicodeEncodeError:
            raise half_a_character() from None
        except (ValueError, RecursionError):
            pass
    return value


def half_a_character() -> BadRecordError:
    return BadRecordError(
        "lone_surrogate",
        "the text holds half of a surrogate pair, such as \\ud83d alone, which is no character. "
        "It was probably cut in the middle of an emoji. Remove that escape.",
    )


def as_text(value: Any) -> str | None:
    """A string, or a number as it was written."""
    if type(value) is WrittenFloat:
        return value.text
    return str(value) if type(value) in (str, int) or (type(value) is float and value == value) else None


def shown(value: Any) -> str:
    return glimpse(json.loads(json_text(value)))


def without_loss(message: Message) -> Message:
    role, content, extra = message
    return role, content, json_text({**json.loads(extra or "{}"), "weight": 0})


def _message(item: Any, roles: Mapping[str, str]) -> Message:
    if type(item) is not dict:
        raise malformed(f"is {shown(item)}, not an object with a role and a content.")
    extra = {key: value for key, value in item.items() if value is not None}
    name = extra.pop("role" if "role" in extra else "from", None)
    value = extra.pop("content" if "content" in extra else "value", None)
    if type(name) is not str:
        raise malformed(f"has no role. It needs `role` and `content`, or `from` and `value`: {shown(item)}")
    role = roles.get(name) or roles.get(name.lower())
    if role is None:
        raise BadRecordError(
            "unknown_role",
            f"has the role {name[:40]!r}. Say which of {', '.join(ROLES)} that is, "
            f"as in `roles: {{{name[:40]}: user}}`.",
        )
    for key in LOSS_KEYS:
        if extra.get(key, 1) not in (0, 1):
            raise malformed(
                f"has {key} {shown(extra[key])}, but a message's loss is either on (1) or off (0)."
            )
    if role == FUNCTION_CALL:
        return "assistant", "", json_text({**extra, "tool_calls": _calls(value)})
    if "tool_calls" in extra:
        extra["tool_calls"] = objects(extra["tool_calls"], "has `tool_calls` that are")
    if value is None and not (role == "assistant" and (extra.get("tool_calls") or extra.get(FUNCTION_CALL))):
        raise malformed(
            f"has no content. It needs `role` and `content`, or `from` and `value`: {shown(item)}"
        )
    return role, None if value is None else _content(value, role), json_text(extra) if extra else None


def objects(value: Any, what: str) -> list[dict[str, Any]]:
    """A list of objects, in which the whole or each item may be JSON text."""
    parsed = from_json_text(value)
    items = [*map(from_json_text, parsed)] if type(parsed) is list else [parsed]
    if any(type(item) is not dict for item in items):
        raise malformed(f"{what} {shown(value)}, not a list of JSON objects.")
    return items


def _calls(value: Any) -> list[dict[str, Any]]:
    calls = objects(value, "is a function call whose text is")
    if not calls or not all(type(call.get("name")) is str for call in calls):
        raise malformed(f"is a function call without a `name`: {shown(value)}")
    return [{"type": "function", "function": call} for call in calls]


def _content(value: Any, role: str) -> str:
    if (text := as_text(value)) is not None:
        return text
    is_list = type(value) is list
    if role == "tool" and not (is_list and value and all(map(_is_part, value))):
        return json_text(value)  # a tool's result, stored as data
    if not is_list:
        raise malformed(f"has the content {shown(value)}, which is neither text nor a list of parts.")
    return "".join(map(_part_text, value))


def _is_part(item: Any) -> bool:
    kind = item.get("type") if type(item) is dict else None
    return type(kind) is str and any(word in kind for word in ("text", "image", "audio", "video"))


def _part_text(part: Any) -> str:
    if type(part) is str:
        return part
    kind = part.get("type", "text") if type(part) is dict else None
    if type(kind) is str and kind not in _TEXT_PARTS:
        raise BadRecordError("not_text", f"has a part of type {kind[:40]!r}, but only text can be read.")
    if kind is None or type(part.get("text")) is not str:
        raise malformed(f"has the part {shown(part)}, which holds no `text`.")
    return part["text"]
