"""One step of a config, from its text to its op, with the place of whatever is wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from sparkseq.config.document import Value
from sparkseq.config.values import NodeName, read_options
from sparkseq.errors import ConfigError, suggest
from sparkseq.ops.columns.then import Then, import_op
from sparkseq.pipeline import OPS
from sparkseq.plan.node import Label, Node, Ref
from sparkseq.plan.options import Options, build, option, option_types


@dataclass(frozen=True, kw_only=True)
class Use(Options):
    """Starts a node from the rows of another. It is no op, and leaves no line in the ledger."""

    node: Ref = option("The node to go on from.")

    def validate(self) -> None:
        if self.node.column is not None:
            raise ConfigError(
                "option 'node' takes a whole node. Follow this step with select to keep a column."
            )


def step_classes() -> dict[str, type]:
    return {**OPS, "use": Use}


@contextmanager
def located(whole: Value, options: Mapping[str, Value], title: str) -> Iterator[None]:
    """Gives a ConfigError its place: the line of the option that it names first, or else of the whole."""
    try:
        yield
    except ConfigError as error:
        message = str(error)
        named = re.match(r"(?:unknown )?option '(.*?)'|(\w+) ", message)
        value = options.get(named[1] or named[2], whole) if named else whole
        if message.startswith("unknown option") and value is not whole and value.is_null:
            message += (
                " Inside {...}, a comma ends a value that has no quotes, and ':' needs a space after it."
            )
        raise ConfigError(f"{value.place} ({title}): {message}") from error.__cause__


class WrittenStep:
    """Its options are read, but the nodes that they name are not yet built."""

    def __init__(self, node: str, number: int, written: Value) -> None:
        self._node, self._number = node, number
        self._name, self._body = _name_and_body(written, f"{node}, step {number}")
        if not isinstance(self._body.data, dict) and not self._body.is_null:
            first = next(iter(option_types(step_classes()[self._name])), "option")
            raise ConfigError(
                f"{self._body.place} ({self._title}): the options must be a mapping, but are "
                f"{self._body.describe()}. Write {self._name}: {{{first}: ...}}"
            )
        with self._located():
            self._options = self._read_options()

    def map_names(self, convert: Callable[[NodeName], Any]) -> dict[str, Any]:
        """The options, with what `convert` gives in place of each node name."""

        def walk(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: walk(item) for key, item in value.items()}
            if isinstance(value, list):
                return [walk(item) for item in value]
            if not isinstance(value, NodeName):
                return value
            try:
                return convert(value)
            except ConfigError as error:
                raise ConfigError(f"{value.place} ({self._title}): {error}") from None

        return walk(self._options)

    def build(self, parent: Node | None, refer: Callable[[NodeName], Ref]) -> Node:
        options = self.map_names(refer)
        with self._located():
            if self._name != "use":
                label = Label(self._node, self._number, self._body.place)
                return Node(build(OPS[self._name], options), parent, label)
            if parent is not None:
                raise ConfigError("this can only be the first step of a node")
            return build(Use, options).node.node

    @property
    def _title(self) -> str:
        return f"{self._node}, step {self._number}, {self._name}"

    def _located(self) -> AbstractContextManager[None]:
        return located(self._body, self._body.mapping("the options"), self._title)

    def _read_options(self) -> dict[str, Any]:
        entries, cls = dict(self._body.mapping("the options")), step_classes()[self._name]
        if cls is not Then:
            return read_options(entries, option_types(cls))
        named = entries.pop("op", None)
        if named is None or not isinstance(named.data, str):
            raise ConfigError("option 'op' must name your class, as in op: \"package.module:Class\".")
        own: type = import_op(named.data)
        return {"op": named.data, "options": read_options(entries, option_types(own))}


def _name_and_body(written: Value, title: str) -> tuple[str, Value]:
    known, data = step_classes(), written.data

    def refuse(value: Value, message: str) -> ConfigError:
        return ConfigError(f"{value.place} ({title}): {message}")

    if isinstance(data, str) and not written.is_null:  # `- dedup`
        data = {data: Value("", written.place, plain=True)}
    if not isinstance(data, dict) or not data:
        found = "a list" if isinstance(data, list) else "empty"
        raise refuse(written, f"a step is an op and its options, such as dedup: {{}}, but this is {found}.")
    (name, body), *others = data.items()
    if name not in known:
        raise refuse(body, f"unknown op {name!r:.60}. {suggest(name, known)}")
    for other, value in others:
        remedy = f"Start {other} with '- '." if other in known else f"Indent the options of {name} further."
        raise refuse(value, f"a step holds one op, but {other!r} stands beside {name!r}. {remedy}")
    return name, body
