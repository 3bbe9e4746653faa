"""Fills in `${name}` from a config's `vars` and from the caller's."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sparkseq.config.document import MAX_DEPTH, Value, check_size, parse_document
from sparkseq.errors import ConfigError, suggest

_USE = re.compile(r"(\$\$\{)|\$\{(?:([\w.-]+)\})?")


def fill_in(document: Value, given: Mapping[str, Any]) -> Value:
    """The document less its `vars`, with every use of one replaced."""
    sections = dict(document.mapping("a config"))
    declared = sections.pop("vars").mapping("'vars'") if "vars" in sections else {}
    variables = _Variables(declared, given)
    filled = variables.fill(replace(document, data=sections))
    for name in given:
        if name in variables.known:
            continue
        if name not in declared:
            file, names = document.place.rpartition(":")[0], sorted({*declared, *variables.known})
            raise ConfigError(f"{file} has no variable {name!r} to set. {suggest(name, names)}")
        logging.getLogger("sparkseq").warning("the variable %r is set, but nothing uses it.", name)
    return filled


class _Variables:
    def __init__(self, declared: Mapping[str, Value], given: Mapping[str, Any]) -> None:
        self._declared, self._given = declared, given
        self._open: list[str] = []
        self._characters = self._depth = 0
        self.known: dict[str, Value] = {}

    def fill(self, value: Value) -> Value:
        data = value.data
        if isinstance(data, str):
            use = _USE.fullmatch(data)
            if use and use[2]:
                return replace(self._look_up(use[2], value), place=value.place, from_var=True)
            text = self._fill_text(data, value)
            return value if text == data else Value(text, value.place)
        self._depth += 1
        check_size(value.place, depth=self._depth)
        if isinstance(data, list):
            data = [self.fill(item) for item in data]
        else:
            data = {key: self.fill(item) for key, item in data.items()}
        self._depth -= 1
        return replace(value, data=data, from_var=bool(self._open))

    def _fill_text(self, text: str, where: Value) -> str:
        def replacement(use: re.Match[str]) -> str:
            if use[1]:
                return "${"
            if not use[2]:
                raise where.error(
                    f"{text!r:.80} has a '${{' that is not ${{name}}. For the text, write $${{."
                )
            found = self._look_up(use[2], where)
            if found.is_null and not found.data:
                raise where.error(f"the variable {use[2]!r} has no value. Give one: --set {use[2]}=VALUE")
            if not isinstance(found.data, str):
                raise where.error(f"${{{use[2]}}} is {found.describe()}, so it cannot be part of a text.")
            self._characters += len(found.data)
            check_size(where.place, characters=self._characters)
            return found.data

        return _USE.sub(replacement, text)

    def _look_up(self, name: str, where: Value) -> Value:
        if name not in self.known:
            self.known[name] = (
                self._from_caller(name) if name in self._given else self._from_file(name, where)
            )
        return self.known[name]

    def _from_file(self, name: str, where: Value) -> Value:
        if name not in self._declared:
            raise where.error(
                f"unknown variable ${{{name}}}. {suggest(name, [*self._declared, *self._given])} "
                f"Define it under 'vars', or pass --set {name}=VALUE."
            )
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise where.error(f"the variables form a cycle: {cycle}.")
        if len(self._open) == MAX_DEPTH:
            raise where.error(f"variables refer to each other more than {MAX_DEPTH} levels deep.")
        self._open.append(name)
        value = self.fill(self._declared[name])
        self._open.pop()
        return value

    def _from_caller(self, name: str) -> Value:
        given, place = self._given[name], f"variable {name}"
        if not isinstance(given, str):
            return _from_python(given, place)
        # Brackets and braces are common in paths and symbols, so only the default says that a list is meant.
        takes_many = name in self._declared and not isinstance(self._declared[name].data, str)
        if takes_many and given.startswith(("[", "{")):
            return parse_document(given, place)
        return Value(given, place, plain=bool(given))


def _from_python(value: Any, place: str) -> Value:
    if isinstance(value, Mapping):
        return Value({str(key): _from_python(item, place) for key, item in value.items()}, place)
    if isinstance(value, list | tuple):
        return Value([_from_python(item, place) for item in value], place)
    if isinstance(value, str | os.PathLike):
        return Value(os.fspath(value), place)
    if value is None or isinstance(value, bool):
        return Value({None: "", True: "true", False: "false"}[value], place, plain=True)
    return Value(str(value), place, plain=True)
