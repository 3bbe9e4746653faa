import os
import uuid

import pytest

from sparkseq.storage.paths import locate
from tests.support.sessions import settings
from tests.support.stores import BUCKET, INSTALLED, hdfs_server, s3_server


def _need_programs():
    if not (INSTALLED / "installed").exists():
        pytest.skip("the servers are not installed; run scripts/test-stores")


@pytest.fixture(scope="package")
def hdfs(tmp_path_factory):
    _need_programs()
    with hdfs_server(tmp_path_factory.mktemp("hdfs")) as uri:
        yield uri


@pytest.fixture(scope="package")
def s3(spark, tmp_path_factory):
    _need_programs()
    if "s3a" not in os.environ.get("SPARK_DIST_CLASSPATH", ""):
        pytest.skip("this Spark has no S3 connector; run scripts/test-stores")
    with (
        s3_server(tmp_path_factory.mktemp("s3")) as server,
        settings(spark, server.hadoop_settings),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


def new_folder(request, kind):
    if kind == "disk":
        path = request.getfixturevalue("tmp_path") / "store"
    else:
        server = request.getfixturevalue(kind)
        path = f"{server if kind == 'hdfs' else f's3a://{BUCKET}'}/{uuid.uuid4().hex}"
    return locate(path, request.getfixturevalue("spark"))


@pytest.fixture(params=["disk", "hdfs", "s3"])
def store(request, spark):
    """A new folder. Give sparkseq its `shown`."""
    return new_folder(request, request.param)


@pytest.fixture(params=["hdfs", "s3"])
def remote(request, spark):
    return new_folder(request, request.param)
