"""What the file sources share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, Literal

from sparkseq.columns import SPLIT, TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.file_checks import (
    check_dataset_files,
    doubts_about,
    doubts_about_choices,
    doubts_about_named,
    is_named,
    splits_named_in,
)
from sparkseq.engine.read.ingest import Ingested
from sparkseq.engine.read.listing import InputFile, explain_no_match
from sparkseq.engine.read.scan import Scan
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError
from sparkseq.formats.base import Parser
from sparkseq.ops.shared.first_ids import offer_first_values
from sparkseq.ops.sources._fields import named_fields
from sparkseq.ops.sources._first_values import first_values_in_file
from sparkseq.ops.sources._split_names import (
    warn_of_held_out_names,
    warn_of_held_out_part,
    watched_for_overruled_names,
)
from sparkseq.ops.sources._unread_split import warn_of_overruled_split, warn_of_unread_split
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema
from sparkseq.storage.glob import capture_names

_FILES_SEEN = 8


@dataclass(frozen=True, kw_only=True)
class FileSource(BuiltinOp, ABC):
    starts_node: ClassVar[bool] = True
    drops_on_purpose: ClassVar[bool] = True  # it warns of quarantined records itself
    empty_parts_are_usual: ClassVar[bool] = False

    path: tuple[str, ...] = option(
        "A file, folder or glob, or a list of them. `{name}` matches like `*` and becomes a column."
    )
    encoding: str = option("The files' encoding. A byte-order mark wins.", "utf-8")
    on_error: Literal["fail", "quarantine"] = option(
        "`quarantine` sets a bad record aside, with its bytes, origin and reason.", "fail"
    )
    max_line_bytes: int = option("A longer line or record is an error.", 64 << 20)
    allow_empty: bool = option("Accepts a path that matches nothing, and a file with no rows.", False)

    def validate(self) -> None:
        if not self.path or not all(self.path):
            raise ConfigError("option 'path' is empty")
        at_least(1, max_line_bytes=self.max_line_bytes)
        try:
            b"".decode(self.encoding), "a".encode(self.encoding)
        except LookupError:
            raise ConfigError(f"unknown encoding {self.encoding!r}. Try utf-8, latin-1 or cp1252.") from None
        if len({frozenset(capture_names(path)) for path in self.path}) > 1:
            raise ConfigError("every path in the list must capture the same {names}")

    @abstractmethod
    def fields(self) -> Schema:
        """The columns that the files give, as far as the options tell."""

    @abstractmethod
    def parser(self, files: list[InputFile]) -> Parser:
        """`files` may be empty under `allow_empty`; `file.location.open()` reads one on the driver."""

    def typed(self, step: Step, ingested: Ingested) -> Frame:
        """Turns the staged columns into the final ones, given the facts that the blocks reported."""
        return ingested.frame

    def parser_of_all_fields(self, parser: Parser) -> Parser:
        """Shows what the option `columns` leaves out, in a source that has it."""
        return replace(parser, columns=None)  # type: ignore[call-arg]

    def empty_files(self, ingested: Ingested) -> list[str]:
        return [part.name for part in ingested.frame.parts if not part.rows]

    def check(self) -> Schema:
        schema = self.fields()
        for name in capture_names(self.path[0]):
            if name in schema.columns:
                raise ConfigError(f"{{{name}}} in the path would replace column {name!r}. Rename it.")
            schema = schema.with_column(name, Kind.TEXT)
        return schema

    def identity(self, step: Step) -> Any:
        return [[file.path, file.size, file.modified] for file in self._files(step)]

    def physical_steps(self) -> tuple[str, ...]:
        return ("list the files", "parse them in blocks, and stage the rows with their line numbers")

    def prepare(self, step: Step) -> None:
        matched: dict[str, InputFile] = {}
        named: list[InputFile] = []
        for pattern in self.path:
            found = step.list_files(pattern)
            for doubt in check_dataset_files(pattern, found):
                step.warn("split_not_read", doubt)
            for finding in () if self.allow_empty else doubts_about_choices(pattern, found):
                step.warn(*finding)
            if is_named(pattern, found):
                named += found
            else:
                matched |= {file.path: file for file in found}
        for finding in (*doubts_about(list(matched.values())), *doubts_about_named(named)):
            step.warn(*finding)
        files = self._files(step)
        _warn_of_overlap(step, files)
        quarantine = self.on_error == "quarantine"
        step.plan_scan(Scan(files, self.parser(files), capture_names(self.path[0]), quarantine))

    def compile(self, step: Step) -> Frame:
        files = self._files(step)
        _check_partition_folders(step, files)
        for path, times in Counter(file.path for file in files).most_common(1):
            if times > 1:
                step.warn("repeated_files", f"'path' names {path} {times} times, so its rows are repeated")
        ingested = step.read_files()
        empty = self.empty_files(ingested)
        if empty and not self.allow_empty and not (self.empty_parts_are_usual and ingested.frame.span):
            raise DataError(f"{empty[0]} holds no rows. If that is expected, set allow_empty: true.")
        frame = self.typed(step, ingested)
        if SPLIT not in frame.df.columns:
            warn_of_held_out_names(step, self.path, files)
            warn_of_held_out_part(step, getattr(self, "records", None) or "")
        elif SPLIT not in capture_names(self.path[0]):
            frame = watched_for_overruled_names(step, frame, files)
        if files and hasattr(self, "columns"):
            parser = self.parser_of_all_fields(ingested.scan.parser)
            look = cache(partial(first_values_in_file, parser, files[0]))
            offer_first_values(step, files[0].name, look)
            names, chosen = frame.df.columns, named_fields(self.columns)
            if getattr(self, "records", None):  # even all their fields leave out those of their holders
                chosen = chosen or tuple(zip(names, names, strict=True))
            if SPLIT not in names:
                # Without `columns`, a field that only a later file has is read like any other.
                later = _spread(files[1:]) if self.columns else []
                for first in (look(), *(first_values_in_file(parser, file) for file in later)):
                    warn_of_unread_split(step, names, chosen, first)
            elif not step.consulted and not step.later.rewrite(SPLIT):
                training = (each for each in files if TRAIN in splits_named_in(each.captures.get(SPLIT, "")))
                if file := next(training, None):
                    warn_of_overruled_split(step, file, first_values_in_file(parser, file))
        return frame

    def _files(self, step: Step) -> list[InputFile]:
        files = []
        for pattern in self.path:
            found = step.list_files(pattern)
            if not found and not self.allow_empty:
                raise DataError(explain_no_match(pattern))
            files += found
        return files


def _spread(files: list[InputFile]) -> list[InputFile]:
    """Counted from the last, as held-out rows are often added at the end."""
    return files[:: -1 - len(files) // _FILES_SEEN]


def _check_partition_folders(step: Step, files: list[InputFile]) -> None:
    """Folders such as `lang=de/` hold a column that is in none of the files."""
    found = {pair for file in files for pair in re.findall(r"/(\w+)=([^/]*)(?=/)", file.path)}
    for name, values in sorted(Counter(name for name, _ in found).items()):
        if values > 1 and name not in files[0].captures:
            remedy = f"Put {name}={{{name}}} in 'path' to get it."
            if name == SPLIT:
                raise DataError(f"the folders' names hold the split, which would be lost. {remedy}")
            step.warn(
                "column_not_read", f"the column {name!r} is in the folders' names, and is not read. {remedy}"
            )


def _warn_of_overlap(step: Step, files: list[InputFile]) -> None:
    """Two sources of the very same files take different fields or rows, and a side may serve two pairs."""
    if step.consulted or step.later.include("merge") or not step.later.include("concat", "mix"):
        return
    earlier: list[set[str]] = step.once("the files of each source that is stacked", list)
    own = {file.path for file in files}
    if shared := next((own & other for other in earlier if own != other and own & other), None):
        step.warn("repeated_files", f"another source reads {min(shared)} too, so its rows may come twice.")
    earlier.append(own)
