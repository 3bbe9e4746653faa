"""A YAML or JSON file as a tree of values that know their lines, read within fixed limits.

Scalars stay text here. What `no` or `1e3` means is settled by the option that receives it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import yaml

from sparkseq.errors import ConfigError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
# With every alias and variable written out.
MAX_VALUES = 100_000
MAX_CHARACTERS = 4_000_000

_MERGE_KEY = "<<"
_BACKSLASH = "Put 'single quotes' around a value that holds a backslash."
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


@dataclass(frozen=True)
class Value:
    """Knows its written-out size, so an alias bomb is refused without ever being expanded."""

    data: str | list[Value] | dict[str, Value]
    place: str  # `file:line`; for a mapping's value, that of its key
    plain: bool = False  # a scalar without quotes
    from_var: bool = False
    values: int = field(init=False)
    characters: int = field(init=False)
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        data = self.data
        inner = [] if isinstance(data, str) else list(data.values() if isinstance(data, dict) else data)
        own = len(data) if isinstance(data, str) else sum(map(len, data)) if isinstance(data, dict) else 0
        object.__setattr__(self, "values", 1 + sum(item.values for item in inner))
        object.__setattr__(self, "characters", own + sum(item.characters for item in inner))
        object.__setattr__(self, "depth", 1 + max((item.depth for item in inner), default=0))
        check_size(self.place, values=self.values, characters=self.characters, depth=self.depth)

    @property
    def is_null(self) -> bool:
        return self.plain and self.data in ("", "~", "null", "Null", "NULL")

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.place}: {message}")

    def describe(self) -> str:
        if isinstance(self.data, str):
            return "empty" if self.is_null else f"{self.data!r:.80}"
        return "a list" if isinstance(self.data, list) else "a mapping"

    def mapping(self, what: str) -> dict[str, Value]:
        """Its entries; none if it was left empty."""
        if isinstance(self.data, dict):
            return self.data
        if self.is_null:
            return {}
        raise self.error(f"{what} must be a mapping (key: value), but is {self.describe()}.")


def check_size(place: str, *, values: int = 0, characters: int = 0, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise ConfigError(f"{place}: this is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    if values > MAX_VALUES or characters > MAX_CHARACTERS:
        limit = f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_CHARACTERS:,} characters"
        raise ConfigError(
            f"{place}: with its aliases and variables written out, the config passes the limit of {limit}. "
            "Repeat less, and name many files with a glob."
        )


def read_document(path: str) -> Value:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        hint = " A config is a local file." if "://" in path else ""
        raise ConfigError(f"cannot read the config {path}: {error.strerror}.{hint}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(
            f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a config. "
            "If it is data, `sparkseq init` writes a config for it."
        )
    try:
        text = content.decode(json.detect_encoding(content))  # PowerShell writes UTF-16 for `> job.yaml`
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text. Save the config as UTF-8.") from None
    return parse_document(text, path)


def parse_document(text: str, name: str) -> Value:
    is_json = _is_json(text)
    if is_json:  # YAML reads all of JSON but for tabs, and characters that it refuses or takes for line ends
        text = re.sub("[^\0-~]", lambda found: f"\\U{ord(found[0]):08x}", text.replace("\t", " "))
    try:
        return _Composer(yaml.parse(text, yaml.SafeLoader), name, is_json).document()
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(
            f"{name}:{line}: YAML does not allow the character U+{error.character:04X}. "
            'Remove it, or write it as an escape in "double quotes".'
        ) from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain_syntax(error, text, name)) from None
    except ConfigError:
        raise
    except (ValueError, OverflowError):  # PyYAML passes the number to chr() unchecked
        raise ConfigError(f"{name}: an escape names no character. {_BACKSLASH}") from None


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _explain_syntax(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    mark, start = error.problem_mark, error.context_mark
    assert mark is not None
    message = f"{name}:{mark.line + 1}: not valid YAML: {error.problem}"
    if start and start.line != mark.line:
        message += f" ({error.context} that starts on line {start.line + 1})"
    found = text[mark.index : mark.index + 1]
    if "escape" in (error.problem or ""):
        return f"{message}. {_BACKSLASH}"
    if found == "\t":
        return f"{message}. Indent with spaces, not tabs."
    if found == "{" or (found == "[" and text[mark.index - 1].isalnum()):
        return f'{message}. Put quotes around a value that holds braces or brackets: "${{data}}/a.txt".'
    if found == "*" or "alias" in (error.context or ""):
        return f'{message}. Put quotes around a value that starts with a star: "*.txt".'
    return f"{message}. Check the indentation, brackets and quotes."


class _Composer:
    def __init__(self, events: Iterator[yaml.Event], name: str, is_json: bool) -> None:
        self._events, self._name, self._is_json = events, name, is_json
        self._anchors: dict[str, Value] = {}
        self._seen = 0

    def document(self) -> Value:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        if next(starts, None) is None:
            return Value("", f"{self._name}:1", plain=True)
        value = self._value(next(self._events), 1)
        for start in starts:
            if not self._value(next(self._events), 1).is_null:
                raise ConfigError(f"{self._place(start)}: a second document starts here. A config is one.")
        return value

    def _place(self, event: yaml.Event) -> str:
        assert event.start_mark is not None
        return f"{self._name}:{event.start_mark.line + 1}"

    def _value(self, event: yaml.Event, depth: int) -> Value:
        place = self._place(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ConfigError(f"{place}: *{event.anchor} needs a finished &{event.anchor} before it.")
            self._count(place, self._anchors[event.anchor].values, depth)
            return self._anchors[event.anchor]
        self._count(place, 1, depth)
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag is not None and not (event.tag in _TEXT_TAGS and isinstance(event, yaml.ScalarEvent)):
            raise ConfigError(
                f"{place}: a config takes no YAML tags, but has {event.tag}. Quote it if it is text."
            )
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, place)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Value(list(self._items(depth)), place)
        else:
            value = Value(self._entries(depth), place)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _count(self, place: str, values: int, depth: int) -> None:
        self._seen += values
        check_size(place, values=self._seen, depth=depth)

    def _scalar(self, event: yaml.ScalarEvent, place: str) -> Value:
        text, plain = event.value, event.style is None and event.tag is None
        if plain and self._is_json and re.search(r"\d[eE]", text):
            text = f"{float(text):.17e}"  # a spelling that is a number in every version of YAML
        if event.style == '"':  # JSON writes an emoji as two escapes
            text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        return Value(text, place, plain)

    def _items(self, depth: int) -> Iterator[Value]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._value(event, depth + 1)

    def _entries(self, depth: int) -> dict[str, Value]:
        entries: dict[str, Value] = {}
        inherited: dict[str, Value] = {}
        items = self._items(depth)
        for key, value in zip(items, items, strict=False):
            if not isinstance(key.data, str):
                raise key.error(f"a key must be text, but is {key.describe()}. Put quotes around it.")
            if key.data in entries:
                first = entries[key.data].place.rpartition(":")[2]
                raise key.error(
                    f"the key {key.data!r} is repeated (first on line {first}). "
                    "Remove one; if these are steps, start each with '- '."
                )
            if key.plain and key.data == _MERGE_KEY:
                for source in value.data if isinstance(value.data, list) else [value]:
                    inherited = source.mapping(f"what follows {_MERGE_KEY}") | inherited
            else:
                entries[key.data] = replace(value, place=key.place)
        return inherited | entries
