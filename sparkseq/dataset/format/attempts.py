"""Who may write a dataset's folder, which attempts are alive, and what is left of the others."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from sparkseq.dataset.format.checked import DamagedFile
from sparkseq.dataset.format.commit import ATTEMPT, DATA, MANIFEST_NAME, is_committed
from sparkseq.dataset.format.manifest import listed_files, read_manifest
from sparkseq.errors import ConfigError
from sparkseq.storage.location import Location
from sparkseq.storage.paths import obstacle_to
from sparkseq.storage.processes import is_running, machine

# Marks a folder that sparkseq made. It writes to no other, and reads none as input by accident.
OWNER_MARK = ".sparkseq"
SCRATCH = "_scratch"
REUSABLE = "remembered"
LEASE_SUFFIX = ".lease"
FAILED_REPORT = "failed_report.html"  # of the last run, if it missed its expectations

_HEARTBEAT_SECONDS = 60
SILENCE_SECONDS = 15 * 60  # after which an attempt on another machine counts as dead


def is_owned(root: Location) -> bool:
    """A copy of a dataset may have lost the hidden mark; its manifest then speaks for it."""
    if (root / OWNER_MARK).is_file():
        return True
    with contextlib.suppress(ValueError, AttributeError):
        attempt = json.loads((root / MANIFEST_NAME).read() or b"").get("attempt", "")
        return ATTEMPT.fullmatch(attempt.removeprefix(f"{DATA}/")) is not None
    return False


def check_writable(root: Location) -> None:
    if obstacle := obstacle_to(root):
        raise ConfigError(f"the output path {root.shown} cannot be made, as {obstacle}.")
    if root.is_file():
        raise ConfigError(f"the output path {root.shown} is a file. Name a new or empty folder.")
    # Listed before the mark is looked for, as another run may be claiming the folder right now.
    names = [entry.base_name for entry in root.entries()]
    if names and not is_owned(root):
        raise ConfigError(
            f"{root.shown} holds files that sparkseq did not write ({', '.join(names[:3])}), so it is left "
            "alone, with or without overwrite. Name a new or empty folder."
        )


def current_manifest(root: Location) -> dict[str, Any] | None:
    return read_manifest(root) if is_committed(root) else None


def was_turned_down(root: Location) -> bool:
    """Whether the folder has no dataset because its run missed the expectations."""
    return (root / FAILED_REPORT).is_file() and not is_committed(root)


def is_whole(root: Location, manifest: dict[str, Any]) -> bool:
    attempt = manifest["attempt"]
    found = {hash((f"{attempt}/{name}", size)) for name, size in (root / attempt).walk()}  # may be millions
    try:
        return all(hash((file["path"], file["bytes"])) in found for file in listed_files(manifest))
    except DamagedFile:  # a list of files
        return False


def claim(root: Location) -> None:
    if not (root.create_folder() / OWNER_MARK).is_file():
        (root / OWNER_MARK).mark(b"sparkseq writes this folder.\n")


@contextlib.contextmanager
def lease(root: Location, attempt: str, work: str | None) -> Iterator[None]:
    """Tells `gc` that the attempt is alive. Hold it from the first file until after the manifest."""
    file = root / SCRATCH / (attempt + LEASE_SUFFIX)
    content = json.dumps({"machine": machine(), "pid": os.getpid(), "work": work}).encode()
    file.write(content)
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                file.write(content)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
        with contextlib.suppress(Exception):
            file.remove()


def read_lease(root: Location, attempt: str, silence_seconds: float) -> tuple[bool, str | None]:
    """Whether the attempt may still be running, and its scratch folder if that is elsewhere."""
    file = root / SCRATCH / (attempt + LEASE_SUFFIX)
    info, content = file.info(), file.read()
    if content is None or not info.is_file:
        return False, None
    try:
        holder = json.loads(content)
    except ValueError:  # caught in mid-write
        holder = {}
    if holder.get("machine") == machine():
        return is_running(holder["pid"]), holder["work"]
    return time.time() - info.mtime_ns / 1e9 < silence_seconds, holder.get("work")


def running(root: Location, silence_seconds: float) -> set[str]:
    leases = (entry.base_name for entry in (root / SCRATCH).entries())
    found = (name.removesuffix(LEASE_SUFFIX) for name in leases if name.endswith(LEASE_SUFFIX))
    return {attempt for attempt in found if read_lease(root, attempt, silence_seconds)[0]}
