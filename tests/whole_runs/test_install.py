"""Installed into an empty venv, away from the checkout, as a user would."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.conftest import FULL, ROOT
from tests.support.connect import connect_server
from tests.support.processes import user_environment

pytestmark = pytest.mark.slow


def call(*command, cwd=None, env=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_does_the_job(tmp_path, source):
    uv = pytest.importorskip("uv").find_uv_bin()  # it links packages from its cache, where pip copies 500 MB
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        url = next(tmp_path.glob("sparkseq-*.whl")).as_uri()
    elif (ROOT / ".git").exists():
        url = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    venv.create(tmp_path / "venv", symlinks=True)
    programs = tmp_path / "venv/bin"
    lock = ROOT / "requirements/dev.txt"
    runs_it = FULL or source == "wheel"
    call(
        uv,
        "pip",
        "install",
        "--python",
        programs / "python",
        *(["--constraint", lock] if runs_it else ["--no-deps"]),
        f"sparkseq[spark] @ {url}",
    )
    if source == "git":
        (package,) = tmp_path.glob("venv/lib/*/site-packages/sparkseq")
        installed = {f"sparkseq/{path.relative_to(package)}" for path in package.rglob("*") if path.is_file()}
        committed = call("git", "ls-tree", "-r", "--name-only", "HEAD", "sparkseq", cwd=ROOT)
        assert installed == set(committed.split())
        assert (programs / "sparkseq").exists()
    if not runs_it:
        return

    shutil.copytree(ROOT / "examples/data", tmp_path / "examples/data")
    shutil.copy(ROOT / "conf/translate.yaml", tmp_path)
    env = user_environment(PATH=f"{programs}:{os.environ['PATH']}")
    summary = json.loads(
        call(programs / "sparkseq", "run", "translate.yaml", "--json", cwd=tmp_path, env=env)
    )
    lines = (tmp_path / "examples/data/corpus.en").read_text().count("\n")
    assert sum(split["examples"] for split in summary["splits"].values()) == lines
    assert "sparkseq" in (tmp_path / "out/translate/report.html").read_text()


def test_the_connect_extra_runs_with_pyspark_3_5(tmp_path):
    """Nothing else is pinned. The server is this venv's, as pyspark 3.5 comes without one."""
    uv = pytest.importorskip("uv").find_uv_bin()
    venv.create(tmp_path / "venv", symlinks=True)
    programs = tmp_path / "venv/bin"
    call(uv, "pip", "install", "--python", programs / "python", f"{ROOT}[connect]", "pyspark==3.5.*")
    shutil.copytree(ROOT / "examples/data", tmp_path / "examples/data")
    shutil.copy(ROOT / "conf/translate.yaml", tmp_path)
    with connect_server(tmp_path / "server") as url:
        command = [programs / "sparkseq", "run", "translate.yaml", "--json", "--remote", url]
        summary = json.loads(call(*command, cwd=tmp_path, env=user_environment()))
    lines = (tmp_path / "examples/data/corpus.en").read_text().count("\n")
    assert sum(split["examples"] for split in summary["splits"].values()) == lines
