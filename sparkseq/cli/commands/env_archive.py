"""Packs installed packages into an archive that runs from any folder, on a machine with a bare Python.

A packed virtual environment would hold everything in it, miss editable installs, and link to an
interpreter that workers lack. This holds only what executors need, and a script that finds a Python.
"""

from __future__ import annotations

import importlib.machinery
import importlib.metadata as metadata
import importlib.util
import io
import json
import logging
import os
import platform
import re
import sys
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from sparkseq.errors import ConfigError, SparkseqError
from sparkseq.storage.paths import local
from sparkseq.version import __version__

log = logging.getLogger("sparkseq")

LAUNCHER = "bin/python"

_PACKAGES = "site-packages"
_LIBRARIES = ("numpy", "pyarrow", "pandas", "sentencepiece", "PyYAML", "rich", "xxhash")
_SPARK_BRINGS = {"pyspark", "pyspark-client", "py4j", "databricks-connect"}
# Test suites and C headers, which are a good part of these packages.
_UNUSED = re.compile(r"(numpy|pandas|pyarrow)/(.+/)?(tests|include)/")
_REQUIREMENT = re.compile(r"([\w.-]+)\s*(?:\[([^\]]*)\])?")
_EXTRA = re.compile(r"""\bextra\s*==\s*["']([^"']+)""")

# Compiled libraries load only into a Python with the same suffix: it names version, system and processor.
_SCRIPT = """\
#!/bin/sh
# Starts this machine's Python with the packages of this archive first on its path.
PYTHONPATH=$(cd "$(dirname "$0")/.." && pwd)/{packages}${{PYTHONPATH:+:$PYTHONPATH}}
export PYTHONPATH
for python in ${{SPARKSEQ_PYTHON:+"$SPARKSEQ_PYTHON"}} python{version} python3 python; do
    suffix=$("$python" -I -S -c 'import importlib.machinery as m; print(m.EXTENSION_SUFFIXES[0])' \\
        </dev/null 2>/dev/null)
    [ "$suffix" = '{suffix}' ] && exec "$python" "$@"
done
echo 'the packed environment needs {required}, and this worker has none on its PATH. Install one, name one \
with --conf spark.executorEnv.SPARKSEQ_PYTHON=PATH, or pack on a machine like the workers.' >&2
exit 1
"""


def required_python() -> str:
    return f"Python {_python_version()} on {platform.system()} {platform.machine()}"


def pack(path: str, include: Sequence[str] = ()) -> dict[str, str | None]:
    """Writes the archive whole or not at all. Returns each package's version, if it has one."""
    _check_target(path)
    contents = _Contents()
    contents.add_source("sparkseq", __version__)
    for name in _LIBRARIES:
        if not contents.add_installed(name):
            raise SparkseqError(f"executors need {name}, which is not installed. Run: pip install {name}")
    for name in include:
        if not contents.add_installed(name):
            contents.add_source(name, None)
    # Its dependencies only serve downloads, which are the driver's job.
    contents.add_installed("tokenizers", with_dependencies=False)
    for name in ("jinja2", "py3langid", "fasttext-predict"):
        contents.add_installed(name)

    log.info("packing %s files", f"{len(contents.files):,}")
    with local(path).draft() as draft:
        with (
            draft.create_file() as sink,
            tarfile.open(fileobj=sink, mode="w:gz", compresslevel=1, dereference=True) as archive,
        ):
            script = _launcher()
            entry = tarfile.TarInfo(LAUNCHER)
            entry.size, entry.mode = len(script), 0o755
            archive.addfile(entry, io.BytesIO(script))
            for name, file in sorted(contents.files.items()):
                archive.add(file, f"{_PACKAGES}/{name}", filter=_for_anyone)
        draft.move(local(path))
    return contents.versions


