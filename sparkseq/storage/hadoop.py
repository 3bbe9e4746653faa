"""Hadoop's file systems as a pyarrow one, so that small files get Spark's credentials and path meaning."""

from __future__ import annotations

import base64
import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import short_reason
from sparkseq.storage.handlers import SparkHandler, ranged_file
from sparkseq.storage.jvm import Jvm

_CALL_BYTES = 8 << 20
# Only these classes are known to print the truth. That of viewfs prints its own empty fields.
_STATUS = re.compile(
    r"(Hdfs|S3A)?(Named|Located)?FileStatus\{path=(?P<path>.*); isDirectory=(?P<is_folder>true|false)"
    r"(; length=(?P<size>\d+))?.*?; modification_time=(?P<modified>\d+);",
    re.DOTALL,
)


class HadoopHandler(SparkHandler):
    def __init__(self, spark: Any) -> None:
        self._jvm = Jvm(spark)

    def default_scheme(self) -> str:
        return str(self._jvm.connection.conf.get("fs.defaultFS")).partition(":")[0]

    def get_type_name(self) -> str:
        return "hadoop"

    def normalize_path(self, path: str) -> str:
        with self._at(path) as (system, where):
            return str(system.makeQualified(where).toString())

    def info(self, path: str) -> fs.FileInfo:
        try:
            with self._at(path) as (system, where):
                status = system.getFileStatus(where)
                return _described(path, status.isDirectory(), status.getLen(), status.getModificationTime())
        except FileNotFoundError:
            return fs.FileInfo(path, fs.FileType.NotFound)

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        """A recursive one gives only files, which an object store lists without a request for each folder."""
        base, is_deep = selector.base_dir.rstrip("/"), selector.recursive
        try:
            with self._at(selector.base_dir) as (system, where):
                found = system.listFiles(where, True) if is_deep else system.listStatusIterator(where)
                start = len(where.toString().rstrip("/")) + 1
                return [
                    _described(f"{base}/{path[start:] if is_deep else path.rpartition('/')[2]}", *facts)
                    for path, facts in self._statuses(found)
                ]
        except FileNotFoundError:
            if selector.allow_not_found:
                return []
            raise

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
            target = self._java("org.apache.hadoop.fs.Path")(dest)
            if system.rename(where, target):
                return
            # FileSystem.rename never replaces a file; FileContext's does, and on HDFS in one step.
            gateway, conf = self._jvm.connection
            if conf.get(f"fs.AbstractFileSystem.{where.toUri().getScheme()}.impl"):
                rename = self._java("org.apache.hadoop.fs.Options$Rename")
                options = gateway.new_array(rename, 1)
                options[0] = rename.OVERWRITE
                context = self._java("org.apache.hadoop.fs.FileContext").getFileContext(system.getUri(), conf)
                context.rename(where, target, options)
            elif not (system.exists(where) and system.delete(target, False) and system.rename(where, target)):
                raise OSError(f"cannot rename {src} to {dest}")

    def put(self, path: str, content: bytes) -> None:
        """An object store takes what a stream holds once that is closed, so after a failure it stays open."""
        with self._at(path) as (system, where):
            stream = system.create(where, True)
            _send(stream, content)
            stream.close()

    def open_input_file(self, path: str) -> pa.NativeFile:
        with self._at(path) as (system, where):
            size, stream = system.getFileStatus(where).getLen(), system.open(where)

        def fetch(offset: int, wanted: int) -> bytes:
            with _as_os_error(path):
                stream.seek(offset)
                return self._read(stream, min(wanted, _CALL_BYTES))

        return ranged_file(size, fetch, stream.close)

    def open_input_stream(self, path: str) -> pa.NativeFile:
        """It asks for no size first, as the file may be replaced meanwhile."""
        with self._at(path) as (system, where), contextlib.closing(system.open(where)) as stream:
            return pa.BufferReader(b"".join(iter(lambda: self._read(stream, _CALL_BYTES), b"")))

    def open_output_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        with self._at(path) as (system, where):
            return pa.PythonFile(_Writer(system.create(where, True), path), mode="w")

    def _statuses(self, found: Any) -> Iterator[tuple[str, tuple[bool, int, int]]]:
        """All are fetched as one text, as asking for each fact takes a millisecond a file."""
        statuses = self._java("org.apache.hadoop.util.functional.RemoteIterators").toList(found)
        texts = self._java("org.apache.commons.lang3.StringUtils").join(statuses, "\0")
        for number, text in enumerate(texts.split("\0") if texts else ()):
            if told := _STATUS.match(text):
                facts = told["is_folder"] == "true", int(told["size"] or 0), int(told["modified"])
                yield told["path"], facts
            else:
                its = statuses.get(number)
                yield its.getPath().toString(), (its.isDirectory(), its.getLen(), its.getModificationTime())

    def _read(self, stream: Any, most: int) -> bytes:
        """As text, which py4j passes about three times as fast as bytes."""
        copier, text = (
            self._java("org.apache.commons.io.IOUtils"),
            self._java("java.io.ByteArrayOutputStream")(),
        )
        encoder = self._java("java.util.Base64").getEncoder().wrap(text)
        copier.copyLarge(stream, encoder, 0, most)
        copier.close(encoder)
        return base64.b64decode(text.toString())

    def _java(self, name: str) -> Any:
        return getattr(self._jvm.connection.gateway.jvm, name)

    @contextlib.contextmanager
    def _at(self, path: str) -> Iterator[tuple[Any, Any]]:
        with _as_os_error(path):
            where = self._java("org.apache.hadoop.fs.Path")(path)
            yield where.getFileSystem(self._jvm.connection.conf), where


def _described(path: str, is_folder: bool, size: int, modified_ms: int) -> fs.FileInfo:
    if is_folder:
        return fs.FileInfo(path, fs.FileType.Directory)
    return fs.FileInfo(path, fs.FileType.File, size=size, mtime_ns=modified_ms * 1_000_000)


@contextlib.contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    from py4j.protocol import Py4JJavaError

    try:
        yield
    except Py4JJavaError as error:
        missing = "FileNotFoundException" in error.java_exception.getClass().getName()
        raise (FileNotFoundError if missing else OSError)(f"{path}: {short_reason(error)}") from error


def _send(stream: Any, data: Any) -> None:
    for start in range(0, len(data), _CALL_BYTES):
        stream.write(bytearray(data[start : start + _CALL_BYTES]))


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any, path: str) -> None:
        self._stream, self._path = stream, path

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with _as_os_error(self._path):
            _send(self._stream, data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with _as_os_error(self._path):
                self._stream.close()
