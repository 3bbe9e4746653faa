"""A config's values as Python values, read as the annotation of the option that gets them asks."""

from __future__ import annotations

import dataclasses
import re
import types
import typing
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, Literal

from sparkseq.config.document import Value
from sparkseq.errors import ConfigError
from sparkseq.plan.node import Ref
from sparkseq.plan.options import Options, option_types

_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_WHOLE = r"[-+]?(?:0|[1-9](?:_?[0-9]){0,40})"
_NUMBER = rf"(?:{_WHOLE}(?:\.[0-9]*)?|[-+]?\.[0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"
_INFINITY = r"[-+]?\.(?:inf|Inf|INF)"
# YAML 1.1 takes these for text, and YAML 1.2 for numbers.
_DISPUTED_NUMBER = r"[^.]*[eE].*|.*[eE][0-9]+|[-+]\.[0-9].*"


@dataclasses.dataclass(frozen=True)
class NodeName:
    """A Ref whose node is yet to be built."""

    text: str
    place: str


def read_options(entries: Mapping[str, Value], kinds: Mapping[str, Any]) -> dict[str, Any]:
    """An unknown option gets None, for `options.build` to refuse."""
    return {
        name: read_value(item, kinds[name], name) if name in kinds else None for name, item in entries.items()
    }


def read_value(value: Value, kind: Any, name: str) -> Any:
    """A value that does not fit `kind` comes back as it looks, for the option's own check to refuse."""
    data, kinds = value.data, alternatives(kind)
    if isinstance(data, str):
        return _scalar(value, kinds, name)
    if isinstance(data, list):
        inner = next((_item_kind(each) for each in kinds if _is_list(each)), Any)
        return [read_value(_inherit(item, value), inner, name) for item in data]
    if section := next((each for each in kinds if _is_a(each, Options)), None):
        return read_options({key: _inherit(item, value) for key, item in data.items()}, option_types(section))
    inner = next((_item_kind(each) for each in kinds if _is_a(each, Mapping)), Any)
    return {key: read_value(_inherit(item, value), inner, name) for key, item in data.items()}


def alternatives(kind: Any) -> tuple[Any, ...]:
    return typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else (kind,)


def _inherit(item: Value, whole: Value) -> Value:
    return dataclasses.replace(item, from_var=True) if whole.from_var else item


def _is_a(kind: Any, base: type) -> bool:
    origin = typing.get_origin(kind) or kind
    return isinstance(origin, type) and issubclass(origin, base)


def _is_list(kind: Any) -> bool:
    return _is_a(kind, Collection) and not _is_a(kind, Mapping) and not _is_a(kind, str)


def _item_kind(kind: Any) -> Any:
    arguments = [each for each in typing.get_args(kind) if each is not ...]
    if _is_a(kind, Mapping):
        arguments = arguments[1:]
    return arguments[0] if len(set(arguments)) == 1 else Any


def _scalar_types(kinds: tuple[Any, ...]) -> set[Any]:
    found = set()
    for kind in kinds:
        if _is_list(kind):  # one item may stand for a list
            found |= _scalar_types(alternatives(_item_kind(kind)))
        else:
            found |= set(map(type, typing.get_args(kind))) if typing.get_origin(kind) is Literal else {kind}
    return found


def _scalar(value: Value, kinds: tuple[Any, ...], name: str) -> Any:
    text, wanted = str(value.data), _scalar_types(kinds)
    if value.is_null:
        return text if text and value.from_var and not wanted & {Any, type(None)} else None
    if Ref in wanted:
        return NodeName(text, value.place)
    if not value.plain:
        return text
    looks = _as_it_looks(text)
    if Any in wanted:
        disputed = text.lower() in _SWITCHES or (
            type(looks) is float and re.fullmatch(_DISPUTED_NUMBER, text)
        )
        if disputed and not value.from_var:
            other = str(_SWITCHES[text.lower()]).lower() if looks is text else format(Decimal(text), "f")
            raise ConfigError(f"option {name!r} holds {text}, which is ambiguous. Write {other} or '{text}'.")
        return looks
    if type(looks) in wanted or (type(looks) is int and float in wanted):
        return looks
    if str in wanted:
        # There is no way to put quotes around the value of --set.
        return text if value.from_var else looks
    if bool in wanted:
        return _SWITCHES.get(text.lower(), looks)
    if int in wanted and type(looks) is float and "e" in text.lower() and Decimal(text) == int(Decimal(text)):
        return int(Decimal(text))
    return looks


def _as_it_looks(text: str) -> Any:
    """`no`, `007`, `0x1F`, `12:30` and dates are text."""
    if re.fullmatch(_WHOLE, text):
        return int(text)
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.fullmatch(_INFINITY, text):
        return float(text.replace(".", ""))
    return _BOOLEANS.get(text, text)
