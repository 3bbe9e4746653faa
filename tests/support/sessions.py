"""The real Spark session that the tests share."""

import contextlib
import os
import sys
import warnings

from pyspark.sql import SparkSession

from tests.support.processes import QUICK_JVM


def start_session(folder, *, connect):
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    # Each task gets a second try, so that a test can fail one on purpose.
    master = "local[2,2]"
    builder = SparkSession.builder.remote(master) if connect else SparkSession.builder.master(master)
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": QUICK_JVM,
    }
    for key, value in settings.items():
        builder = builder.config(key, value)
    with warnings.catch_warnings():
        # On Connect the client sets each once more, after the server has started with them.
        warnings.filterwarnings("ignore", "Failed to set spark")
        return builder.getOrCreate()


@contextlib.contextmanager
def settings(spark, values):
    before = {key: spark.conf.get(key, None) for key in values}
    try:
        for key, value in values.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, value in before.items():
            spark.conf.unset(key) if value is None else spark.conf.set(key, value)
