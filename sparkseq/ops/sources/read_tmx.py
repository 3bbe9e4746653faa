from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.ingest import BlockFacts, Ingested
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError
from sparkseq.figures import percent
from sparkseq.formats.tmx import Languages, TmxParser, language_code
from sparkseq.ops.sources._files import FileSource
from sparkseq.plan.options import option
from sparkseq.plan.schema import SIDES, Kind, Schema

_CODES_SHOWN = 30


@dataclass(frozen=True, kw_only=True)
class ReadTmx(FileSource):
    """Reads a translation memory in TMX into the columns `encoder` and `decoder`.

    A unit that lacks one of the two languages is counted as `missing_language`. Formatting codes inside a
    text are left out, and no entity is expanded.
    """

    encoder: str = option("The input's language code, in any case. `en` also matches `en-GB`.")
    decoder: str = option("The output's language code.")

    def validate(self) -> None:
        super().validate()
        for side, code in zip(SIDES, self._codes, strict=True):
            if not re.fullmatch(r"\S+", code):
                raise ConfigError(
                    f"option {side!r} must be a language code such as en or pt-BR, not {code!r}"
                )
        if self._codes[0] == self._codes[1]:
            raise ConfigError(f"'encoder' and 'decoder' are both {self.encoder!r}. Name two languages.")

    def fields(self) -> Schema:
        return Schema(dict.fromkeys(SIDES, Kind.TEXT))

    def parser(self, files: list[InputFile]) -> TmxParser:
        return TmxParser(codes=self._codes, encoding=self.encoding, max_line_bytes=self.max_line_bytes)

    def empty_files(self, ingested: Ingested) -> list[str]:
        """In a multilingual memory, some files have only other languages."""
        parts = zip(ingested.frame.parts, ingested.blocks, strict=True)
        return [part.name for part, block in parts if not part.rows and not _languages(block).found]

    def typed(self, step: Step, ingested: Ingested) -> Frame:
        found, taken = Counter[str](), Counter[tuple[str, str]]()
        for block in ingested.blocks:
            found.update(_languages(block).found)
            taken.update(_languages(block).taken)
        rows, skipped = ingested.frame.span, sum(each.block.skipped.total() for each in ingested.scan.reports)
        both = f"both {self.encoder!r} and {self.decoder!r}"
        held = f"The texts are in {_listed(found)}."
        if found and not rows and not (self.allow_empty or ingested.frame.partial):
            first, *others = ingested.frame.parts
            raise DataError(
                f"no unit in {first.name}{' or the other files' * bool(others)} has {both}. {held}"
            )
        if skipped > rows > 0:
            share = percent(rows, rows + skipped)
            step.warn("most_dropped", f"only {rows:,} units ({share}) have {both}. {held}")
        for wanted in self._codes:
            if len(codes := Counter({code: n for (side, code), n in taken.items() if side == wanted})) > 1:
                step.warn("parsing", f"{wanted!r} matches {_listed(codes)}. To read one, give its full code.")
        return ingested.frame

    @property
    def _codes(self) -> tuple[str, str]:
        return language_code(self.encoder), language_code(self.decoder)


def _languages(block: BlockFacts) -> Languages:
    return block.facts or Languages()  # a file of no bytes may not be parsed at all


def _listed(codes: Counter[str]) -> str:
    shown = [f"{code[:20] or 'no language'} ({number:,})" for code, number in codes.most_common(_CODES_SHOWN)]
    return ", ".join(shown) + ", ..." * (len(codes) > _CODES_SHOWN)
