"""Finds a Java that Spark can run on."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from sparkseq.errors import SparkseqError

OLDEST_JAVA = 17


class Java(NamedTuple):
    environment: dict[str, str]  # the variables that make Spark use it
    version: str  # all that `java -version` prints


def find_java() -> Java:
    """Raises an error with the line that installs one, if there is none that suits."""
    home = os.environ.get("JAVA_HOME")
    version = _version(str(Path(home, "bin", "java")) if home else shutil.which("java"))
    if (found := _major(version)) >= OLDEST_JAVA:
        return Java({}, version)
    for beside_python in (Path(sys.prefix, "jvm", "lib", "jvm"), Path(sys.prefix, "jvm")):
        if _major(version := _version(str(beside_python / "bin" / "java"))) >= OLDEST_JAVA:
            return Java({"JAVA_HOME": str(beside_python)}, version)
    place = f"in JAVA_HOME ({home})" if home else "on the PATH"
    raise SparkseqError(
        f"Spark needs Java {OLDEST_JAVA} or newer, and there is "
        f"{f'Java {found}' if found else 'none'} {place}. "
        f"Install it with:\n  {_install_line()}"
    )


def _version(program: str | None) -> str:
    try:
        answer = subprocess.run([program or "java", "-version"], capture_output=True, text=True, check=False)
    except OSError:
        return ""
    return answer.stderr + answer.stdout


def _major(version: str) -> int:
    match = re.search(r'version "(?:1\.)?(\d+)', version)
    return int(match[1]) if match else 0


def _install_line() -> str:
    if sys.platform == "darwin":
        return "brew install --cask temurin@17"
    if Path("/etc/debian_version").exists():
        return "sudo apt-get install -y default-jre-headless"
    return f"conda create -y -p {Path(sys.prefix, 'jvm')} -c conda-forge openjdk=17"
