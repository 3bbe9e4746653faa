import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """This version of Python, with no package installed."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python3"


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """What `sparkseq pack-env --json` says, having packed a user's module and an installed package too."""
    folder = tmp_path_factory.mktemp("packed")
    (folder / "my_ops.py").write_text("ANSWER = 42\n")
    program = Path(sys.executable).with_name("sparkseq")
    command = [program, "pack-env", "--include", "my_ops", "--include", "pytest", "--json"]
    yield json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
    shutil.rmtree(folder)
