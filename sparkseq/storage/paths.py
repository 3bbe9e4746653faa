"""What a path or URI means, and which file system reaches it."""

from __future__ import annotations

import contextlib
import logging
import os
import re
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import ConfigError
from sparkseq.storage.hadoop import HadoopHandler, active_session, jvm_of
from sparkseq.storage.location import Location

log = logging.getLogger("sparkseq")

Path = str | os.PathLike[str]
VOLUMES = "/Volumes/"
_MOUNTS = (VOLUMES, "/dbfs/", "/Workspace/")  # Databricks shows these as local folders on every machine
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
# The second form is for a password with a bare slash, as S3 keys have. Digits before a slash are a port.
_LOGIN = re.compile(r"(?<=://)(?:[^/]*:[^/]*@|[^/]*:(?!\d+/)[^@?]*@)")


def locate(path: Path, spark: Any = None, filesystem: Any = None) -> Location:
    """Given a classic Spark session, a path means what it means to Spark, and Hadoop reaches it.

    Otherwise pyarrow reaches it, or the active session's Hadoop if pyarrow lacks the scheme. A relative
    path is always local. `filesystem`, of pyarrow or fsspec, overrules all this.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise ConfigError(f"expected a path or a URI, but got {path!r}.")
    text = os.fspath(path)
    if filesystem is not None:
        return _within(_as_arrow(filesystem), text.rstrip("/") or text)
    if not is_remote(text):
        could_be_remote = jvm_of(spark) is not None and text.startswith("/") and not text.startswith(_MOUNTS)
        if could_be_remote and HadoopHandler(spark).default_scheme() != "file":
            return _through_hadoop(text, spark)
        return local(_local_path(text))
    if jvm_of(spark) is not None:
        return _through_hadoop(text, spark)
    try:
        found, inside = fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", text))
    except (pa.ArrowException, OSError, ImportError) as error:
        if jvm_of(active_session()) is not None:
            with contextlib.suppress(OSError):
                return _through_hadoop(text, active_session())
        shown = without_secrets(text)
        reason = str(error).replace(text.partition(":")[2], shown.partition(":")[2])
        raise ConfigError(
            f"cannot open {shown}: {reason}. Start a Spark session that knows the scheme, "
            "or give ss.load a pyarrow or fsspec file system as filesystem=."
        ) from None
    return Location(found, inside.rstrip("/"), without_secrets(text).rstrip("/"))


def locate_to_read(path: Path, filesystem: Any = None) -> Location:
    """Finds what a run wrote to an absolute path on a default file system such as HDFS, too."""
    plain = locate(path, filesystem=filesystem)
    for_spark = locate(path, active_session()) if plain.is_local and filesystem is None else plain
    if for_spark.is_local or for_spark is plain or not for_spark.exists():
        return plain
    if not plain.exists():
        return for_spark
    log.warning("%s is read from the local disk. For the one that Spark sees, give %s.", path, for_spark.uri)
    return plain


def local(path: str) -> Location:
    inside = os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")
    on_databricks = inside.startswith(VOLUMES) and "DATABRICKS_RUNTIME_VERSION" in os.environ
    return Location(fs.LocalFileSystem(), inside, inside if on_databricks else f"file:{inside}")


def is_remote(path: str) -> bool:
    return _SCHEME.match(path) is not None and not path.startswith(("file:", "dbfs:" + VOLUMES))


def without_secrets(path: Path) -> str:
    """The path without the password or the options that a URI may hold."""
    text = os.fspath(path)
    return _LOGIN.sub("", text).partition("?")[0] if _SCHEME.match(text) else text


def _local_path(text: str) -> str:
    if not text.startswith("file:/"):
        return re.sub(f"^dbfs:(?={VOLUMES})", "", text)
    inside = re.sub(r"^file:(//(localhost)?(?=/))?", "", without_secrets(text) if "@" in text else text)
    return inside if os.path.exists(inside) else unquote(inside)


def _through_hadoop(text: str, spark: Any) -> Location:
    handler = HadoopHandler(spark)
    uri = handler.normalize_path(text)
    return Location(fs.PyFileSystem(handler), uri, uri)


def _within(filesystem: fs.FileSystem, text: str) -> Location:
    if filesystem.type_name == "local" and text.startswith("file:/"):
        return local(_local_path(text))
    # pyarrow's own file systems take paths without a scheme.
    is_bare = filesystem.type_name in ("s3", "gcs") and _SCHEME.match(text)
    return Location(filesystem, text.partition("://")[2] if is_bare else text, text)


def _as_arrow(filesystem: Any) -> fs.FileSystem:
    if isinstance(filesystem, fs.FileSystem):
        return filesystem
    if any(kind.__module__.startswith("fsspec") for kind in type(filesystem).__mro__):
        return fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    raise ConfigError(f"filesystem must be a pyarrow or fsspec file system, not {type(filesystem).__name__}.")
