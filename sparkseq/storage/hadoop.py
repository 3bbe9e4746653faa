"""Hadoop's file systems as a pyarrow one, so that small files get Spark's credentials and path meaning."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import short_reason

_READ_BYTES = 8 << 20


def active_session() -> Any:
    """Found without importing pyspark, which a training machine lacks."""
    if "pyspark.sql" not in sys.modules:
        return None
    try:
        session = sys.modules["pyspark.sql"].SparkSession.active()
    except Exception:  # pyspark's way to say that there is none differs between its versions
        return None
    return None if getattr(session, "is_stopped", False) else session


def jvm_of(spark: Any) -> Any:
    """The gateway to a classic session's JVM, or None on Spark Connect."""
    return None if "connect" in type(spark).__module__ else getattr(spark, "_jvm", None)


class HadoopHandler(fs.FileSystemHandler):
    """Paths are whole URIs as Hadoop prints them, without percent-encoding."""

    def __init__(self, spark: Any) -> None:
        self._hadoop = jvm_of(spark).org.apache.hadoop
        self._gateway = spark.sparkContext._gateway
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()

    def default_scheme(self) -> str:
        return str(self._conf.get("fs.defaultFS")).partition(":")[0]

    def get_type_name(self) -> str:
        return "hadoop"

    def normalize_path(self, path: str) -> str:
        with self._at(path) as (system, where):
            return str(system.makeQualified(where).toString())

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [self._info(path) for path in paths]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        folder = selector.base_dir.rstrip("/")
        try:
            with self._at(selector.base_dir) as (system, where):
                found = [_describe(f"{folder}/{s.getPath().getName()}", s) for s in system.listStatus(where)]
        except FileNotFoundError:
            if selector.allow_not_found:
                return []
            raise
        below = [info.path for info in found if selector.recursive and info.type == fs.FileType.Directory]
        for path in below:
            found += self.get_file_info_selector(fs.FileSelector(path, allow_not_found=True, recursive=True))
        return found

    def create_dir(self, path: str, recursive: bool) -> None:
        with self._at(path) as (system, where):
            system.mkdirs(where)

    def delete_dir(self, path: str) -> None:
        with self._at(path) as (system, where):
            system.delete(where, True)

    def delete_file(self, path: str) -> None:
        with self._at(path) as (system, where):
            system.delete(where, False)

    def move(self, src: str, dest: str) -> None:
        with self._at(src) as (system, where):
            target = self._hadoop.fs.Path(dest)
            if system.rename(where, target):
                return
            # FileSystem.rename never replaces a file; FileContext's does, and atomically on HDFS.
            context = self._hadoop.fs.FileContext.getFileContext(system.getUri(), self._conf)
            rename = getattr(self._hadoop.fs, "Options$Rename")
            options = self._gateway.new_array(rename, 1)
            options[0] = rename.OVERWRITE
            context.rename(where, target, options)

    def open_input_file(self, path: str) -> pa.NativeFile:
        with self._at(path) as (system, where):
            reader = _Reader(system.open(where), system.getFileStatus(where).getLen(), path)
        return pa.PythonFile(io.BufferedReader(reader), mode="r")

    open_input_stream = open_input_file

    def open_output_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        with self._at(path) as (system, where):
            return pa.PythonFile(_Writer(system.create(where, True), path), mode="w")

    def _unsupported(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("sparkseq never does this to a file system")

    copy_file = delete_dir_contents = delete_root_dir_contents = open_append_stream = _unsupported

    def _info(self, path: str) -> fs.FileInfo:
        try:
            with self._at(path) as (system, where):
                return _describe(path, system.getFileStatus(where))
        except FileNotFoundError:
            return fs.FileInfo(path, fs.FileType.NotFound)

    @contextlib.contextmanager
    def _at(self, path: str) -> Iterator[tuple[Any, Any]]:
        with _as_os_error(path):
            where = self._hadoop.fs.Path(path)
            yield where.getFileSystem(self._conf), where


def _describe(path: str, status: Any) -> fs.FileInfo:
    if status.isDirectory():
        return fs.FileInfo(path, fs.FileType.Directory)
    modified = status.getModificationTime() * 1_000_000
    return fs.FileInfo(path, fs.FileType.File, size=status.getLen(), mtime_ns=modified)


@contextlib.contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    from py4j.protocol import Py4JJavaError

    try:
        yield
    except Py4JJavaError as error:
        missing = "FileNotFoundException" in error.java_exception.getClass().getName()
        raise (FileNotFoundError if missing else OSError)(f"{path}: {short_reason(error)}") from error


class _Reader(io.RawIOBase):
    def __init__(self, stream: Any, size: int, path: str) -> None:
        self._stream, self._size, self._path, self._offset = stream, size, path, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self._offset, _READ_BYTES)
        if wanted <= 0:
            return 0
        with _as_os_error(self._path):
            self._stream.seek(self._offset)
            data = self._stream.readNBytes(wanted)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any, path: str) -> None:
        self._stream, self._path = stream, path

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with _as_os_error(self._path):
            self._stream.write(bytearray(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with _as_os_error(self._path):
                self._stream.close()
