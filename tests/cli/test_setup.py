"""scripts/setup's choices, with small scripts in the place of pip, Java and the installers."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="a shell script")

_JAVA = "echo 'openjdk version \"{}\" 2025-01-01' >&2"


@pytest.fixture
def machine(tmp_path):
    """A checkout whose environment exists, and a PATH with only the basic tools."""
    folder = tmp_path / "my checkout"
    (folder / "requirements").mkdir(parents=True)
    (folder / "requirements/dev.txt").write_text("pyspark[connect]==4.0.0\n")
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    shutil.copy(ROOT / "pyproject.toml", folder)
    program(folder / ".venv/bin/python", 'echo "$*" >> calls')
    program(folder / "bin/id", "echo 1000")
    for tool in ("cat", "cksum", "cp", "dirname", "env", "head", "mkdir", "sed"):
        (folder / "bin" / tool).symlink_to(shutil.which(tool))
    program(folder / "java17", _JAVA.format("17.0.2"))
    return folder


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def set_up(machine, *arguments):
    command = [machine / "scripts/setup", *arguments]
    return subprocess.run(command, env={"PATH": str(machine / "bin")}, capture_output=True, text=True)


def installs(machine):
    return [call for call in (machine / "calls").read_text().splitlines() if "pip install" in call]


def test_packages_are_installed_only_when_something_is_new(machine):
    shutil.copy(machine / "java17", machine / "bin/java")
    for arguments, count in [((), 1), ((), 1), (("--dev",), 2), (("--dev",), 2), ((), 2)]:
        assert set_up(machine, *arguments).returncode == 0
        assert len(installs(machine)) == count
    assert (machine / ".venv/constraints.txt").read_text() == "pyspark==4.0.0\n"
    assert "--constraint" in installs(machine)[0]
    assert "--requirement requirements/dev.txt" in installs(machine)[1]
    (machine / "requirements/dev.txt").write_text("pyspark==4.0.1\n")
    set_up(machine)
    assert len(installs(machine)) == 3


def test_root_gets_java_from_apt(machine):
    program(machine / "bin/id", "echo 0")
    program(
        machine / "bin/apt-get", 'case "$*" in install*openjdk-21*) cp java17 bin/java;; *) exit 100;; esac'
    )
    assert set_up(machine).returncode == 0
    assert (machine / "bin/java").exists()


def test_others_get_it_from_conda_forge(machine):
    program(machine / "bin/java", _JAVA.format("1.8.0_402"))
    program(machine / "bin/mamba", 'mkdir -p "$5/lib/jvm/bin" && cp java17 "$5/lib/jvm/bin/java"')
    assert set_up(machine).returncode == 0
    assert (machine / ".venv/jvm/lib/jvm/bin/java").exists()


def test_otherwise_one_line_says_what_to_run(machine):
    program(machine / "bin/apt-get", "exit 100")
    done = set_up(machine)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith(": sudo apt-get install openjdk-17-jre-headless")
