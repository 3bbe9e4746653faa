import re
import subprocess
from pathlib import Path

import pytest

from sparkseq.engine.spark.class_archive import class_archive_option
from sparkseq.engine.spark.java import find_java

SHARING = "OpenJDK 64-Bit Server VM (build 17, mixed mode, sharing)"


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("SPARKSEQ_CLASS_ARCHIVE", raising=False)
    (tmp_path / "jars").mkdir()


def test_the_second_launch_writes_an_archive_that_the_third_one_maps(tmp_path):
    import pyspark

    jars = Path(pyspark.__file__).parent / "jars"
    java = find_java()
    program = Path(java.environment["JAVA_HOME"], "bin", "java") if java.environment else "java"

    def launch():
        option = class_archive_option(java.version, jars)
        command = [
            program,
            *option.split(),
            "-Xlog:class+load",
            "-cp",
            f"{jars}/*",
            "org.apache.spark.launcher.Main",
        ]
        return option, subprocess.run(command, capture_output=True, text=True).stdout

    (first, _), (second, _), (third, loaded) = launch(), launch(), launch()
    assert first == "" and "ArchiveClassesAtExit" in second and "SharedArchiveFile" in third
    assert re.search(r"launcher\.Main source: shared objects file", loaded)


def test_an_unfinished_archive_is_never_used_and_is_tried_only_a_few_times(tmp_path):
    options = [class_archive_option(SHARING, tmp_path / "jars") for _ in range(6)]
    assert [option.partition("=")[0] for option in options] == ["", *["-XX:ArchiveClassesAtExit"] * 3, "", ""]


@pytest.mark.parametrize(
    ("version", "variable", "value"),
    [
        ("OpenJDK (mixed mode)", "OTHER", ""),
        (SHARING, "SPARKSEQ_CLASS_ARCHIVE", "0"),
        (SHARING, "XDG_CACHE_HOME", "{}/with space"),
        (SHARING, "XDG_CACHE_HOME", "{}/a-file"),
    ],
)
def test_there_is_no_archive_where_it_cannot_work_or_is_turned_off(
    tmp_path, monkeypatch, version, variable, value
):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv(variable, value.format(tmp_path))
    assert [class_archive_option(version, tmp_path / "jars") for _ in range(3)] == [""] * 3