def _check_target(path: str) -> None:
    if not path.endswith((".tar.gz", ".tgz")) or "#" in path or "," in path:
        raise ConfigError(f"Spark needs an archive's path to end in .tar.gz and hold no # or comma: {path}")
    if os.path.exists(path) and not _is_ours(path):
        raise ConfigError(f"{path} exists and pack-env did not write it. Remove it, or name another file.")


def _is_ours(path: str) -> bool:
    try:
        with tarfile.open(path, "r:gz") as archive:
            first = archive.next()
            script = (
                archive.extractfile(first) if first and first.name == LAUNCHER and first.isfile() else None
            )
            return script is not None and b"SPARKSEQ_PYTHON" in script.read(4096)
    except (tarfile.TarError, OSError, EOFError):
        return False


def _python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _launcher() -> bytes:
    suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
    return _SCRIPT.format(
        packages=_PACKAGES, version=_python_version(), suffix=suffix, required=required_python()
    ).encode()


def _for_anyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    entry.mtime = int(entry.mtime)  # a fraction would cost each file a second header
    return entry


class _Contents:
    def __init__(self) -> None:
        self.files: dict[str, Path] = {}  # by their names within site-packages
        self.versions: dict[str, str | None] = {}
        self._seen: set[tuple[str, frozenset[str]]] = set()

    def add_installed(self, requirement: str, *, with_dependencies: bool = True) -> bool:
        """Takes `name` or `name[extra]`. Returns whether there is such a distribution."""
        parts = _REQUIREMENT.match(requirement)
        if parts is None:
            return False
        name, extras = _normalized(parts[1]), frozenset(map(_normalized, (parts[2] or "").split(",")))
        if name == "sparkseq" or name in _SPARK_BRINGS or (name, extras) in self._seen:
            return True
        try:
            found = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            return False
        self._seen.add((name, extras))
        if json.loads(found.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable"):
            for module in (found.read_text("top_level.txt") or name.replace("-", "_")).split():
                self.add_source(module, found.version)
        else:
            self.files.update(_installed_files(found))
            self.versions[name] = found.version
        # One that is not installed is for another system or another Python.
        for dependency in (found.requires or []) if with_dependencies else []:
            wanted_by = set(map(_normalized, _EXTRA.findall(dependency)))
            if not wanted_by or wanted_by & extras:
                self.add_installed(dependency)
        return True

    def add_source(self, module: str, version: str | None) -> None:
        """A module or package where Python finds it, or else where `then` does: in the working folder."""
        spec = None
        if module.isidentifier():
            spec = importlib.util.find_spec(module)
            spec = spec or importlib.machinery.PathFinder.find_spec(module, [os.getcwd()])
        if spec and spec.submodule_search_locations:
            for folder in map(Path, spec.submodule_search_locations):
                for file in folder.rglob("*"):
                    parts = file.relative_to(folder).parts
                    if file.is_file() and not any(part == "__pycache__" or part[0] == "." for part in parts):
                        self.files["/".join([module, *parts])] = file
        elif spec and spec.has_location and spec.origin:
            self.files[os.path.basename(spec.origin)] = Path(spec.origin)
        else:
            raise ConfigError(
                f"cannot pack {module!r}: it is neither an installed package nor a top-level module "
                f"that Python finds from {os.getcwd()}. Install it, or check the name."
            )
        self.versions[module] = version


def _installed_files(found: metadata.Distribution) -> Iterator[tuple[str, Path]]:
    installer = (found.read_text("INSTALLER") or "").strip()
    if installer == "conda" or found.read_text("RECORD") is None:
        raise SparkseqError(
            f"{found.name} was installed by {installer or 'the system'}, so it may need libraries outside "
            "its own folder. Pack from a virtual environment that pip or uv filled, or use conda-pack."
        )
    for entry in found.files or []:
        name, file = entry.as_posix(), Path(str(found.locate_file(entry)))
        if not name.startswith(("../", "/")) and not _UNUSED.match(name) and file.is_file():
            yield name, file


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()
