"""A real Spark Connect server, as a process of its own."""

import socket
import sys
from contextlib import contextmanager

import pytest

from tests.support.processes import SPARK_HOME, Process, spark_defaults, user_environment
from tests.support.servers import free_ports


@contextmanager
def connect_server(folder, python=sys.executable):
    """Yields its URL. `python` is the executors' interpreter."""
    pytest.importorskip("grpc")
    if not list(SPARK_HOME.glob("jars/spark-connect_*.jar")):
        pytest.skip("this pyspark comes without a Connect server")
    (port,) = free_ports(1)
    binding = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    conf = spark_defaults(folder, **binding, **{"spark.master": "local[2]"})
    env = user_environment(SPARK_CONF_DIR=conf, SPARK_HOME=str(SPARK_HOME), PYSPARK_PYTHON=str(python))
    server = "org.apache.spark.sql.connect.service.SparkConnectServer"

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Process([SPARK_HOME / "bin/spark-submit", "--class", server], folder / "server.log", env) as process:
        process.wait_until(listens)
        yield f"sc://127.0.0.1:{port}"
