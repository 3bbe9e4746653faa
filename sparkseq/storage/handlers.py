"""What the file systems that go through Spark have in common."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyarrow import fs


class SparkHandler(fs.FileSystemHandler):
    """Paths are whole URIs as Hadoop prints them, without percent-encoding."""

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [self.info(path) for path in paths]

    def info(self, path: str) -> fs.FileInfo:
        raise NotImplementedError

    def open_input_stream(self, path: str) -> pa.NativeFile:
        return self.open_input_file(path)

    def _unsupported(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("sparkseq never does this to a file system")

    copy_file = delete_dir_contents = delete_root_dir_contents = open_append_stream = _unsupported


def ranged_file(size: int, fetch: Callable[[int, int], bytes], close: Callable[[], None]) -> pa.NativeFile:
    """`fetch` gives some bytes from an offset: at least one, and at most as many as it is asked for."""
    return pa.PythonFile(io.BufferedReader(_Ranges(size, fetch, close)), mode="r")


class _Ranges(io.RawIOBase):
    def __init__(self, size: int, fetch: Callable[[int, int], bytes], close: Callable[[], None]) -> None:
        self._size, self._fetch, self._close, self._offset = size, fetch, close, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self._offset)
        data = self._fetch(self._offset, wanted) if wanted > 0 else b""
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._close()
