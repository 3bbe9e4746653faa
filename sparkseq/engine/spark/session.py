"""Finds or starts the Spark session. Only a session that the command line started is ever stopped."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparkseq.engine.spark.java import find_java
from sparkseq.engine.spark.local import local_settings
from sparkseq.engine.spark.sql import SparkSession
from sparkseq.errors import SparkseqError, require
from sparkseq.storage.jvm import active_session

log = logging.getLogger("sparkseq")

_CLASS_PATH_VARIABLES = {"SPARK_HOME", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_DIST_CLASSPATH"}
_JVM_LOG_LEVELS = {
    # One line each for what the user could not tell otherwise: no free executor, or a lost one.
    "scheduler.TaskSchedulerImpl": "WARN",
    # A failed task is retried, or else comes back as our own error.
    "scheduler.TaskSetManager": "OFF",
    "executor.Executor": "OFF",
    "network": "OFF",  # the echoes of a lost executor
}


@dataclass
class _Request:
    master: str | None = None
    remote: str | None = None
    conf: Mapping[str, str] | None = None
    started: SparkSession | None = None


_requests: list[_Request] = []  # the command line's, while it runs


def get_session(input_bytes: int | None = None) -> SparkSession:
    """The active session, or a new local one. The command line's own is tuned to `input_bytes`."""
    session = active_session()
    if session is None and "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return _builder().getOrCreate()  # the platform's own, which is not ours to set up or stop
    if session is None:
        request = _requests[-1] if _requests else _Request()
        session = request.started = _start(request, input_bytes if _requests else None)
    return session


@contextlib.contextmanager
def deferred_session(
    master: str | None = None, remote: str | None = None, conf: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Within this, a session is started as asked once something needs it, and stopped at the end."""
    request = _Request(master, remote, conf)
    _requests.append(request)
    try:
        # Such a session may give paths another meaning, and YARN fails a driver that opens none.
        if master or remote or conf or _submitted() or "HADOOP_CONF_DIR" in os.environ:
            get_session()
        if (master or remote or conf) and request.started is None:
            log.warning("a Spark session is running already, so --master, --remote and --conf are ignored.")
        yield
    finally:
        _requests.remove(request)
        if request.started is not None:
            _stop(request.started)


def setting(spark: SparkSession, key: str) -> str | None:
    try:
        return spark.conf.get(key, None)
    except Exception:  # Databricks serverless refuses to show most settings
        return None


def _builder() -> Any:
    return require("pyspark.sql", extra="spark", purpose="Running a pipeline").SparkSession.builder


def _submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _start(request: _Request, input_bytes: int | None) -> SparkSession:
    log.info("starting Spark")
    builder = _builder()
    remote = request.remote or os.environ.get("SPARK_REMOTE")
    if remote:
        require("grpc", extra="connect", purpose="Spark Connect")
    launches_jvm = not _submitted() and not (remote or "").startswith("sc://")
    target = remote or request.master
    configured = any(name in os.environ for name in ("SPARK_CONF_DIR", "PYSPARK_SUBMIT_ARGS"))
    configured |= Path(os.environ.get("SPARK_HOME", "/"), "conf", "spark-defaults.conf").exists()
    local = launches_jvm and (target.startswith("local") if target else not configured)

    java = find_java() if launches_jvm else None
    # An archive of classes holds for one class path and one kind of heap.
    is_usual = not (configured or request.conf or _CLASS_PATH_VARIABLES & os.environ.keys())
    own = local_settings(target, input_bytes, java if is_usual else None) if local else {}
    conf = {**own, **(request.conf or {})}
    if _submitted() and not log.isEnabledFor(logging.DEBUG):
        conf |= _quiet_unless_told(conf)
    if target:
        builder = builder.remote(remote) if remote else builder.master(target)
    for key, value in conf.items():
        builder = builder.config(key, value)
    if java is None:
        return builder.getOrCreate()
    python = {"PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)} if local else {}
    with _environment({**java.environment, **python}), _jvm_noise_set_aside():
        return builder.getOrCreate()


def _quiet_unless_told(conf: Mapping[str, str]) -> dict[str, str]:
    """Under spark-submit the JVM is older than this process, and writes to the same terminal."""
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()  # until then a SparkConf cannot see what spark-submit was given
    if "spark.log.level" in conf or SparkConf().contains("spark.log.level"):
        return {}
    _silence_python_loggers()
    jvm: Any = SparkContext._jvm
    try:
        # Spark loads its logging profile at its first message, which would undo the levels.
        getattr(getattr(jvm.org.apache.spark.util, "Utils$"), "MODULE$").initializeLogIfNecessary(False, True)
        log4j = jvm.org.apache.logging.log4j
        log4j.core.config.Configurator.setRootLevel(log4j.Level.ERROR)
        for name, level in _JVM_LOG_LEVELS.items():
            log4j.core.config.Configurator.setLevel(f"org.apache.spark.{name}", log4j.Level.toLevel(level))
    except Exception:  # another build of Spark; the setting works there too, but only after some lines
        return {"spark.log.level": "ERROR"}
    return {}


def _silence_python_loggers() -> None:
    """These print each failed query's stack as JSON."""
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _jvm_noise_set_aside() -> Iterator[None]:
    """A JVM launched within this keeps a temporary file as its stderr, unless debug logging is on."""
    if log.isEnabledFor(logging.DEBUG):
        yield
        return
    _silence_python_loggers()
    with tempfile.TemporaryFile() as noise:
        sys.stderr.flush()
        stderr = os.dup(2)
        os.dup2(noise.fileno(), 2)
        try:
            yield
        except Exception as error:
            noise.seek(0)
            said = [line for line in noise.read().decode(errors="replace").splitlines() if line[:1].strip()]
            reason = "\n".join([*str(error).splitlines()[:2], *said[-3:]])
            raise SparkseqError(f"Spark did not start: {reason}") from error
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def _stop(session: SparkSession) -> None:
    with contextlib.suppress(Exception):  # an interrupt may have left the connection broken
        session.stop()
    # Left alone, the JVM would outlive this process by a moment.
    context = getattr(sys.modules["pyspark"], "SparkContext", None)
    process = getattr(getattr(context, "_gateway", None), "proc", None)
    if context and process:
        process.stdin.close()
        try:
            process.wait(30)  # it may be writing its archive of classes
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGKILL)
        context._gateway = context._jvm = None
