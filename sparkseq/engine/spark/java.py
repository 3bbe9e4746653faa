"""Finds a Java that Spark can run on."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from sparkseq.errors import SparkseqError

OLDEST_JAVA = 17


def java_environment() -> dict[str, str]:
    """The variables that make Spark use a suitable Java, or an error with the line that installs one."""
    home = os.environ.get("JAVA_HOME")
    found = _version(str(Path(home, "bin", "java")) if home else shutil.which("java"))
    if found >= OLDEST_JAVA:
        return {}
    for beside_python in (Path(sys.prefix, "jvm", "lib", "jvm"), Path(sys.prefix, "jvm")):
        if _version(str(beside_python / "bin" / "java")) >= OLDEST_JAVA:
            return {"JAVA_HOME": str(beside_python)}
    place = f"in JAVA_HOME ({home})" if home else "on the PATH"
    raise SparkseqError(
        f"Spark needs Java {OLDEST_JAVA} or newer, and there is "
        f"{f'Java {found}' if found else 'none'} {place}. "
        f"Install it with:\n  {_install_line()}"
    )


def _version(program: str | None) -> int:
    try:
        answer = subprocess.run([program or "java", "-version"], capture_output=True, text=True, check=False)
    except OSError:
        return 0
    match = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    return int(match[1]) if match else 0


def _install_line() -> str:
    if sys.platform == "darwin":
        return "brew install --cask temurin@17"
    if Path("/etc/debian_version").exists():
        return "sudo apt-get install -y default-jre-headless"
    return f"conda create -y -p {Path(sys.prefix, 'jvm')} -c conda-forge openjdk=17"
