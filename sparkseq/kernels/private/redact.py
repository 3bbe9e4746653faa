"""Replaces private data in text and conversations, and in what a run quotes of its rows."""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.conversations import EXTRA, TOOLS, message_offsets
from sparkseq.arrays.rows import with_columns
from sparkseq.columns import is_hidden
from sparkseq.errors import ConfigError
from sparkseq.findings import Finding
from sparkseq.kernels.base import Kernel, Tally
from sparkseq.kernels.private.finders import FINDERS, Kind

_TOKENS = ("_ids", "_pieces", "_windows")
_JSON_FIELDS = (EXTRA, "arguments")
_UNFINISHED_BACKWARDS = re.compile(r"…[!-~À-ԯ]{0,256}[0-9 \xa0\u202f()+./‐‑–-]{0,32}")
# How Python or JSON spell a character within a quoted message, perhaps twice over. No surrogates.
_ESCAPE = re.compile(r'\\{1,4}(?:x([0-9a-f]{2})|u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|")')


@dataclass(frozen=True)
class Redactor:
    kinds: tuple[Kind, ...]

    def text(self, text: str, counts: Counter[str]) -> str:
        finders = [(kind, finder) for kind, finder in FINDERS.items() if kind in self.kinds]
        found = [(*span, kind) for kind, finder in finders for span in finder.spans(text)]
        pieces, place = [], 0
        for start, end, kind in sorted(found, key=lambda match: match[0]):
            if start >= place:
                pieces += [text[place:start], f"<{kind.upper()}>"]
                counts[kind] += 1
            place = max(place, end)
        return "".join([*pieces, text[place:]])

    def json(self, text: str, counts: Counter[str], key: str = "") -> str:
        """JSON stays valid, also where it lies within a string, as the arguments of a tool call do."""
        if text.lstrip().startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                before, value = counts.total(), self._value(json.loads(text), counts, key)
                if counts.total() == before:
                    return text
                # Half of a surrogate pair must stay an escape.
                return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
        telling = f"{key}: " if key.replace("_", "").isalpha() else ""  # such as `phone` or `version`
        return self.text(telling + text, counts).removeprefix(telling)

    def _value(self, value: Any, counts: Counter[str], key: str) -> Any:
        if isinstance(value, dict):
            names, seen = [self.text(name, counts) for name in value], Counter[str]()
            changed = {}
            for new, (name, item) in zip(names, value.items(), strict=True):
                free = new
                while new != name and (free in changed or free in value):  # two addresses as keys
                    seen[new] += 1
                    free = f"{new} {seen[new] + 1}"
                changed[free] = self._value(item, counts, name)
            return changed
        if isinstance(value, list):
            return [self._value(item, counts, key) for item in value]
        if isinstance(value, int) and (replaced := self.json(str(value), counts, key)) != str(value):
            return replaced
        return self.json(value, counts, key) if isinstance(value, str) else value

    def array(self, values: pa.Array, counts: Counter[str], *, holds_json: bool = False) -> pa.Array:
        """Changes every string, however deep in lists and structs. Nulls stay."""
        kind = values.type
        if kind == pa.string():
            return self._strings(values, self.json if holds_json else self.text, counts)
        if pa.types.is_struct(kind):
            fields = [
                self.array(child, counts, holds_json=field.name in _JSON_FIELDS)
                for field, child in zip(kind, values.flatten(), strict=True)
            ]
            return pa.StructArray.from_arrays(fields, fields=list(kind), mask=values.is_null())
        if pa.types.is_list(kind):
            is_null = np.append(values.is_null().to_numpy(zero_copy_only=False), False)
            offsets = pa.array(message_offsets(values), pa.int32(), mask=is_null)
            return pa.ListArray.from_arrays(offsets, self.array(values.flatten(), counts), type=kind)
        return values

    def column(self, name: str, values: pa.Array, *, is_earlier: bool) -> pa.Array:
        """For the values of dropped rows. What cannot be searched is left out."""
        if re.search("map<|binary|large_", str(values.type)) or (is_earlier and name.endswith(_TOKENS)):
            return pa.nulls(len(values), values.type)
        return self.array(values, Counter(), holds_json=True)

    def suspects(self, texts: pa.Array) -> pa.Array:
        hints = "|".join(FINDERS[kind].hint for kind in self.kinds)
        return pc.match_substring_regex(texts, hints).fill_null(False)

    def _strings(self, texts: pa.Array, change: Callable[..., str], counts: Counter[str]) -> pa.Array:
        mask = self.suspects(texts)
        changed = [change(text, counts) for text in texts.filter(mask).to_pylist()]
        return pc.replace_with_mask(texts, mask, pa.array(changed, pa.string())) if changed else texts

    def __call__(self, quoted: str) -> str:
        """For text that a run quotes. If that was cut short, its last word may be half of a match."""
        plain = _ESCAPE.sub(_unescaped, quoted)
        text = self.text(plain, Counter())
        if text == plain and not text.endswith("…"):
            return self.text(quoted, Counter())
        unfinished = _UNFINISHED_BACKWARDS.match(text[::-1])
        return text[: -unfinished.end()] + "…" if unfinished else text


@dataclass(frozen=True)
class RedactKernel(Kernel):
    redactor: Redactor
    columns: tuple[str, ...]
    watches_others: bool

    def schema(self, incoming: pa.Schema) -> pa.Schema:
        for name in self.columns:
            if not _holds_text(kind := incoming.field(name).type) or "map<" in str(kind):
                raise ConfigError(
                    f"column {name!r} must hold text and no map, but is {kind}. Cast it with compute."
                )
        return incoming

    def run(self, batches: Iterator[pa.RecordBatch], tally: Tally) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self.watches_others:
                self._warn_of_others(batch, tally)
            changed = {
                name: self.redactor.array(batch[name], tally.counted, holds_json=name == TOOLS)
                for name in self.columns
            }
            yield with_columns(batch, batch.schema, changed)

    def _warn_of_others(self, batch: pa.RecordBatch, tally: Tally) -> None:
        for field in batch.schema:
            if _holds_text(field.type) and field.name not in self.columns and not is_hidden(field.name):
                counts = Counter[str]()
                changed = self.redactor.array(batch[field.name], counts)
                if not counts:
                    continue
                message = (
                    f"column {field.name!r} holds such data too, and keeps it. Name it in 'columns', or "
                    "leave it out with select before this step. The report's samples may show it."
                )
                # As text, since a NaN beside a string is not equal to itself.
                pairs = zip(batch[field.name].to_pylist(), changed.to_pylist(), strict=True)
                rows = sum(str(before) != str(after) for before, after in pairs)
                tally.warn(Finding("not_redacted", message), rows)


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(code, 16)) if (code := escape[1] or escape[2]) else '"'


def _holds_text(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(_holds_text(field.type) for field in kind)
    return kind == pa.string() or (pa.types.is_list(kind) and _holds_text(kind.value_type))
