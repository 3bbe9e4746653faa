"""Files that only a Spark Connect server can reach, as a pyarrow file system that can list and read."""

from __future__ import annotations

import contextlib
import functools
import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import ConfigError, short_reason
from sparkseq.storage.handlers import SparkHandler, ranged_file
from sparkseq.storage.spark_bytes import cut_at, ending_of, literal, reader_of, whole

log = logging.getLogger("sparkseq")

_WINDOW_BYTES = 16 << 20  # that one query fetches
_FIRST_ROWS = 1000
# Spark lists no name that starts with _ or a dot, but a glob finds such folders.
_HIDDEN_FOLDERS = "{_delta_log,.hoodie,_spark_metadata,_temporary}"


class ServerHandler(SparkHandler):
    """It lists all below a path at once, and goes by that listing from then on."""

    def __init__(self, spark: Any) -> None:
        self._spark = spark
        self._listed: set[str] = set()
        self._folders: defaultdict[str, dict[str, fs.FileInfo]] = defaultdict(dict)

    def get_type_name(self) -> str:
        return "spark-connect"

    def normalize_path(self, path: str) -> str:
        return path

    def info(self, path: str) -> fs.FileInfo:
        above = (path[: slash.start()] for slash in re.finditer("/", f"{path}/"))
        if self._listed.isdisjoint(above):
            with _as_os_error(path):
                self._list(path)
        folder, _, name = path.rpartition("/")
        return self._folders.get(folder, {}).get(name) or fs.FileInfo(path, fs.FileType.NotFound)

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        self.info(selector.base_dir)
        found = list(self._folders.get(selector.base_dir, {}).values())
        for entry in found if selector.recursive else ():  # it grows meanwhile
            found += self._folders.get(entry.path, {}).values()
        return found

    def open_input_file(self, path: str) -> pa.NativeFile:
        if not (info := self.info(path)).is_file:
            raise FileNotFoundError(path)
        window = functools.lru_cache(2)(functools.partial(self._window, path, info.size))
        head = functools.cache(functools.partial(self._head, path))

        def fetch(offset: int, wanted: int) -> bytes:
            # Counted from the end, so that a Parquet file's footer lies in one window.
            stop = offset + 1 + (info.size - offset - 1) % _WINDOW_BYTES
            with _as_os_error(path):
                if info.size > _WINDOW_BYTES > offset and offset < len(head()):
                    return head()[offset : offset + wanted]
                return window(stop)[offset - max(stop - _WINDOW_BYTES, 0) :][:wanted]

        return ranged_file(info.size, fetch, window.cache_clear)

    def _refuse(self, path: str, *more: Any) -> Any:
        raise ConfigError(
            f"a Spark Connect client can read {path} through the server, but cannot write there. Write to a "
            "Volume, a shared mount or a store that pyarrow reaches, or run with spark-submit."
        )

    create_dir = delete_dir = delete_file = move = open_output_stream = _refuse

    def _list(self, root: str) -> None:
        if (visible := self._files(literal(root))) is not None:
            self._add(fs.FileInfo(root, fs.FileType.Directory))
            depths = {self._add_below(root, *file).count("/") - root.count("/") for file in visible}
            for levels in (literal(root) + "/*" * depth for depth in range(max(depths, default=1))):
                for file in self._files(f"{levels}/{_HIDDEN_FOLDERS}") or ():
                    self._add_below(root, *file)
                if self._files(f"{levels}/_*.*") is not None:
                    log.warning("files in %s whose names start with _ are not read on Spark Connect.", root)
        self._listed.add(root)

    def _files(self, glob: str) -> list[tuple[str, int, int]] | None:
        """Each with its size and time, or None if the glob matches nothing."""
        try:
            found = reader_of(self._spark).format("binaryFile").load(glob, recursiveFileLookup=True)
            facts = found.selectExpr("_metadata.file_path", "length", "unix_millis(modificationTime)")
            known = {unquote(uri): (size, time) for uri, size, time in facts.toLocalIterator()}
            # An empty file has no row.
            return [(path, *known.get(path, (0, 0))) for path in map(unquote, found.inputFiles())]
        except Exception as error:
            if "PATH_NOT_FOUND" in str(error):
                return None
            raise

    def _add_below(self, root: str, found: str, size: int, modified_ms: int) -> str:
        """Spark spells a path's scheme and host in its own way."""
        path = root + _inside(found)[len(_inside(root)) :]
        self._add(fs.FileInfo(path, fs.FileType.File, size=size, mtime_ns=modified_ms * 1_000_000))
        folder = path
        while len(folder := posixpath.dirname(folder)) > len(root):
            self._add(fs.FileInfo(folder, fs.FileType.Directory))
        return path

    def _add(self, info: fs.FileInfo) -> None:
        folder, _, name = info.path.rpartition("/")
        self._folders[folder][name] = info

    def _head(self, path: str) -> bytes:
        rows = cut_at(self._spark, [path], _separator(path), ending_of(path)).limit(_FIRST_ROWS)
        return _separator(path).join(row.value for row in rows.select("value").collect())

    def _window(self, path: str, size: int, stop: int) -> bytes:
        if size <= _WINDOW_BYTES:
            return bytes(whole(self._spark, [path]).first().value)
        # No reader of Spark's can seek, so the server goes through the whole file.
        start, rows = (
            max(stop - _WINDOW_BYTES, 0),
            cut_at(self._spark, [path], _separator(path), ending_of(path)),
        )
        ends = "sum(length(value) + 1) OVER (ORDER BY start, number ROWS UNBOUNDED PRECEDING) AS stop"
        rows = rows.selectExpr("*", "monotonically_increasing_id() AS number").selectExpr("value", ends)
        found = rows.where(f"stop > {start} AND stop - length(value) <= {stop}").orderBy("stop").collect()
        first = found[0].stop - len(found[0].value) - 1
        return b"".join(row.value + _separator(path) for row in found)[start - first : stop - first]


def _separator(path: str) -> bytes:
    return b"}" if path.lower().endswith(".json") else b"\n"  # such a file is often one line


def _inside(uri: str) -> str:
    return re.sub("/+", "/", re.sub(r"^[^:/]+:(//[^/]*)?", "", uri))


@contextlib.contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "grpc")):
            raise
        raise OSError(f"{path}: {short_reason(error)}") from error
