"""Has a JVM that sparkseq launches map Spark's classes from an archive, which spares a third of its start.

The JVM checks the archive against itself and the jars, and does without one that does not fit.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import time
import uuid
from pathlib import Path

_WHOLE = (0xF00BABA8).to_bytes(4, "little")  # the JVM writes this header last
_UNUSED_SECONDS = 14 * 24 * 3600


def class_archive_option(java_version: str, jars: Path) -> str:
    """`java_version` is all that `java -version` prints."""
    if os.environ.get("SPARKSEQ_CLASS_ARCHIVE") == "0" or "sharing" not in java_version:
        return ""
    with contextlib.suppress(OSError, RuntimeError):  # a home that cannot be written, or none
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sparkseq")
        if re.fullmatch(r"/[\w./@+-]+", str(folder)):  # the option goes through Spark's own quoting
            key = hashlib.sha256(repr([java_version, jars, jars.stat().st_mtime_ns]).encode()).hexdigest()
            return _option(folder, key[:16])
    return ""


def _option(folder: Path, key: str) -> str:
    archive, seen = folder / f"classes-{key}.jsa", folder / f"classes-{key}.seen"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    drafts = sorted(folder.glob(f"classes-{key}.*.draft"))
    for draft in drafts:
        with draft.open("rb") as file:
            is_whole = file.read(len(_WHOLE)) == _WHOLE
        if is_whole:
            draft.replace(archive)
    if archive.exists():
        os.utime(archive)
        return f"-XX:SharedArchiveFile={archive} -Xlog:disable"
    for old in folder.glob("classes-*"):
        if old.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            old.unlink()
    # Writing it takes some seconds, which a container that runs one job would never win back.
    if not seen.exists() or len(drafts) > 2:  # nor a machine on which that keeps failing
        seen.touch()
        return ""
    (draft := folder / f"classes-{key}.{uuid.uuid4().hex[:8]}.draft").touch()
    return f"-XX:ArchiveClassesAtExit={draft} -Xlog:disable"
