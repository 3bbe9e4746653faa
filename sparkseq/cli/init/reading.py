"""What `init` has decided about how to read a corpus."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from sparkseq.engine.read.listing import InputFile
from sparkseq.errors import DataError
from sparkseq.formats.base import UnreadableError

READ_BYTES = 32 << 20  # of each side
GIVEN_SPLIT = "given_split"  # the split as the records spell it
PASSAGE = "passage_field"  # a copy of what a conversation's prompt holds, to split by
BETWEEN_PARTS = "\n\n"


class Part(NamedTuple):
    """A column that is read, and goes into a text."""

    column: str
    between_items: str | None = None  # if it is a list of strings


@dataclass(frozen=True, kw_only=True)
class Reading:
    op: str
    options: dict[str, Any] = field(default_factory=dict)  # all but `path`
    texts: dict[str, list[Part]] = field(default_factory=dict)  # none for conversations
    shared: str | None = None  # a column whose value several records may have, such as a passage
    may_lack_shared: bool = False
    untagged: tuple[str, ...] = ()  # the columns of an input, if one more holds a system prompt
    wholes: tuple[str, ...] = ()  # fields that are not read, and name what records are parts of
    is_preference: bool = False
    label: str | None = None  # a column that is false for a bad answer

    @property
    def is_chat(self) -> bool:
        return self.op == "read_chat"

    @property
    def has_split(self) -> bool:
        return GIVEN_SPLIT in self.options.get("columns", ())


@contextmanager
def opened(file: InputFile) -> Iterator[BinaryIO]:
    try:
        with file.location.open() as stream:
            yield stream
    except OSError as error:
        raise DataError(f"cannot read {file.name}: {error.strerror}.") from None
    except UnreadableError as error:
        raise DataError(f"{file.name}{f':{error.line}' if error.line else ''}: {error}") from None
