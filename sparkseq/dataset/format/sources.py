"""The table of a run's input files, which turns an origin into a file and a line."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sparkseq.errors import DataError

_SCHEMA = pa.schema([("path", pa.string()), ("unit", pa.string()), ("lines", pa.int64())])


def describe_place(place: Mapping[str, Any]) -> str:
    return ("{file}, {unit} {line}" if "unit" in place else "{file}:{line}").format_map(place)


def describe_sides(trace: Mapping[str, Any]) -> list[str]:
    """The known places of one example of `Dataset.trace`, each once."""
    sides = (side for side in (trace, trace.get("partner", {})) if side.get("file") is not None)
    return list(dict.fromkeys(map(describe_place, sides)))


class SourceFile(NamedTuple):
    path: str
    unit: str
    first: int  # the origin of its first line
    lines: int


class Sources:
    """Numbers the lines of all input files in one sequence."""

    def __init__(self) -> None:
        self._paths: list[str] = []
        self._units: list[str] = []
        self._starts = [0]  # the first origin of each file, and then the next free one

    def add(self, path: str, lines: int, unit: str = "line") -> int:
        """Reserves `lines` origins and returns the first: origin `first + k` is line `k + 1`."""
        first = self._starts[-1]
        self._paths.append(path)
        self._units.append(unit)
        self._starts.append(first + lines)
        return first

    def extend(self, other: Sources) -> tuple[int, int]:
        """Adds another run's files, and returns where their origins now start and stop."""
        first = self._starts[-1]
        for file in other.files():
            self.add(file.path, file.lines, file.unit)
        return first, self._starts[-1]

    def locate(self, origin: int) -> dict[str, Any]:
        """`file` and `line`, and `unit` where the number counts something other than lines."""
        if not 0 <= origin < self._starts[-1]:
            raise DataError(f"origin {origin} is in none of the {len(self._paths):,} input files.")
        index = bisect_right(self._starts, origin) - 1
        place = {"file": self._paths[index], "line": int(origin) - self._starts[index] + 1}
        return place if self._units[index] == "line" else {**place, "unit": self._units[index]}

    def files(self) -> list[SourceFile]:
        spans = ((start, stop - start) for start, stop in pairwise(self._starts))
        return [SourceFile(p, u, *span) for p, u, span in zip(self._paths, self._units, spans, strict=True)]

    def describe(self, origin: int) -> str:
        return describe_place(self.locate(origin))

    def to_parquet(self) -> bytes:
        # A file name need not be UTF-8, but a Parquet string must.
        paths = [path.encode(errors="backslashreplace") for path in self._paths]
        lines = [stop - start for start, stop in pairwise(self._starts)]
        buffer = pa.BufferOutputStream()
        pq.write_table(pa.table([paths, self._units, lines], schema=_SCHEMA), buffer, compression="zstd")
        return buffer.getvalue().to_pybytes()

    @classmethod
    def from_parquet(cls, content: bytes) -> Sources:
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        sources = cls()
        sources._paths = table["path"].to_pylist()
        sources._units = table["unit"].to_pylist()
        sources._starts = [0, *accumulate(table["lines"].to_pylist())]
        return sources
