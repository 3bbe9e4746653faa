"""Folders whose writer keeps a log of which files count. Reading all their files would give wrong rows."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterable

from sparkseq.errors import DataError
from sparkseq.storage.location import Location
from sparkseq.storage.paths import local

_TABLE_FILES = (".parquet", ".orc", ".avro")
_MARKS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}
_ICEBERG_LOG, _ICEBERG_DATA = "metadata", "data"
_STREAM_LOG = "_spark_metadata"
_TRANSACTION = re.compile(r"-tid-(\d+)-")


class TableFolders:
    """The checks of one listing. A folder is looked at once."""

    def __init__(self) -> None:
        self._listed: dict[str, bool] = {}  # whether each has the log of a stream
        self._disowned: set[str] = set()

    def note(self, folder: Location, names: Collection[str]) -> None:
        """Takes the names in a folder that is listed anyway."""
        for mark in _MARKS.keys() & names:
            raise _table_error(folder, _MARKS[mark])
        if _ICEBERG_LOG in names and _ICEBERG_DATA in names and _has_iceberg_log(folder):
            raise _table_error(folder, "an Iceberg")
        self._listed[folder.uri] = _STREAM_LOG in names
        self._disowned |= {(folder / name).uri for name in _disowned_by_databricks(folder, names)}

    def check(self, files: Iterable[tuple[Location, str]]) -> None:
        """Refuses files that a folder or a glob brought in, if a log beside or above them rules them out."""
        streams: dict[str, Collection[str] | None] = {}
        for folder, name in files:
            if self._disowned and (folder / name).uri in self._disowned:
                raise DataError(
                    f"{(folder / name).shown} is left by a Databricks job that was replaced or did not "
                    "finish, as the _started_ and _committed_ files beside it say. Run VACUUM on the folder, "
                    "or use read_table."
                )
            may_be_table = name.endswith(_TABLE_FILES) or "=" in folder.name  # a partition
            written = self._stream_above(folder, may_be_table, streams)
            if written is not None and name not in written:
                raise DataError(
                    f"{(folder / name).shown} is not in the {_STREAM_LOG} log of the stream that writes "
                    "there, so its rows may be partial or repeated. Remove or move it, or give "
                    "from_dataframe what spark.read makes of the folder."
                )

    def _stream_above(
        self, folder: Location, may_be_table: bool, known: dict[str, Collection[str] | None]
    ) -> Collection[str] | None:
        """The names that a stream has written, if one writes here. Refuses a table on the way up."""
        key = f"{may_be_table} {folder.uri}"
        if key not in known:
            known[key] = None
            if folder.uri not in self._listed and may_be_table:
                # A reader may be allowed into a folder and not into those above it.
                with contextlib.suppress(OSError):
                    marks = [
                        name for name in (*_MARKS, _ICEBERG_LOG, _STREAM_LOG) if (folder / name).is_folder()
                    ]
                    has_data = _ICEBERG_LOG in marks and (folder / _ICEBERG_DATA).is_folder()
                    self.note(folder, marks + [_ICEBERG_DATA] * has_data)
            if self._listed.get(folder.uri):
                known[key] = _written_by_stream(folder / _STREAM_LOG)
            elif (parent := _through_link(folder).parent).name:
                known[key] = self._stream_above(parent, may_be_table, known)
        return known[key]


def _through_link(folder: Location) -> Location:
    return local(os.path.realpath(folder.path)) if folder.is_local and os.path.islink(folder.path) else folder


def _table_error(folder: Location, kind: str) -> DataError:
    return DataError(f"{folder.shown} is {kind} table, whose files hold deleted rows too. Use read_table.")


def _has_iceberg_log(folder: Location) -> bool:
    log = folder / _ICEBERG_LOG
    return log.is_folder() and any(
        re.fullmatch(r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?", entry.base_name)
        for entry in log.entries()
    )


def _disowned_by_databricks(folder: Location, names: Collection[str]) -> set[str]:
    """A job marks its start, puts its number in its files' names, and ends by listing what came and went."""
    started = {name.removeprefix("_started_") for name in names if name.startswith("_started_")}
    kept, removed = set(), set()
    for name in (name for name in names if name.startswith("_committed_")):
        number = name.removeprefix("_committed_")
        try:
            commit = json.loads((folder / name).read() or b"")
            kept.update(commit["added"])
            removed.update(commit["removed"])
            started.add(number)
        except (ValueError, KeyError, TypeError):  # it says that the job ended, and no more
            started.discard(number)
    unfinished = {name for name in names if (job := _TRANSACTION.search(name)) and job[1] in started}
    return (unfinished - kept) | removed.intersection(names)


def _written_by_stream(log: Location) -> Collection[str] | None:
    """Each batch has a numbered file of JSON lines, and now and then one sums up all before it."""
    batches = {
        int(found[1]): entry.base_name
        for entry in log.entries()
        if (found := re.fullmatch(r"(\d+)(\.compact)?", entry.base_name))
    }
    first = max((number for number, name in batches.items() if name.endswith(".compact")), default=0)
    lines = (
        line
        for number, name in batches.items()
        if number >= first
        for line in ((log / name).read() or b"").splitlines()[1:]
    )
    try:
        return {json.loads(line)["path"].rpartition("/")[2] for line in lines} if batches else None
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{log.shown} is damaged, so it is unknown which files beside it count.") from None
