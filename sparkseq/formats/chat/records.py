"""A record in one of the usual formats to a conversation, or to a prompt and two replies."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sparkseq.arrays.conversations import MESSAGES, REPLIES, TOOLS
from sparkseq.formats.chat.messages import (
    BadRecordError,
    Message,
    as_text,
    from_json_text,
    json_text,
    malformed,
    objects,
    read_messages,
    shown,
    without_loss,
)

# Each tuple holds the usual names of one field.
_SYSTEM = ("system", "system_prompt")
_TOOLS = (TOOLS, "functions")
_TURNS = {"messages": (MESSAGES,), "sharegpt": ("conversations", "conversation")}
_INPUT, _OUTPUT = ("input", "context"), ("output", "response")
_PROMPT, _COMPLETION = ("prompt", "question"), ("completion", "response")

_SHARED = (*_SYSTEM, *_TOOLS, MESSAGES, *REPLIES)
# The fields that each format takes for itself. All others ride along.
FIELDS = {
    "messages": frozenset(_SHARED),
    "sharegpt": frozenset((*_SHARED, *_TURNS["sharegpt"])),
    "alpaca": frozenset((*_SHARED, "instruction", *_INPUT, *_OUTPUT, "history")),
    "prompt_completion": frozenset((*_SHARED, *_PROMPT, *_INPUT, *_COMPLETION, "history")),
}
CHAT_FIELDS = frozenset().union(*FIELDS.values())

_MEDIA = ("image", "images", "video", "videos", "audio", "audios")
_BESIDE_MESSAGES = frozenset((*_SYSTEM, *_TOOLS, *REPLIES, *_MEDIA))
_MEDIA_PLACE = re.compile("<(?:image|video|audio)>")
_TRANSCRIPT_TURN = re.compile(r"\n\n(Human|Assistant): ?")


class Conversation(NamedTuple):
    messages: list[Message]
    tools: str | None
    chosen: list[Message] | None = None
    rejected: list[Message] | None = None


def is_preference(record: Mapping[str, Any]) -> bool:
    return type(record.get("chosen")) in (str, list, dict) and type(record.get("rejected")) in (
        str,
        list,
        dict,
    )


def detect_format(record: Mapping[str, Any]) -> str | None:
    """The format whose fields the record has. A preference with no prompt of its own counts as `messages`."""
    for format, names in _TURNS.items():
        for name in names:
            value = record.get(name)
            if type(value) is list or (type(value) is str and value.lstrip().startswith("[")):
                return format
    has_replies = is_preference(record)
    if record.get("instruction") is not None and (has_replies or _name_in(record, _OUTPUT)):
        return "alpaca"
    if _name_in(record, _PROMPT) and (has_replies or _name_in(record, _COMPLETION)):
        return "prompt_completion"
    if has_replies:
        return "prompt_completion" if _name_in(record, _INPUT) else "messages"
    return None


def read_conversation(record: Mapping[str, Any], format: str, roles: Mapping[str, str]) -> Conversation:
    """Raises BadRecordError."""
    is_bare = format == "messages" and _BESIDE_MESSAGES.isdisjoint(record) and MESSAGES in record
    if is_bare and (messages := read_messages(record[MESSAGES], MESSAGES, roles)):  # most records
        return Conversation(messages, None)
    replies: list[list[Message]] = []
    if is_preference(record):
        messages, *replies = _preference(record, format, roles)
    elif lone := [name for name in REPLIES if record.get(name) is not None]:
        raise malformed(f"{lone[0]!r} is {shown(record[lone[0]])}, but a preference needs two replies.")
    elif format in _TURNS:
        messages = _prompt(record, format, roles)
    else:
        messages = _prompt(record, format, roles)
        if type(record.get("prompt")) is list:  # only the completion is to be learnt
            messages = [without_loss(each) if each[0] == "assistant" else each for each in messages]
        name = _needed(record, _OUTPUT if format == "alpaca" else _COMPLETION)
        messages += _text_or_messages(record[name], name, "assistant", roles)
    if not messages:
        raise malformed("the conversation has no messages.")
    if (media := _name_in(record, _MEDIA)) and any(_MEDIA_PLACE.search(each[1] or "") for each in messages):
        raise BadRecordError("not_text", f"the messages refer to {media!r}, but only text can be read.")
    return Conversation(_with_system(record, messages), _tools(record), *replies)


def _prompt(record: Mapping[str, Any], format: str, roles: Mapping[str, str]) -> list[Message]:
    """All of the conversation but what a field of its own holds: the output, completion or replies."""
    if format in _TURNS:
        name = _needed(record, _TURNS[format])
        return read_messages(record[name], name, roles)
    name = _needed(record, ("instruction",) if format == "alpaca" else (*_PROMPT, *_INPUT))
    inputs = [other for other in _INPUT if other != name and not _is_absent(record.get(other))]
    if not inputs:
        return _history(record) + _text_or_messages(record[name], name, "user", roles)
    texts = [_text(record[each], each) for each in (name, *inputs)]
    return [*_history(record), ("user", "\n".join(filter(None, texts)), None)]


def _history(record: Mapping[str, Any]) -> list[Message]:
    pairs = from_json_text(record.get("history"))
    if _is_absent(pairs):
        return []
    if type(pairs) is not list or any(type(pair) is not list or len(pair) != 2 for pair in pairs):
        raise malformed(f"'history' is {shown(pairs)}, not a list of [instruction, output] pairs.")
    turns = (zip(("user", "assistant"), pair, strict=True) for pair in pairs)
    return [(role, _text(text, "history"), None) for turn in turns for role, text in turn]


def _preference(record: Mapping[str, Any], format: str, roles: Mapping[str, str]) -> list[list[Message]]:
    """The prompt, the chosen reply and the rejected one."""
    has_prompt = format not in _TURNS or _name_in(record, _TURNS[format])
    read = _text_or_messages if has_prompt else _transcript_or_messages
    sides = [read(record[name], name, "assistant", roles) for name in REPLIES]
    if not all(sides):
        raise malformed("'chosen' or 'rejected' has no messages.")
    if has_prompt and all(side[0][0] == "assistant" for side in sides):
        prompt = _prompt(record, format, roles)
        # Some files also keep one of the replies at the end of the messages, for fine-tuning on it.
        said = next((side for side in sides if prompt[-len(side) :] == side), [])
        return [prompt[: len(prompt) - len(said)], *sides]
    # Each side is a whole conversation, so the prompt is what they share. A prompt beside them repeats it.
    shared, most = 0, min(map(len, sides)) - 1
    while shared < most and sides[0][shared] == sides[1][shared]:
        shared += 1
    while (
        shared
        and any(side[shared][0] != "assistant" for side in sides)
        and sides[0][shared] == sides[1][shared]
    ):
        shared -= 1
    if not shared or any(side[shared][0] != "assistant" for side in sides):
        raise malformed(
            "'chosen' and 'rejected' must be the assistant's replies to a prompt, or two conversations that "
            f"are the same up to such replies. These part at message {shared + 1}, or hold no prompt."
        )
    prompt = sides[0][:shared]
    if has_prompt and len(own := _prompt(record, format, roles)) > shared and own[-1][0] != "assistant":
        raise malformed("'chosen' and 'rejected' start with another prompt than the record's own.")
    return [prompt, *(side[shared:] for side in sides)]


def _transcript_or_messages(value: Any, name: str, role: str, roles: Mapping[str, str]) -> list[Message]:
    """Also takes one text whose turns start with `Human:` and `Assistant:`, each after a blank line."""
    if type(value) is not str:
        return _text_or_messages(value, name, role, roles)
    if type(parsed := from_json_text(value)) is list:
        return read_messages(parsed, name, roles)
    before, *parts = _TRANSCRIPT_TURN.split("\n\n" + value.lstrip())
    if before:
        return [(role, value, None)]
    return [
        ("user" if who == "Human" else role, text, None)
        for who, text in zip(parts[::2], parts[1::2], strict=True)
    ]


def _text_or_messages(value: Any, name: str, role: str, roles: Mapping[str, str]) -> list[Message]:
    if type(value) in (list, dict):
        return read_messages(value if type(value) is list else [value], name, roles)
    return [(role, _text(value, name), None)]


def _with_system(record: Mapping[str, Any], messages: list[Message]) -> list[Message]:
    for name in _SYSTEM:
        if name in record and not _is_absent(record[name]):
            text = _text(record[name], name)
            if messages[0][0] != "system":
                messages = [("system", text, None), *messages]
            elif messages[0][1] != text:
                raise malformed(f"{name!r} is one system prompt, and the first message is another. Keep one.")
    return messages


def _tools(record: Mapping[str, Any]) -> str | None:
    for name in _TOOLS:
        if (
            name in record
            and not _is_absent(record[name])
            and (tools := objects(record[name], f"{name!r} is"))
        ):
            return json_text(tools)
    return None


def _text(value: Any, name: str) -> str:
    if (text := as_text(value)) is None:
        raise malformed(f"{name!r} holds {shown(value)}, which is not text.")
    return text


def _is_absent(value: Any) -> bool:
    return value is None or value == "" or value != value  # pandas writes NaN


def _name_in(record: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    for name in names:
        if record.get(name) is not None:
            return name
    return None


def _needed(record: Mapping[str, Any], names: tuple[str, ...]) -> str:
    if name := _name_in(record, names):
        return name
    raise BadRecordError("missing_field", f"field {names[0]!r} is missing or null. {describe_fields(record)}")


def describe_fields(record: Mapping[str, Any]) -> str:
    names = ", ".join(name[:40] for name, value in list(record.items())[:30] if value is not None)
    return (
        f"The record has {names or 'no fields'}. If they have other names, give them in `columns`, "
        "as in `columns: {prompt: question, completion: answer}`."
    )
