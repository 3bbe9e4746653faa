"""A real standalone cluster whose workers have a Python with no packages at all."""

import json
import os
import shutil
import sys
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.processes import QUICK_JVM, SPARK_HOME, Process, spark_defaults, user_environment
from tests.support.servers import direct, free_ports


class Cluster:
    def __init__(self, folder, bare_python, stack):
        self._folder, self._stack, self._workers = folder, stack, []
        port, page_port = free_ports(2)
        self._url, self._page = f"spark://127.0.0.1:{port}", f"http://127.0.0.1:{page_port}/json/"
        java = Path(os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1])
        self._env = {
            "PATH": os.pathsep.join([str(bare_python.parent), os.defpath]),
            "JAVA_HOME": str(java),
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(folder / "local"),
            "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
        }
        self._master = self._start("master.Master", "--port", port, "--webui-port", page_port)
        self._master.wait_until(self._state)

    def worker_states(self):
        return sorted(worker["state"] for worker in self._state()["workers"])

    def kill_a_worker(self):
        """With its executor, as when a machine is lost."""
        self._workers.pop().kill()
        self._master.wait_until(lambda: self.worker_states().count("ALIVE") == len(self._workers))

    def have_two_workers(self):
        while len(self._workers) < 2:
            work = self._folder / f"worker-{uuid.uuid4().hex}"
            options = ["--cores", 1, "--memory", "1g", "--webui-port", 0, "--work-dir", work]
            self._workers.append(self._start("worker.Worker", *options, self._url))
        self._master.wait_until(lambda: self.worker_states().count("ALIVE") == 2)

    def submit(self, *arguments, cwd):
        """Starts spark-submit, once there are two workers. Its event log goes to `cwd/events`."""
        self.have_two_workers()
        (cwd / "events").mkdir()
        settings = {
            "spark.cores.max": 2,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
            "spark.eventLog.enabled": "true",
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
            "spark.eventLog.dir": cwd / "events",
        }
        env = user_environment(SPARK_CONF_DIR=spark_defaults(cwd / "conf", **settings))
        command = [Path(sys.executable).with_name("spark-submit"), "--master", self._url, *arguments]
        return Process(command, cwd / "submit.log", env)

    def _start(self, name, *arguments):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1"]
        log = self._folder / f"{name}-{uuid.uuid4().hex}.log"
        return self._stack.enter_context(Process([*command, *arguments], log, self._env))

    def _state(self):
        try:
            with direct.open(self._page, timeout=60) as page:
                return json.load(page)
        except (OSError, ValueError):
            return None


@contextmanager
def standalone_cluster(folder, bare_python):
    with ExitStack() as stack:
        yield Cluster(folder, bare_python, stack)
    shutil.rmtree(folder, ignore_errors=True)  # each executor has unpacked the archive


def spark_events(cwd):
    (log,) = (cwd / "events").glob("app-*")
    return [json.loads(line) for line in log.read_text().splitlines()]
