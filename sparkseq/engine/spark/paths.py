"""Gives a path the meaning that Spark gives it, and finds the file system that reaches it."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from pyarrow import fs

from sparkseq.engine.spark.failures import explained
from sparkseq.engine.spark.session import active_session, get_session, jvm_of
from sparkseq.storage.location import Folder
from sparkseq.storage.paths import resolve

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from sparkseq.dataset import Dataset

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
VOLUMES = "/Volumes/"


def locate(path: str, spark: SparkSession | None = None) -> Folder:
    """Relative paths are local. Starts Spark only for a scheme, which Hadoop may have to resolve."""
    if path.startswith("dbfs:" + VOLUMES):
        path = path.removeprefix("dbfs:")
    match = _SCHEME.match(path)
    scheme = match[1] if match else None
    spark = spark or (active_session() if scheme in (None, "file") else get_session())
    could_be_remote = scheme is None and path.startswith("/") and not path.startswith(_MOUNTS)
    if spark is not None and jvm_of(spark) is not None and (could_be_remote or scheme not in (None, "file")):
        from sparkseq.storage.hadoop import HadoopHandler

        handler = HadoopHandler(spark)
        if scheme or handler.default_scheme() != "file":
            uri = handler.normalize_path(path)
            return Folder(fs.PyFileSystem(handler), uri, uri)
    filesystem, inside = resolve(path)
    if filesystem.type_name != "local":
        return Folder(filesystem, inside, path.rstrip("/"))
    on_databricks = inside.startswith(VOLUMES) and "DATABRICKS_RUNTIME_VERSION" in os.environ
    return Folder(filesystem, inside, inside if on_databricks else f"file:{inside}")


_MOUNTS = (VOLUMES, "/dbfs/", "/Workspace/")  # Databricks shows these as local folders on every machine


def literal(uri: str) -> str:
    """For Spark's readers, which take every path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", uri)


def open_dataset(path: str) -> Dataset:
    """Like `load`, but also on schemes that only Hadoop knows."""
    from sparkseq.dataset import load

    match = _SCHEME.match(path)
    if match and match[1] in ("s3", "gs") and active_session() is None:
        return load(path)
    with explained():
        folder = locate(path)
        return load(path) if folder.is_local else load(folder.path, filesystem=folder.filesystem)
