"""What kinds of value a JSON field has held, and the one type that holds them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

# Past these, a value is kept as JSON text: it is more likely a tree or a look-up table than a record.
MAX_TYPED_DEPTH = 8
MAX_TYPED_KEYS = 200


class WrittenFloat(float):
    """A number that remembers its spelling, so that 3.10 is not "3.1" where text is expected."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


_KINDS = {str: "text", bool: "bool", float: "float", WrittenFloat: "float", list: "list", dict: "object"}


@dataclass
class Shape:
    """Shapes merge to the same result wherever the blocks were cut, if merged in source order."""

    kinds: dict[str, int] = field(default_factory=dict)  # each kind seen, and the line of the first
    item: Shape | None = None
    keys: dict[str, Shape] | None = field(default_factory=dict)  # None once there are too many

    def observe(self, value: Any, line: int, depth: int = 0) -> None:
        if value is None:
            return
        kind = _KINDS.get(type(value)) or _integer_kind(value)
        self.kinds.setdefault(kind, line)
        if depth == MAX_TYPED_DEPTH:
            return
        if kind == "list":
            self.item = self.item or Shape()
            for item in _representatives(value):
                self.item.observe(item, line, depth + 1)
        elif kind == "object":
            for key, item in value.items():
                if shape := self._key(key):
                    shape.observe(item, line, depth + 1)

    def observe_column(self, values: list[Any], lines: Sequence[int]) -> None:
        chosen = _representatives(values)
        for value, line in zip(chosen, lines if chosen is values else [lines[0]] * len(chosen), strict=True):
            self.observe(value, line)

    def absorb(self, later: Shape) -> None:
        self.kinds = later.kinds | self.kinds
        if later.item:
            self.item = self.item or Shape()
            self.item.absorb(later.item)
        if later.keys is None:
            self.keys = None
        for key, other in (later.keys or {}).items():
            if shape := self._key(key):
                shape.absorb(other)

    def arrow_type(self, depth: int = 0) -> pa.DataType:
        """Where no other type is exact, a string: text as it is, and anything else as JSON."""
        kinds = set(self.kinds)
        if kinds == {"list"} and self.item:
            return pa.list_(self.item.arrow_type(depth + 1))
        if kinds == {"object"} and self.keys is not None and depth < MAX_TYPED_DEPTH:
            if not self.keys:
                return pa.map_(pa.string(), pa.string())  # Parquet has no struct without fields
            if len({key.lower() for key in self.keys}) == len(self.keys):  # Spark ignores case
                return pa.struct([(key, shape.arrow_type(depth + 1)) for key, shape in self.keys.items()])
        if kinds == {"bool"}:
            return pa.bool_()
        if kinds and kinds <= {"int", "long"}:
            return pa.int64()
        if kinds and kinds <= {"int", "float"}:
            return pa.float64()
        return pa.string()

    def _key(self, key: str) -> Shape | None:
        if self.keys is not None and key not in self.keys:
            if len(self.keys) < MAX_TYPED_KEYS:
                self.keys[key] = Shape()
            else:
                self.keys = None
        return None if self.keys is None else self.keys[key]


def _integer_kind(value: int) -> str:
    if abs(value) <= 1 << 53:
        return "int"  # a double holds it exactly too
    return "long" if -(1 << 63) <= value < 1 << 63 else "huge"


def _representatives(items: list[Any]) -> list[Any]:
    """Spares a Python call for each item of a long list of tokens or sentences."""
    types = set(map(type, items))
    if types == {int}:
        return [min(items), max(items)]
    return items[:1] if len(types) == 1 and types.isdisjoint((list, dict)) else items
