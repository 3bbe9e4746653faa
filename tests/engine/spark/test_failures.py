import socket

import pytest
from py4j.java_gateway import GatewayClient, GatewayParameters, GatewayProperty, JavaClass
from py4j.protocol import ERROR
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


def test_a_jvm_that_is_lost_while_a_name_is_looked_up():
    class DyingClient(GatewayClient):
        def send_command(self, *args, **options):
            self.send_command = super().send_command
            return ERROR  # what py4j makes of a connection that breaks

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = DyingClient(gateway_parameters=GatewayParameters(port=unheard.getsockname()[1]))
        client.gateway_property, client.converters = GatewayProperty(auto_field=False, pool=None), None
        with pytest.raises(ss.SparkseqError, match="JVM is gone"), explained():
            JavaClass("org.apache.spark.sql.functions", client).col("a")


def test_a_name_that_a_living_jvm_lacks_is_no_lost_jvm(spark, request):
    if request.config.getoption("--connect"):
        pytest.skip("a Spark Connect client has no JVM")
    with pytest.raises(ss.SparkseqError, match="does not exist in the JVM"), explained():
        spark._jvm.java.lang.System.noSuchMethod()
