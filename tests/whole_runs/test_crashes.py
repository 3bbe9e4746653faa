"""Whatever ends a run, a reader finds the old dataset whole, the new one whole, or none."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import sparkseq as ss
from sparkseq.engine.execute import workspace
from sparkseq.engine.outputs.cleanup import gc
from tests.conftest import FULL, ROOT
from tests.support.connect import connect_server
from tests.support.disks import small_disk
from tests.support.pipelines import contents
from tests.support.processes import Process, user_environment

pytestmark = pytest.mark.slow

CONFIG = ROOT / "conf/translate.yaml"
DATA = ROOT / "examples/data"
DRIVER = Path(__file__).with_name("dying_driver.py")
MOMENTS = [
    "reading the files",
    "staging the places",
    "staging rows for train_vocab",
    "sampling text",
    "training the vocabulary",
    "shuffle, tokenize",
    "before manifest.json",
    "after manifest.json",
]


def write(out, overwrite=False, **changes):
    return ss.from_yaml(CONFIG, {"data": str(DATA), **changes}).write(out, overwrite=overwrite)


def arguments(out, *more):
    return ["run", CONFIG, "--set", f"data={DATA}", "--set", f"out={out}", *more]


@pytest.fixture(scope="module")
def old(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    write(folder, vocab_size=900)
    return folder


@pytest.fixture(scope="module")
def undisturbed(spark, tmp_path_factory):
    return contents(write(tmp_path_factory.mktemp("new")))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A driver on Connect starts in a moment, and its tasks go on writing after it has died."""
    with connect_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.mark.parametrize(
    ("moment", "replacing"),
    [
        (moment, replacing)
        for number, moment in enumerate(MOMENTS)
        for replacing in (False, True)
        if FULL or "manifest" in moment or replacing == number % 2
    ],
)
def test_a_killed_driver(server, old, undisturbed, tmp_path, moment, replacing, caplog, monkeypatch):
    out = tmp_path / "out"
    if replacing:
        shutil.copytree(old, out)
    command = [sys.executable, DRIVER, moment, *arguments(out, "--remote", server, "--overwrite")]
    with Process(command, tmp_path / "log", user_environment()) as driver:
        assert driver.finish() == -signal.SIGKILL, driver.output

    if moment == "after manifest.json":
        assert contents(ss.load(out)) == undisturbed
    elif replacing:
        assert contents(ss.load(out)) == contents(ss.load(old))
    else:
        with pytest.raises(ss.DataError, match="not a sparkseq dataset"):
            ss.load(out)

    monkeypatch.setattr(workspace, "_kept_in_process", {})  # as in a new process
    with caplog.at_level(logging.INFO, "sparkseq"):
        dataset = write(out, overwrite=replacing)
    assert contents(dataset) == undisturbed
    if MOMENTS.index(moment) > MOMENTS.index("training the vocabulary"):
        assert "training the vocabulary" not in caplog.messages
    if MOMENTS.index("staging the places") < MOMENTS.index(moment) < MOMENTS.index("after manifest.json"):
        assert "the places of the later copies" in dataset.manifest["reused"]
    gc(str(out))
    assert [f"data/{path.name}" for path in (out / "data").iterdir()] == [dataset.manifest["attempt"]]
    assert not list((out / "_scratch").iterdir())
    assert dataset.manifest["attempt"] in (out / "README.md").read_text()


def living_members(group):
    """The programs still running in a process group."""
    stats = subprocess.run(["ps", "-eo", "pgid=,stat=,comm="], capture_output=True, text=True).stdout
    return [
        name
        for pgid, state, name in (line.split(None, 2) for line in stats.splitlines())
        if int(pgid) == group and state[0] != "Z"
    ]


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_local_driver_leaves_no_jvm_behind(old, undisturbed, tmp_path, sent, code):
    out = shutil.copytree(old, tmp_path / "out")
    # A job in the background inherits SIGINT ignored.
    program = "import signal, runpy; signal.signal(signal.SIGINT, signal.default_int_handler); "
    program += "runpy.run_module('sparkseq', run_name='__main__')"
    command = [sys.executable, "-c", program, *arguments(out, "--overwrite")]
    with Process(command, tmp_path / "log", user_environment()) as driver:
        driver.wait_until(lambda: "staging the places" in driver.output)
        assert "java" in living_members(driver.pid)
        os.kill(driver.pid, sent)
        assert driver.finish() == code, driver.output
        deadline = time.monotonic() + (60 if sent == signal.SIGKILL else 0)
        while "java" in living_members(driver.pid):
            assert time.monotonic() < deadline
            time.sleep(0.2)
    assert contents(ss.load(out)) == contents(ss.load(old))
    assert contents(write(out, overwrite=True)) == undisturbed


@pytest.mark.parametrize("moment", ["reading the files", "shuffle, tokenize"])
def test_a_killed_jvm_is_named(old, tmp_path, moment):
    out = shutil.copytree(old, tmp_path / "out")
    command = [sys.executable, "-m", "sparkseq", *arguments(out, "--overwrite")]
    with Process(command, tmp_path / "log", user_environment()) as driver:
        driver.wait_until(lambda: moment in driver.output)
        (jvm,) = (child for child in psutil.Process(driver.pid).children() if child.name() == "java")
        jvm.kill()
        assert driver.finish() == 1, driver.output
    # A thread of pyspark's own may print a traceback too.
    assert "Spark's JVM is gone" in driver.output and str(ROOT / "sparkseq") not in driver.output, (
        driver.output
    )
    assert contents(ss.load(out)) == contents(ss.load(old))


def test_two_processes_at_once(server, old, undisturbed, tmp_path):
    out, command = tmp_path / "out", [sys.executable, "-m", "sparkseq"]
    command += arguments(out, "--remote", server, "--overwrite")
    with (
        Process(command, tmp_path / "a.log", user_environment()) as first,
        Process([*command, "--set", "vocab_size=900"], tmp_path / "b.log", user_environment()) as second,
    ):
        # The slower of the two may reuse the other's stages, and then reads no file.
        first.wait_until(lambda: "reading the files" in first.output + second.output)
        assert gc(str(out))["removed"] == []
        assert (first.finish(), second.finish()) == (0, 0), first.output + second.output
    gc(str(out))
    assert contents(ss.load(out)) in (undisturbed, contents(ss.load(old)))


@pytest.mark.parametrize("free_kb", [0, 40, 330, 600])
def test_a_full_disk(old, undisturbed, tmp_path, free_kb):
    with small_disk(tmp_path) as disk:
        out = shutil.copytree(old, disk / "out")
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - free_kb * 1024))
        with pytest.raises(ss.SparkseqError, match="No space left"):
            write(out, overwrite=True)
        assert contents(ss.load(out)) == contents(ss.load(old))
        (disk / "filler").unlink()
        assert contents(write(out, overwrite=True)) == undisturbed
