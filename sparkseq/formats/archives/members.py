"""What the members of zip and tar archives share."""

from __future__ import annotations

import io
from abc import abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import BinaryIO

from sparkseq.formats.base import UnreadableError
from sparkseq.formats.compression import as_stream, peek
from sparkseq.storage.archive import Member, OpenArchive

LARGEST_PARQUET = 1 << 30


@dataclass(frozen=True)
class StreamedMember(Member):
    @abstractmethod
    def chunks(self, open_archive: OpenArchive) -> Generator[bytes, None, None]:
        """Its bytes, in pieces of bounded size."""

    def open(self, open_archive: OpenArchive) -> BinaryIO:
        head, chunks = peek(self.chunks(open_archive))
        if not head.startswith(b"PAR1"):
            return as_stream(chunks)
        if self.size > LARGEST_PARQUET:
            raise UnreadableError(
                "Parquet is read from its end, so inside an archive it is held in memory and may be 1 GiB at "
                "most. Unpack the archive."
            )
        whole = io.BytesIO()
        whole.writelines(chunks)
        whole.seek(0)
        return io.BufferedReader(whole)  # type: ignore[type-var]


@dataclass(frozen=True)
class RefusedMember(Member):
    """It stops only a run that reads it."""

    reason: str

    def open(self, open_archive: OpenArchive) -> BinaryIO:
        raise UnreadableError(f"{self.reason}. Unpack the archive, or narrow `path` to leave it out.")


def damaged(kind: str, cause: object) -> UnreadableError:
    return UnreadableError(
        f"the {kind} archive is cut off or damaged ({cause}). Download or copy the file again."
    )
