"""Replaces a dataset's manifest so that a reader always finds one, also where no rename is one step.

Until the new one is in its place, a copy stands by in the attempt's folder.
"""

from __future__ import annotations

import re

from sparkseq.storage.location import Location

MANIFEST_NAME = "manifest.json"
DATA = "data"
ATTEMPT = re.compile(r"\d{8}T\d{6}-[0-9a-f]{8}")
_STANDBY = "_manifest.standby"


def commit(root: Location, data: Location, content: bytes) -> None:
    """`content` is an indented JSON object, and `data` the attempt's folder."""
    if is_replacing := is_committed(root):
        (data / _STANDBY).write(content)
    (root / MANIFEST_NAME).publish(content)
    if is_replacing:
        (data / _STANDBY).remove()


def committed(root: Location) -> bytes | None:
    """The manifest's bytes, if there is one."""
    content = (root / MANIFEST_NAME).read()
    # It is read again, since a commit may have ended while its standby was looked for.
    return content if _is_whole(content) else _standby(root) or (root / MANIFEST_NAME).read()


def finish_commit(root: Location) -> None:
    """Puts the manifest in its place, if a run ended half way through that."""
    if not _is_whole((root / MANIFEST_NAME).read()) and (content := _standby(root)):
        (root / MANIFEST_NAME).publish(content)


def is_committed(root: Location) -> bool:
    return (root / MANIFEST_NAME).is_file() or committed(root) is not None


def _standby(root: Location) -> bytes | None:
    names = [entry.base_name for entry in (root / DATA).entries()] if (root / DATA).is_folder() else []
    copies = ((root / DATA / name / _STANDBY).read() for name in reversed(names) if ATTEMPT.fullmatch(name))
    return next(filter(_is_whole, copies), None)


def _is_whole(content: bytes | None) -> bool:
    return content is not None and content.endswith(b"\n}")
