from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sparkseq.engine.read.listing import InputFile
from sparkseq.formats.text import TextParser
from sparkseq.ops.sources._files import FileSource
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class ReadText(FileSource):
    """Reads plain text into the column `text`.

    A line ends at LF alone, less one trailing CR. Blank lines stay, as empty strings.
    """

    unit: Literal["line", "paragraph", "file"] = option("What becomes one row.", "line")

    def fields(self) -> Schema:
        return Schema({"text": Kind.TEXT})

    def physical_steps(self) -> tuple[str, ...]:
        counted = ("list the files", "count their lines, or stage them if they are compressed")
        return counted if self.unit == "line" else super().physical_steps()

    def parser(self, files: list[InputFile]) -> TextParser:
        return TextParser(unit_name=self.unit, encoding=self.encoding, max_line_bytes=self.max_line_bytes)
