import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def small_disk(folder):
    """A real file system of 8 MB."""
    folder.mkdir(exist_ok=True)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "small", folder], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
