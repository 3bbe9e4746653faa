"""A real HDFS and a real S3 server on loopback, from what `scripts/setup-stores` installs."""

import os
import re
import socket
from collections import Counter
from contextlib import ExitStack, contextmanager

from pyarrow import fs

from tests.conftest import ROOT
from tests.support.processes import Process
from tests.support.servers import direct, free_ports

INSTALLED = ROOT / ".venv-stores"
KEY, SECRET, REGION, BUCKET = "sparkseq", "not-a-secret", "us-east-1", "bucket"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def hdfs_server(folder):
    """Yields its URI."""
    (port,) = free_ports(1)
    settings = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{port}",
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.webhdfs.enabled": "false",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.namenode.http-address": "127.0.0.1:0",
        **{f"dfs.datanode.{name}address": "127.0.0.1:0" for name in ("", "http.", "ipc.")},
    }
    for name in ("hdfs", "datanode", "static"):
        (folder / "webapps" / name).mkdir(parents=True)
    properties = (f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
    (folder / "core-site.xml").write_text(f"<configuration>{''.join(properties)}</configuration>")
    (folder / "hdfs-site.xml").write_text((folder / "core-site.xml").read_text())
    (folder / "log4j.properties").write_text(
        "log4j.rootLogger=INFO,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
    )

    def start(name, *arguments):
        java = [INSTALLED / "programs/bin/java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        main = f"org.apache.hadoop.hdfs.server.{name.lower()}.{name}"
        command = [*java, "-cp", f"{folder}:{INSTALLED}/hadoop/*", main, *arguments]
        return Process(command, folder / f"{name}{''.join(arguments)}.log", {"PATH": os.defpath})

    with ExitStack() as stack:
        formatting = stack.enter_context(start("NameNode", "-format"))
        assert formatting.finish() == 0, formatting.output
        stack.enter_context(start("NameNode")).wait_until(lambda: _listens(port))
        data_node = stack.enter_context(start("DataNode"))
        data_node.wait_until(lambda: "Successfully sent block report" in data_node.output)
        yield settings["fs.defaultFS"]


class S3Server:
    def __init__(self, port):
        self._address = f"127.0.0.1:{port}"
        # With the endpoint and the keys given, no client looks for a real one.
        self.environment = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.options = f"?endpoint_override={self._address}&scheme=http&region={REGION}"
        s3a = {
            "endpoint": f"http://{self._address}",
            "path.style.access": "true",
            "connection.ssl.enabled": "false",
            "access.key": KEY,
            "secret.key": SECRET,
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        }
        self.hadoop_settings = {f"fs.s3a.{key}": value for key, value in s3a.items()}

    def filesystem(self, **options):
        keys = {"access_key": KEY, "secret_key": SECRET, "region": REGION}
        return fs.S3FileSystem(endpoint_override=self._address, scheme="http", **keys, **options)

    def requests(self):
        """The server's own count so far, by kind."""
        with direct.open(f"http://{self._address}/minio/metrics/v3/api/requests", timeout=60) as page:
            lines = re.findall(r'^minio_api_requests_total{name="(\w+)".*} (\S+)', page.read().decode(), re.M)
        return Counter({name: int(float(count)) for name, count in lines})


@contextmanager
def s3_server(folder):
    port, console = free_ports(2)
    env = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_PROMETHEUS_AUTH_TYPE": "public",
        **dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER"), "off"),
    }
    addresses = ["--address", f"127.0.0.1:{port}", "--console-address", f"127.0.0.1:{console}"]
    command = [INSTALLED / "programs/bin/minio", "server", *addresses, folder / "data"]
    with Process(command, folder / "minio.log", env) as process:
        process.wait_until(lambda: "API: http" in process.output)
        server = S3Server(port)
        server.filesystem(allow_bucket_creation=True).create_dir(BUCKET)
        yield server
