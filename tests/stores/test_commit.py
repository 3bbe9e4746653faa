"""A run ends at each step of its commit. A reader then finds the old dataset or the new one."""

import itertools
import os
import sys
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.engine.outputs import write
from sparkseq.engine.outputs.cleanup import gc
from sparkseq.storage import hadoop
from sparkseq.storage.location import Location
from tests.support.processes import Process, spark_defaults, user_environment
from tests.support.stores import INSTALLED

pytestmark = pytest.mark.slow

OLD, NEW = ["old 1", "old 2"], ["new 1", "new 2", "new 3"]


def plan(store, lines):
    if not (file := store / f"{lines[0]}.txt").exists():
        file.write("\n".join(lines).encode())
    return ss.read_text(file.shown)


def found_in(out):
    dataset = ss.load(out.shown)
    dataset.verify()
    return sorted(row["text"] for row in dataset.rows())


class Killed(BaseException):
    pass


class Fuse:
    """Lets so many changes to the store through, once the commit has begun. A dead process makes no more."""

    def __init__(self, patch, changes):
        self._left, self._is_lit = changes, False
        for owner, name in [(Location, "write"), (Location, "move"), (Location, "remove")]:
            patch.setattr(owner, name, self._guarded(getattr(owner, name)))
        patch.setattr(hadoop.HadoopHandler, "put", self._guarded(hadoop.HadoopHandler.put))
        pages = write.write_card_and_report
        patch.setattr(write, "write_card_and_report", lambda *given: (self._light(), pages(*given)))

    def _light(self):
        self._is_lit = True

    def _guarded(self, change):
        def guarded(*arguments):
            self._left -= self._is_lit
            if self._left < 0:
                raise Killed
            return change(*arguments)

        return guarded


def test_a_kill_at_each_step(store):
    out, outcomes = store / "out", []
    plan(store, OLD).write(out.shown)
    for changes in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            Fuse(patch, changes)
            with pytest.raises(Killed):
                plan(store, NEW).write(out.shown, overwrite=True, force=True)
        outcomes.append(found_in(out))
        if outcomes[-3:] == [NEW] * 3:
            break
    assert outcomes == [OLD] * (len(outcomes) - 3) + [NEW] * 3 and len(outcomes) > 6
    for lease in (out / "_scratch").entries():  # this process is alive, and they name it
        (out / "_scratch" / lease.base_name).remove()
    gc(out.shown)
    assert len((out / "data").entries()) == 1 and found_in(out) == NEW


@pytest.mark.parametrize("left", [None, b"", b'{\n "format_version": 1,\n "splits": {\n }'])
def test_a_kill_within_a_rename_that_is_not_one_step(store, left):
    out, publish = store / "out", Location.publish
    plan(store, OLD).write(out.shown)

    def half_way(file, content):
        if file.name != "manifest.json":
            return publish(file, content)
        file.remove() if left is None else file.write(left)
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Location, "publish", half_way)
        with pytest.raises(Killed):
            plan(store, NEW).write(out.shown, overwrite=True)
    assert found_in(out) == NEW
    gc(out.shown) if left is None else plan(store, NEW).write(out.shown)
    assert found_in(out) == NEW and (out / "manifest.json").read().endswith(b"\n}")


def test_an_interrupt_within_an_upload_leaves_the_old_file(remote, monkeypatch):
    (remote / "file").publish(b"old")

    def interrupted(stream, data):
        raise KeyboardInterrupt

    monkeypatch.setattr(hadoop, "_send", interrupted)
    with pytest.raises(KeyboardInterrupt):
        (remote / "file").publish(b"new")
    assert (remote / "file").read() == b"old"


def test_a_driver_that_is_really_killed(remote, spark, tmp_path):
    out = remote / "out"
    plan(remote, OLD).write(out.shown)
    (tmp_path / "job.yaml").write_text(plan(remote, NEW).to_yaml() + f"output: {{path: '{out.shown}'}}\n")
    own = {
        f"spark.hadoop.{row.key}": spark.conf.get(row.key)
        for row in spark.sql("SET").collect()
        if row.key.startswith("fs.")
    }
    conf = spark_defaults(tmp_path / "conf", **own, **{"spark.master": "local[1]"})
    same_spark = {
        name: value for name, value in os.environ.items() if name in ("SPARK_HOME", "SPARK_DIST_CLASSPATH")
    }
    driver = [
        sys.executable,
        Path(__file__).parents[1] / "whole_runs/dying_driver.py",
        "before manifest.json",
    ]
    env = user_environment(SPARK_CONF_DIR=conf, **same_spark)
    if env.get("JAVA_HOME", "").startswith(str(INSTALLED)):  # sparkseq itself launches no Java 8
        del env["JAVA_HOME"]
    with Process([*driver, "run", "job.yaml", "--overwrite"], tmp_path / "log", env) as process:
        assert process.finish() == -9, process.output
    assert found_in(out) == OLD and len((out / "data").entries()) == 2
    gc(out.shown)
    assert found_in(out) == OLD and len((out / "data").entries()) == 1
