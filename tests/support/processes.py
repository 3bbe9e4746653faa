"""Spark's own programs as child processes, on loopback."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyspark

from tests.conftest import ROOT

JOBS = ROOT / "jobs"
SPARK_HOME = Path(pyspark.__file__).parent
# The quick compiler's own code cache is too small for a long session.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -XX:MetaspaceSize=256m"
PATIENCE = 420  # seconds; every wait ends on its condition long before, unless something is broken
_PR_SET_PDEATHSIG = 1


def user_environment(**more):
    """As in a shell with this venv active, and without what the shared session left behind."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK", "PYSPARK"))}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**kept, "PATH": path, "SPARK_LOCAL_IP": "127.0.0.1", **more}


def spark_defaults(folder, **more):
    """Writes a folder for SPARK_CONF_DIR."""
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        **more,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "spark-defaults.conf").write_text(
        "".join(f"{key} {value}\n" for key, value in settings.items())
    )
    return str(folder)


class Process:
    """A program and its children, with their output in a file. Leaving the `with` kills them."""

    def __init__(self, command, log, env, cwd=None):
        self._log, prctl = log, ctypes.CDLL(None).prctl
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd or log.parent,
                start_new_session=True,
                # No server may outlive a test run that is itself killed.
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self.pid = self._child.pid

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def finish(self, patience=PATIENCE):
        return self._child.wait(patience)

    def wait_until(self, condition, patience=PATIENCE):
        deadline = time.monotonic() + patience
        while not (result := condition()):
            assert self._child.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.05)
        return result

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()
