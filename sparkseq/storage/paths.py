"""What a path or URI means, and which file system reaches it."""

from __future__ import annotations

import contextlib
import logging
import os
import pathlib
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import ConfigError
from sparkseq.storage.hadoop import HadoopHandler
from sparkseq.storage.jvm import active_session, jvm_of
from sparkseq.storage.location import Location
from sparkseq.storage.server import ServerHandler

log = logging.getLogger("sparkseq")

Path = str | os.PathLike[str]
VOLUMES = "/Volumes/"
_MOUNTS = (VOLUMES, "/dbfs/", "/Workspace/")  # Databricks shows these as local folders on every machine
_LONGEST_NAME = 255
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
# The second form is for a password with a bare slash, as S3 keys have. Digits before a slash are a port.
_LOGIN = re.compile(r"(?<=://)(?:[^/]*:[^/]*@|[^/]*:(?!\d+/)[^@?]*@)")
# A key may hold a question mark too, so in a bucket only the names of pyarrow's options count.
_BUCKET_OPTION = (
    r"region|scheme|endpoint_override|allow_\w+|tls_\w+|smart_defaults|location|retry_\w+|project_id"
)
_IN_BUCKET = re.compile(rf"((?:s3[an]?|gc?s)://[^/?]+)(.*?)(\?(?:{_BUCKET_OPTION})=.*)?", re.DOTALL)


def locate(path: Path, spark: Any = None, filesystem: Any = None) -> Location:
    """Given a classic Spark session, a path means what it means to Spark, and Hadoop reaches it.

    Otherwise pyarrow reaches it, or the active session if pyarrow lacks the scheme. A relative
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
        return _through_arrow(text)
    except (pa.ArrowException, OSError, ImportError) as error:
        session = spark or active_session()
        if jvm_of(session) is not None:
            with contextlib.suppress(OSError):
                return _through_hadoop(text, session)
        elif session is not None and not _IN_BUCKET.fullmatch(text):
            return Location(fs.PyFileSystem(ServerHandler(session)), text.rstrip("/"), text.rstrip("/"))
        shown = without_secrets(text)
        reason = str(error).replace(text.partition(":")[2], shown.partition(":")[2])
        raise ConfigError(
            f"cannot open {shown}: {reason}. Start a Spark session that knows the scheme, "
            "or give ss.load a pyarrow or fsspec file system as filesystem=."
        ) from None


def locate_to_read(
    path: Path, filesystem: Any = None, exists: Callable[[Location], bool] = Location.exists
) -> Location:
    """Finds what a run wrote to an absolute path on a default file system such as HDFS, too."""
    plain = locate(path, filesystem=filesystem)
    for_spark = locate(path, active_session()) if plain.is_local and filesystem is None else plain
    if for_spark.is_local or for_spark is plain or not exists(for_spark):
        return plain
    if not exists(plain):
        return for_spark
    log.warning("%s is read from the local disk. For the one that Spark sees, give %s.", path, for_spark.uri)
    return plain


def locate_to_write(path: Path) -> Location:
    """For a file that Python writes without Spark."""
    plain = locate(path)
    if plain.is_local and not (for_spark := locate(path, active_session())).is_local:
        log.warning("%s goes to the local disk. For the one that Spark sees, give %s.", path, for_spark.uri)
    return plain


def where_it_looked(missing: Location) -> str:
    """The end of a message that there is no such path, where the path may have meant another place."""
    if not missing.is_local:
        namesake = local(re.sub(r"^[^:/]+:(//[^/]*)?", "", missing.uri) or "/")
        return f" If the one on the local disk is meant, write {namesake.uri}." * namesake.exists()
    if missing.exists():
        return ""
    if not (for_spark := locate(missing.path, active_session())).is_local:
        return f" It was looked for on the local disk. To Spark that path means {for_spark.uri}."
    return " It was looked for on the local disk." + " On HDFS, give the whole URI." * (not active_session())


def local(path: str) -> Location:
    inside = os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")
    on_databricks = inside.startswith(VOLUMES) and "DATABRICKS_RUNTIME_VERSION" in os.environ
    return Location(fs.LocalFileSystem(), inside, inside if on_databricks else f"file:{inside}")


def is_remote(path: str) -> bool:
    return _SCHEME.match(path) is not None and not path.startswith(("file:", "dbfs:" + VOLUMES))


def without_secrets(path: Path) -> str:
    """The path without the password or the options that a URI may hold."""
    text = os.fspath(path)
    if not _SCHEME.match(text):
        return text
    if in_bucket := _IN_BUCKET.fullmatch(text := _LOGIN.sub("", text)):
        return in_bucket[1] + in_bucket[2]
    return re.sub(r"\?[\w-]+=.*", "", text, flags=re.DOTALL)


def _local_path(text: str) -> str:
    if not text.startswith("file:/"):
        return re.sub(f"^dbfs:(?={VOLUMES})", "", text)
    inside = re.sub(r"^file:(//(localhost)?(?=/))?", "", without_secrets(text) if "@" in text else text)
    return inside if os.path.exists(inside) else unquote(inside)


def _through_arrow(text: str) -> Location:
    uri = without_secrets(text).rstrip("/")
    if not (parts := _IN_BUCKET.fullmatch(re.sub(r"^s3[an]:", "s3:", text))):
        found, inside = fs.FileSystem.from_uri(text)
        return Location(found, inside.rstrip("/"), uri)
    found, bucket = fs.FileSystem.from_uri(parts[1] + (parts[3] or ""))
    written = Location(found, bucket.rstrip("/") + parts[2].rstrip("/"), uri)
    decoded = Location(found, unquote(written.path), unquote(uri))  # as a URI would have it
    return decoded if "%" in parts[2] and not written.exists() and decoded.exists() else written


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


def obstacle_to(location: Location) -> str | None:
    """Why a local path cannot be made, where the path alone tells."""
    if not location.is_local:
        return None
    path = pathlib.Path(location.path)
    if any(len(os.fsencode(name)) > _LONGEST_NAME for name in path.parts):
        return f"a name in it is longer than {_LONGEST_NAME} bytes"
    return next((f"{parent} is a file" for parent in path.parents if parent.is_file()), None)
