"""Who may write a dataset's folder, which attempts are alive, and what is left of the others."""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyarrow import fs

from sparkseq.dataset.format.manifest import MANIFEST_NAME, listed_files, read_manifest
from sparkseq.errors import ConfigError
from sparkseq.storage.location import OWNER_MARK, Folder

DATA = "data"
SCRATCH = "_scratch"
MEMORY = "remembered"
ATTEMPT = re.compile(r"\d{8}T\d{6}-[0-9a-f]{8}")
LEASE_SUFFIX = ".lease"

_HEARTBEAT_SECONDS = 60
SILENCE_SECONDS = 15 * 60  # after which an attempt on another machine counts as dead


def is_owned(root: Folder) -> bool:
    """A copy of a dataset may have lost the hidden mark; its manifest then speaks for it."""
    if root.info(OWNER_MARK).is_file:
        return True
    with contextlib.suppress(ValueError, AttributeError):
        attempt = json.loads(root.read(MANIFEST_NAME) or b"").get("attempt", "")
        return ATTEMPT.fullmatch(attempt.removeprefix(f"{DATA}/")) is not None
    return False


def check_writable(root: Folder) -> None:
    if root.info().type == fs.FileType.File:
        raise ConfigError(f"the output path {root.shown} is a file. Name a new or empty folder.")
    # Listed before the mark is looked for, as another run may be claiming the folder right now.
    names = sorted(entry.base_name for entry in root.entries())
    if names and not is_owned(root):
        raise ConfigError(
            f"{root.shown} holds files that sparkseq did not write ({', '.join(names[:3])}), so it is left "
            "alone, with or without overwrite. Name a new or empty folder."
        )


def current_manifest(root: Folder) -> dict[str, Any] | None:
    return read_manifest(root.filesystem, root.path) if root.info(MANIFEST_NAME).is_file else None


def is_whole(root: Folder, manifest: dict[str, Any]) -> bool:
    attempt = manifest["attempt"]
    sizes = {f"{attempt}/{name}": size for name, size in (root / attempt).sizes().items()}
    return all(sizes.get(file["path"]) == file["bytes"] for file in listed_files(manifest))


def claim(root: Folder) -> None:
    if not root.create().info(OWNER_MARK).is_file:
        root.write(OWNER_MARK, b"sparkseq writes this folder.\n")


@contextlib.contextmanager
def lease(root: Folder, attempt: str, work: str | None) -> Iterator[None]:
    """Tells `gc` that the attempt is alive. Hold it from the first file until after the manifest."""
    scratch, name = (root / SCRATCH).create(), attempt + LEASE_SUFFIX
    content = json.dumps({"machine": _machine(), "pid": os.getpid(), "work": work}).encode()
    scratch.write(name, content)
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                scratch.write(name, content)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
        with contextlib.suppress(Exception):
            scratch.remove(name)


def read_lease(root: Folder, attempt: str, silence_seconds: float) -> tuple[bool, str | None]:
    """Whether the attempt may still be running, and its scratch folder if that is elsewhere."""
    scratch, name = root / SCRATCH, attempt + LEASE_SUFFIX
    info, content = scratch.info(name), scratch.read(name)
    if content is None or not info.is_file:
        return False, None
    try:
        holder = json.loads(content)
    except ValueError:  # caught in mid-write
        holder = {}
    if holder.get("machine") == _machine():
        return _is_running(holder["pid"]), holder["work"]
    return time.time() - info.mtime_ns / 1e9 < silence_seconds, holder.get("work")


def _machine() -> str:
    """Equal only where process ids mean the same: containers can share a host name."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    return socket.gethostname()


def _is_running(pid: int) -> bool:
    if os.name != "posix":
        return True
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
