"""Frozen dataclasses whose fields are options, checked against their annotations."""

from __future__ import annotations

import dataclasses
import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from sparkseq.errors import ConfigError, suggest

_O = TypeVar("_O", bound="Options")

_SCALAR_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def option(doc: str, default: Any = dataclasses.MISSING, *, positional: bool = False) -> Any:
    """A field with its line of the reference. Without a default it is required, and so positional."""
    return dataclasses.field(default=default, metadata={"doc": doc, "positional": positional})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Checks its fields when built.

    Annotations may be scalars, None, Literal, unions, `Mapping[str, X]`, `tuple[X, ...]` (which
    also takes a list, or one X), Any, or a class. Paths become text.
    """

    def __post_init__(self) -> None:
        cls: type = type(self)
        for name, kind in option_types(cls).items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, _convert(value, kind))
            except _MismatchError as mismatch:
                raise ConfigError(mismatch.explain(name, value, kind)) from None
        self.validate()

    def validate(self) -> None:
        """Raises ConfigError for values of the right type that make no sense."""


def build(cls: type[_O], options: Mapping[str, Any]) -> _O:
    """`cls(**options)`, with unknown and missing options explained."""
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}
    for name in options:
        if name not in fields:
            raise ConfigError(f"unknown option {name!r}. {suggest(name, fields)}")
    for name, field in fields.items():
        if name not in options and default_of(field) is dataclasses.MISSING:
            raise ConfigError(f"missing option {name!r}. {field.metadata.get('doc', '')}".rstrip())
    return cls(**options)


def default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def given_options(options: Options) -> dict[str, Any]:
    """Those that differ from their defaults, so that a new option changes no fingerprint."""
    given = {}
    for field in dataclasses.fields(options):
        value, default = getattr(options, field.name), default_of(field)
        if field.init and (type(value) is not type(default) or value != default):
            given[field.name] = value
    return given


@functools.cache
def option_types(cls: type) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(cls)
    except NameError:  # a user's op may be annotated with names that only a type checker sees
        hints = {}
    return {field.name: hints.get(field.name, Any) for field in dataclasses.fields(cls) if field.init}


def at_least(minimum: float, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and value < minimum:
            raise ConfigError(f"option {name!r} must be at least {minimum}, but is {value}")


def describe_type(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return ", or ".join(describe_type(member) for member in arguments if member is not type(None))
    if origin is Literal:
        return "one of " + ", ".join(str(choice) for choice in arguments)
    if origin is tuple:
        return f"a list (each {describe_type(arguments[0])})"
    if origin is Mapping:
        return "a mapping" if arguments[1] is Any else f"a mapping (each to {describe_type(arguments[1])})"
    return _SCALAR_NAMES.get(kind) or getattr(kind, "_described_as", f"a {getattr(kind, '__name__', kind)}")


class _MismatchError(Exception):
    def __init__(self, value: Any, kind: Any) -> None:
        self.value, self.kind = value, kind

    def explain(self, name: str, whole: Any, expected: Any) -> str:
        verb = "is" if self.value is whole else "holds"
        message = f"option {name!r} must be {describe_type(expected)}, but {verb} {self.value!r:.80}."
        if typing.get_origin(self.kind) is Literal and isinstance(self.value, str):
            hint = suggest(self.value, map(str, typing.get_args(self.kind)))
            return f"{message} {hint}" if hint.endswith("?") else message
        if self.kind is str and isinstance(self.value, bool | int | float):
            return f"{message} In YAML, put quotes around text such as 'no' or '007'."
        return message


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        mismatches = []
        for member in arguments:
            try:
                return _convert(value, member)
            except _MismatchError as mismatch:
                mismatches.append(mismatch)
        raise next((inner for inner in mismatches if inner.value is not value), mismatches[0])
    if origin is Literal:
        if not any(type(value) is type(choice) and value == choice for choice in arguments):
            raise _MismatchError(value, kind)
        return value
    if origin is tuple and arguments[-1:] == (...,):
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(item, arguments[0]) for item in items)
    if origin is Mapping:
        if not isinstance(value, Mapping):
            raise _MismatchError(value, kind)
        return {_convert(key, arguments[0]): _convert(item, arguments[1]) for key, item in value.items()}
    return _convert_single(value, origin or kind)


def _convert_single(value: Any, kind: Any) -> Any:
    if kind is Any or not isinstance(kind, type):
        return value
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if kind in (int, float):
        wanted = numbers.Integral if kind is int else numbers.Real
        if isinstance(value, bool) or not isinstance(value, wanted) or (kind is float and math.isnan(value)):
            raise _MismatchError(value, kind)
        return typing.cast(Any, kind)(value)
    converted = kind._from_option(value) if hasattr(kind, "_from_option") else value
    if not isinstance(converted, kind):
        raise _MismatchError(value, kind)
    return converted
