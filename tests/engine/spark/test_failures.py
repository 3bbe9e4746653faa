import socket

import pytest
from py4j.java_gateway import GatewayClient, GatewayParameters
from pyspark.errors import PySparkValueError

import sparkseq as ss
from sparkseq.engine.spark.failures import explained
from tests.engine.outputs.test_write import settings
from tests.ops.running import table


def call_a_jvm_that_is_gone():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        GatewayClient(gateway_parameters=GatewayParameters(port=unheard.getsockname()[1])).send_command("e\n")


def test_a_lost_jvm_is_named_when_pyspark_blames_something_else():
    with pytest.raises(ss.SparkseqError, match="JVM is gone"), explained():
        try:
            call_a_jvm_that_is_gone()
        except Exception:
            raise PySparkValueError("Unable to parse datatype")  # noqa: B904 (as pyspark raises it)


def test_another_failure_of_pyspark_keeps_its_reason():
    with pytest.raises(ss.SparkseqError, match="Spark failed: no such type"), explained():
        try:
            int("x")
        except ValueError as error:
            raise PySparkValueError("no such type") from error


@pytest.mark.tunes_spark
def test_sql_that_fails_on_a_row_is_quoted(spark):
    with settings(spark, {"spark.sql.ansi.enabled": "true"}), pytest.raises(ss.DataError) as caught:
        rows = table(spark, "text string", [("1",), ("two",)]).compute("n", "cast(text as int)")
        list(rows.iterator(spark=spark))
    assert "'cast(text as int)' failed" in str(caught.value) and "'two'" in str(caught.value)
