"""What a file parser is, and how it reports bad input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import pyarrow as pa

from sparkseq.columns import FIELDS
from sparkseq.errors import DataError

HEAD_BYTES = 1 << 16
_SKIPPED_LINES_KEPT = 3
LONGEST_RECORD = 1 << 30  # whatever max_line_bytes says: an Arrow column ends at 2 GiB

# Every parsed batch ends with these columns. A bad record is still a row, with null values, so
# that it keeps its place and can take its partner with it.
LINE = "_ss_line"  # where the record starts, from 1 at the start of the block
PROBLEM = "_ss_problem"  # null, or a drop reason such as "invalid_utf8"
DETAIL = "_ss_detail"  # null, or what was found and what to do, without file and line
RAW = "_ss_raw"  # null, or the bad record's bytes
BOOKKEEPING = pa.schema(
    [(LINE, pa.int64()), (PROBLEM, pa.string()), (DETAIL, pa.string()), (RAW, pa.binary())]
)

# What a parser gives when the fields are only known after reading. Its op turns this into columns.
ALL_FIELDS = pa.field(FIELDS, pa.map_(pa.string(), pa.string()))


class UnreadableError(DataError):
    """A fault of a whole file, which quarantine cannot set aside. The engine adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line  # counted like LINE


@dataclass(slots=True)
class Block:
    """A whole file, or a run of whole lines from one. `parse` fills in all after `span`."""

    name: str
    is_first: bool = True
    span: range | None = None  # of a whole Parquet file, only the row groups that start at these bytes
    lines: int = 0  # all the lines it covers, blank and header lines too
    facts: Any = None  # small and picklable, for the source op to combine: field types, say
    warnings: list[str] = field(default_factory=list)  # without the file's name
    warning_if_alone: str | None = None  # holds only if the file has just one record
    skipped: Counter[str] = field(default_factory=Counter)  # by reason: what took no row, such as blank lines
    first_skipped: dict[str, list[int]] = field(default_factory=dict)  # by reason: a few of their lines
    all_skipped: dict[str, array] = field(default_factory=dict)  # likewise; the engine empties it as it goes

    def skip(self, reason: str, line: int) -> None:
        self.skipped[reason] += 1
        self.all_skipped.setdefault(reason, array("q")).append(line)
        if self.skipped[reason] <= _SKIPPED_LINES_KEPT:
            self.first_skipped.setdefault(reason, []).append(line)


@dataclass(frozen=True, kw_only=True)
class Parser(ABC):
    encoding: str = "utf-8"
    max_line_bytes: int = 64 << 20

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_line_bytes", min(self.max_line_bytes, LONGEST_RECORD))

    @property
    def unit(self) -> str:
        """What LINE counts."""
        return "line"

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """The columns of the parsed batches, before BOOKKEEPING."""

    def can_split(self, name: str, head: bytes) -> bool:
        """Whether a file that starts with these stored bytes may be cut after any LF byte."""
        return False

    @property
    def parquet(self) -> Any:
        """The ParquetParser that reads for it, if one does."""
        return None

    @property
    def is_quick(self) -> bool:
        """Whether parsing again costs less than storing the rows. These must then need no typing."""
        return False

    @abstractmethod
    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        """Yields a block's records in order, in batches of a few MB.

        `stream` is buffered and gives the bytes as stored, compressed or not. It can seek unless
        `can_split` allowed cutting the file.
        """
