"""Plain text: a row for each line, paragraph or file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

import numpy as np
import pyarrow as pa

from sparkseq.formats.base import Block, Parser
from sparkseq.formats.batches import Record, in_batches, to_batch
from sparkseq.formats.decoding import Decoded, is_plain_utf8
from sparkseq.formats.lines import KEPT_BYTES, read_lines, too_long, whole_lines, without_crlf_and_marks


@dataclass(frozen=True, kw_only=True)
class TextParser(Parser):
    unit_name: Literal["line", "paragraph", "file"] = "line"

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([("text", pa.string())])

    @property
    def is_quick(self) -> bool:
        return self.unit_name == "line"

    def can_split(self, name: str, head: bytes) -> bool:
        return self.unit_name == "line" and is_plain_utf8(head, self.encoding)

    def parse(self, stream: BinaryIO, block: Block) -> Iterator[pa.RecordBatch]:
        source = Decoded(stream, block, self.encoding)
        if self.unit_name == "line":
            for first, text, faults in read_lines(source, block, self.max_line_bytes):
                yield to_batch(self.schema, [text], np.arange(first, first + len(text)), faults)
        else:
            read = self._paragraphs if self.unit_name == "paragraph" else self._file
            yield from in_batches(self.schema, read(source, block))

    def _paragraphs(self, source: Decoded, block: Block) -> Iterator[Record]:
        limit = self.max_line_bytes
        held = bytearray()
        start = 0  # 0 between paragraphs
        block.lines = 0
        for run in whole_lines(source, block, limit):
            for line in without_crlf_and_marks(run).split(b"\n")[:-1]:
                block.lines += 1
                if len(line) <= limit and not line.strip():
                    if held:
                        yield self._record(start, bytes(held[:-1]), source)
                    held, start = bytearray(), 0
                elif held or not start:  # otherwise this is the rest of a paragraph that was too long
                    start = start or block.lines
                    held += line + b"\n"
                    if len(held) - 1 > limit:
                        yield self._record(start, bytes(held[:-1]), source)
                        held = bytearray()
        if held:
            yield self._record(start, bytes(held[:-1]), source)

    def _file(self, source: Decoded, block: Block) -> Iterator[Record]:
        held = bytearray()
        for chunk in source.chunks:
            held += chunk
            if len(held) > self.max_line_bytes + KEPT_BYTES:
                break
        # The limit is on the bytes before CRs and marks are removed, since only those were all counted.
        text = bytes(held) if len(held) > self.max_line_bytes else without_crlf_and_marks(bytes(held))
        block.lines = 1 if text else 0
        if text:
            yield self._record(1, text, source)

    def _record(self, start: int, text: bytes, source: Decoded) -> Record:
        if len(text) > self.max_line_bytes:
            return start, len(text), too_long(text, source, self.max_line_bytes, self.unit_name)
        return start, len(text), source.fault(text) or [text]
