"""From origins to files and lines, and back."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.ragged import is_list, lengths_of, offsets_of
from sparkseq.columns import KEY, ORIGIN, PARTNER
from sparkseq.dataset.format.dropped import flat_origins
from sparkseq.dataset.read.store import Store
from sparkseq.errors import ConfigError, suggest
from sparkseq.figures import count

_FILES_SHOWN = 5


def place_of(store: Store, origin: int | None) -> dict[str, Any]:
    return {"file": None, "line": None} if origin is None else store.sources.locate(origin)


def examples_of(store: Store, origins: dict[str, Any]) -> list[dict[str, Any]]:
    """The place of each example in a row, given the row's hidden columns."""
    count = max((len(value) for value in origins.values() if isinstance(value, list)), default=1)
    values = (origins.get(name) for name in (ORIGIN, PARTNER, KEY))
    examples = []
    for origin, partner, key in zip(
        *(v if isinstance(v, list) else [v] * count for v in values), strict=True
    ):
        example = place_of(store, origin)
        if partner is not None:
            example["partner"] = place_of(store, partner)
        if key is not None:
            example["key"] = key
        examples.append(example)
    return examples


def holders(columns: Iterable[pa.Array], origins: Sequence[int]) -> list[tuple[int, int | None]]:
    """The rows that hold one of these origins on either side, each with the example's index if packed."""
    found: set[tuple[int, int | None]] = set()
    for column in columns:
        items = np.flatnonzero(np.isin(flat_origins(column), origins))
        if is_list(column.type):
            starts = offsets_of(lengths_of(column))
            rows = np.searchsorted(starts, items, "right") - 1
            found.update(zip(rows.tolist(), (items - starts[rows]).tolist(), strict=True))
        else:
            found.update((row, None) for row in items.tolist())
    return sorted(found, key=lambda pair: (pair[0], pair[1] or 0))


def origins_of_line(stores: Sequence[Store], file: str, line: int) -> list[list[int]]:
    """For each dataset. A file that was read several times has as many origins for a line."""
    inputs = [store.sources.files() for store in stores]
    path = _input_called(file, list(dict.fromkeys(each.path for own in inputs for each in own)))
    reads = [[each for each in own if each.path == path] for own in inputs]
    longest = max((each for own in reads for each in own), key=lambda each: each.lines)
    if line > longest.lines:
        raise ConfigError(
            f"there is no {longest.unit} {line:,}: {path} had {count(longest.lines, longest.unit)} when it "
            "was read."
        )
    return [[each.first + line - 1 for each in own if line <= each.lines] for own in reads]


def _input_called(file: str, paths: list[str]) -> str:
    """By its whole path, by one from the current folder, or by an ending that no other has."""
    file = file.encode(errors="backslashreplace").decode()
    for spelling in (file, os.path.abspath(os.path.expanduser(file)), os.path.realpath(file)):
        if spelling in paths:
            return spelling
    before = "://[^/]*" if file.startswith("/") else "/"  # a whole path may lack only its scheme and host
    ending = re.compile(rf"{before}{re.escape(file.removeprefix('./'))}\Z")
    ends = list(filter(ending.search, paths))
    if len(ends) == 1:
        return ends[0]
    if ends:
        raise ConfigError(f"{len(ends):,} inputs end with {file}: {_some(ends)}. Give more of the path.")
    namesakes = [path for path in paths if os.path.basename(path) == os.path.basename(file)]
    hint = suggest(os.path.basename(file), dict.fromkeys(map(os.path.basename, paths)))
    if namesakes or not hint.endswith("?"):
        hint = f"It read {_some(namesakes or paths) or 'no file'}."
    raise ConfigError(f"{file} is not among the dataset's inputs. {hint}")


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - _FILES_SHOWN:,} more" if len(paths) > _FILES_SHOWN else ""
    return ", ".join(paths[:_FILES_SHOWN]) + more
