"""The packed environment, and what a run says when the executors' Python is not the right one."""

import importlib.metadata
import json
import os
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.storage.jvm import jvm_of
from tests.conftest import ROOT
from tests.support.processes import SPARK_HOME

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def unpacked(packed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("any folder's name")
    subprocess.run(["tar", "-xzf", packed["path"], "-C", folder], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def no_python(tmp_path):
    """A PATH on which `python3` is some other program."""
    folder = tmp_path / "no-python"
    folder.mkdir()
    (folder / "dirname").symlink_to(shutil.which("dirname"))
    (folder / "python3").symlink_to(shutil.which("true"))
    return str(folder)


def test_a_bare_python_runs_the_same_versions_from_any_folder(packed, unpacked, bare_python, no_python):
    names = ["numpy", "pyarrow", "pandas", "sentencepiece", "pytest", "pluggy"]
    code = (
        "import json, my_ops, sparkseq.cli, sparkseq.config, rich.progress, pyarrow.parquet\n"
        f"import {', '.join(names)}\n"
        f"print(json.dumps([[m.__version__, m.__file__] for m in (sparkseq, {', '.join(names)})]))"
    )
    env = {"PATH": no_python, "SPARKSEQ_PYTHON": str(bare_python)}
    found = json.loads(subprocess.check_output([unpacked / "bin/python", "-c", code], env=env, cwd="/"))
    versions = {"sparkseq": ss.__version__, **{name: importlib.metadata.version(name) for name in names}}
    assert [version for version, _ in found] == list(versions.values())
    assert all(Path(file).is_relative_to(unpacked) for _, file in found)
    assert versions.items() <= packed["packages"].items()


def test_the_archive_holds_no_links_and_nothing_that_executors_do_without(packed):
    with tarfile.open(packed["path"]) as archive:
        entries = archive.getmembers()
    assert all(entry.isfile() and ".." not in entry.name.split("/") for entry in entries)
    packages = {entry.name.split("/")[1] for entry in entries}
    assert {"sparkseq", "pyarrow"} <= packages and not {"torch", "pyspark", "py4j", "hypothesis"} & packages
    assert "site-packages/py3langid/data/model.npz.xz" in {entry.name for entry in entries}
    assert not any(entry.name.startswith("site-packages/pandas/tests/") for entry in entries)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "env.zip"], "end in .tar.gz"),
        (["--to", "a#b.tar.gz"], "no # or comma"),
        (["--to", "mine.tar.gz"], "pack-env did not write it"),
        (["--include", "no_such_module"], "cannot pack 'no_such_module'"),
        (["--include", "../elsewhere"], "cannot pack '../elsewhere'"),
    ],
)
def test_bad_arguments_write_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.tar.gz").write_text("the user's own")
    assert main(["pack-env", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["mine.tar.gz"] and Path("mine.tar.gz").read_text() == "the user's own"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sparkseq", "lacks sparkseq"),
        ("sentencepiece", "lacks sentencepiece"),
        ("xxhash", "lacks xxhash"),
        ("version", "has sparkseq 0.0.1, and the driver"),
        ("code", "whose code differs from the driver's"),
        ("python", r"the packed environment needs Python 3\.\d+ on \w+ \w+, and this worker has none"),
        ("archive", "Cannot run program"),
    ],
)
def test_executors_with_the_wrong_python_are_found_at_the_start(
    fault, message, spark, unpacked, bare_python, no_python, tmp_path, monkeypatch
):
    if jvm_of(spark) is None:
        pytest.skip("only a classic session can change its executors' Python")
    shutil.copytree(unpacked / "bin", tmp_path / "bin")
    packages = tmp_path / "site-packages"
    shutil.copytree(unpacked / "site-packages/sparkseq", packages / "sparkseq")
    for entry in (unpacked / "site-packages").iterdir():
        if entry.name not in ("sparkseq", fault):
            (packages / entry.name).symlink_to(entry)
    with (packages / "sparkseq/__init__.py").open("a") as file:
        file.write({"version": "__version__ = '0.0.1'\n", "code": "OLDER = True\n"}.get(fault, ""))
    if fault == "sparkseq":
        shutil.rmtree(packages / "sparkseq")
    python, path = (
        tmp_path / "python",
        no_python if fault == "python" else f"{bare_python.parent}:{no_python}",
    )
    if fault != "archive":
        only_spark = os.pathsep.join(map(str, SPARK_HOME.glob("python/lib/*.zip")))
        command = shlex.join(["env", f"PATH={path}", f"PYTHONPATH={only_spark}", f"{tmp_path}/bin/python"])
        python.write_text(f'#!/bin/sh\ncd /\nexec {command} "$@"\n')
        python.chmod(0o755)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", str(python))

    with pytest.raises(ss.SparkseqError, match=message) as caught:
        ss.read_text(ROOT / "examples/data/corpus.en").write(tmp_path / "out", spark=spark)
    assert "sparkseq pack-env" in str(caught.value) and len(str(caught.value).splitlines()) == 2
    assert not list(tmp_path.glob("out/**/*.parquet"))
