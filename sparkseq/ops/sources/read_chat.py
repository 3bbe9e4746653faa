from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from sparkseq.arrays.conversations import MESSAGES, REPLIES, ROLES, TOOLS
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.ingest import Ingested
from sparkseq.engine.read.listing import InputFile
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.formats.base import Block, Parser, UnreadableError
from sparkseq.formats.chat.messages import FUNCTION_CALL, USUAL_ROLES
from sparkseq.formats.chat.parser import ChatParser, JsonChatParser, ParquetChatParser, stored_fields
from sparkseq.formats.json.parser import JsonParser
from sparkseq.ops.sources._fields import (
    StagedField,
    check_found_names,
    check_records,
    declared_schema,
    named_fields,
    with_fields,
)
from sparkseq.ops.sources._files import FileSource
from sparkseq.ops.sources._json_types import found_fields
from sparkseq.plan.options import option
from sparkseq.plan.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class ReadChat(FileSource):
    """Reads conversations, instructions or preferences from JSON or Parquet, as `messages` and `tools`.

    A preference gives `messages` (its prompt), `chosen` and `rejected`. Other fields become columns too.
    """

    format: Literal["messages", "sharegpt", "alpaca", "prompt_completion"] | None = option(
        "By default, the one whose fields a record has.", None
    )
    roles: Mapping[str, str] | None = option("Further role names, as in `{bot: assistant}`.", None)
    columns: Mapping[str, str] | tuple[str, ...] | None = option(
        "The other fields to read: a list, or `{new name: field}`. By default, all. It also renames the "
        "conversation's own, as in `{prompt: question, completion: answer}`.",
        None,
    )
    records: str | None = option(
        "In JSON, the list that holds the records inside a wrapper, such as `data`.", None
    )

    def validate(self) -> None:
        super().validate()
        check_records(self.records, named_fields(self.columns))
        declared_schema(named_fields(self.columns), Kind.UNKNOWN)
        for name, role in (self.roles or {}).items():
            if role not in (*ROLES, FUNCTION_CALL):
                raise ConfigError(f"'roles' makes {name!r} the unknown role {role!r}. {suggest(role, ROLES)}")

    def fields(self) -> Schema:
        return Schema(open=True).with_column(MESSAGES, Kind.OTHER).with_column(TOOLS, Kind.TEXT)

    def parser(self, files: list[InputFile]) -> ChatParser:
        columns = named_fields(self.columns)
        options = {
            "roles": USUAL_ROLES | dict(self.roles or {}),
            "format": self.format,
            "columns": columns,
            "max_line_bytes": self.max_line_bytes,
        }
        parser: ChatParser = JsonChatParser(encoding=self.encoding, records=self.records, **options)  # type: ignore[arg-type]
        for file in files[:1]:
            try:
                with file.location.open() as stream:
                    stored = stored_fields(stream, columns, self.max_line_bytes)
            except UnreadableError as error:
                raise DataError(f"{file.name}: {error}") from None
            if stored and self.records:
                raise ConfigError(f"'records' is for JSON, but {file.name} is a Parquet file")
            if stored:
                parser = ParquetChatParser(stored=stored, **options)  # type: ignore[arg-type]
                check_found_names((name, file) for name in parser.schema.names)
        return replace(parser, preferences=_holds_preferences(parser, files))

    def parser_of_all_fields(self, parser: Parser) -> Parser:
        """Without the renaming in `columns`, a record may be no conversation."""
        return JsonParser(encoding=self.encoding, records=self.records, max_line_bytes=self.max_line_bytes)

    def typed(self, step: Step, ingested: Ingested) -> Frame:
        found = found_fields(ingested.blocks)
        own = [(name, block.file) for block in ingested.blocks[:1] for name in (MESSAGES, TOOLS, *REPLIES)]
        check_found_names([*own, *((name, each.file) for name, each in found.items())])
        for name, path in named_fields(self.columns) or ():
            if name in found and not found[name].shape.kinds and not step.previewing:
                raise DataError(f"'columns' names the field {path!r}, which no record has a value in.")
        values = {name: StagedField(name, each.arrow_type(name, step)) for name, each in found.items()}
        return with_fields(ingested.frame, values)


def _holds_preferences(parser: ChatParser, files: list[InputFile]) -> bool:
    """Whether the first good record is a preference."""
    for file in files:
        # A file that cannot be read is reported by the scan, with its place.
        with contextlib.suppress(UnreadableError), file.location.open() as stream:
            for batch in parser.parse(stream, Block(file.path)):
                if len(good := batch[REPLIES[0]].filter(batch[MESSAGES].is_valid())):
                    return good[0].is_valid
    return False
