"""Paths and URIs as `pyarrow.fs` sees them."""

from __future__ import annotations

import fnmatch
import os
import re
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import ConfigError
from sparkseq.storage.uris import URI, without_secrets

_WILDCARD = re.compile(r"[*?\[]")
# Hadoop's names for the stores that pyarrow knows by another.
_SCHEMES = {"s3a": "s3", "s3n": "s3"}


def resolve(path: str | os.PathLike[str], filesystem: Any = None) -> tuple[fs.FileSystem, str]:
    """The file system that holds `path`, and the path within it."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ConfigError(f"expected a path or a URI, but got {path!r}.")
    text = os.fspath(path)
    text = text.rstrip("/") or text
    uri = URI.match(text)
    if filesystem is not None:
        filesystem = _as_arrow(filesystem)
        # pyarrow's own file systems take paths without a scheme.
        if uri and filesystem.type_name in ("s3", "gcs"):
            return filesystem, text.partition("://")[2]
        if uri and filesystem.type_name == "local" and uri[1] == "file":
            return filesystem, resolve(text)[1]
        return filesystem, text
    if not uri:
        return fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")
    if uri[1] == "file":
        local = re.sub(r"^file:(//(localhost)?(?=/))?", "", text)
        return resolve(local if os.path.exists(local) else unquote(local))
    try:
        filesystem, root = fs.FileSystem.from_uri(_SCHEMES.get(uri[1], uri[1]) + text[len(uri[1]) :])
    except (pa.ArrowException, OSError, ImportError) as error:
        shown = without_secrets(text)
        reason = str(error).replace(text[len(uri[1]) :], shown[len(uri[1]) :])
        raise ConfigError(
            f"cannot open {shown}: {reason}. Pass a pyarrow or fsspec file system as filesystem=."
        ) from None
    return filesystem, root.rstrip("/")


def join(root: str, *names: str) -> str:
    return "/".join([root.rstrip("/"), *names]) if root else "/".join(names)


def is_file(filesystem: fs.FileSystem, path: str) -> bool:
    return filesystem.get_file_info(path).type == fs.FileType.File


def has_wildcard(path: str) -> bool:
    return _WILDCARD.search(path) is not None


def matching_folders(filesystem: fs.FileSystem, pattern: str) -> list[str]:
    """The folders that a glob names, sorted. A wildcard stays within one level."""
    fixed, slash, _ = _WILDCARD.split(pattern)[0].rpartition("/")
    folders = [fixed or slash]
    for level in pattern[len(fixed + slash) :].split("/"):
        folders = [
            join(folder, name)
            for folder in folders
            for name in fnmatch.filter(_subfolders(filesystem, folder), level)
            if level.startswith(".") or not name.startswith(".")
        ]
    return folders


def _subfolders(filesystem: fs.FileSystem, folder: str) -> list[str]:
    listing = filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True))
    return sorted(entry.base_name for entry in listing if entry.type == fs.FileType.Directory)


def _as_arrow(filesystem: Any) -> fs.FileSystem:
    if isinstance(filesystem, fs.FileSystem):
        return filesystem
    if any(kind.__module__.startswith("fsspec") for kind in type(filesystem).__mro__):
        return fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    raise ConfigError(f"filesystem must be a pyarrow or fsspec file system, not {type(filesystem).__name__}.")
