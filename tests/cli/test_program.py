"""Arguments, help, errors and exit codes. Nothing here starts Spark."""

import datetime
import json
import logging
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.cli import program
from sparkseq.cli.output import say_json
from sparkseq.cli.progress import progress
from tests.conftest import ROOT

EXAMPLE = ROOT / "conf/translate.yaml"

FAULTY_OPS = """
from dataclasses import dataclass
import sparkseq as ss

@dataclass(frozen=True, kw_only=True)
class Fails(ss.Op):
    how: str

    def validate(self):
        print("chatter")
        if self.how == "interrupt":
            raise KeyboardInterrupt
        if self.how == "java":
            raise RuntimeError(
                "Error in o1.save.\\n: org.apache.spark.SparkException: Job aborted.\\n"
                + "\\tat org.apache.spark.Task.run(Task.scala:1)\\n" * 90
                + "Caused by: java.io.IOException: No space left on device\\n\\t... 12 more"
            )

    def apply(self, df):
        return df
"""


@pytest.fixture
def faulty(cli):
    Path("faulty_ops.py").write_text(FAULTY_OPS)
    Path("job.yaml").write_text(
        "nodes: {a: [read_text: {path: a}, then: {op: 'faulty_ops:Fails', how: '${how}'}]}"
    )
    yield lambda how, *more, code: cli("check", "job.yaml", "--set", f"how={how}", *more, code=code)
    sys.modules.pop("faulty_ops", None)


def test_version_and_help(cli):
    assert cli("--version").out == f"sparkseq {ss.__version__}\n"
    assert cli().out == cli("--help").out
    assert all(f"    {command.name} " in cli().out for command in program.COMMANDS)


@pytest.mark.parametrize("command", program.COMMANDS, ids=lambda command: command.name)
def test_each_help_has_examples_that_parse(cli, command):
    parser, _ = program._build_parser()
    assert command.examples
    for example in command.examples:
        assert f"sparkseq {example}" in cli(command.name, "--help").out
        assert parser.parse_args(shlex.split(example.partition(" > ")[0])).command is command


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        ("rnu job.yaml", "Did you mean 'run'?"),
        ("job.yaml", "Did you mean 'sparkseq run job.yaml'?"),
        ("run", "required: CONFIG"),
        ("run job.yaml --overwirte", "Did you mean '--overwrite'?"),
        ("run job.yaml --set length", "expected NAME=VALUE"),
        ("run job.yaml --master local --remote sc://localhost", "not allowed with"),
        ("show out -n -1", "whole number of 0 or more"),
        ("check absent.yaml", "cannot read the config absent.yaml"),
        (f"check {shlex.quote(str(EXAMPLE))} --set lenght=5", "Did you mean 'length'?"),
        (f"check {shlex.quote(str(EXAMPLE))} --set length=long", "(pairs, step 6, pack): option 'length'"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(cli, argv, words):
    printed = cli(*shlex.split(argv), code=2)
    assert words in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


@pytest.mark.parametrize("command", ["show", "verify"])
def test_a_folder_that_is_no_dataset_is_exit_3(cli, command):
    assert "not a sparkseq dataset" in cli(command, ".", code=3).err


def test_check_explain_and_schema(cli):
    assert "is valid: 8 steps in 3 nodes, writing a=b." in cli("check", EXAMPLE, "--set", "out=a=b").out
    assert cli("explain", EXAMPLE).out == ss.from_yaml(EXAMPLE).explain() + "\n"
    assert "read_text" in json.dumps(json.loads(cli("schema").out))


def test_an_op_is_found_in_the_working_directory_and_its_prints_stay_out_of_stdout(faulty):
    printed = faulty("not", code=0)
    assert printed.out.startswith("job.yaml is valid")
    assert "chatter" in printed.err


def test_stacks_are_left_out_unless_verbose(faulty):
    lines = faulty("java", code=1).err.splitlines()
    assert lines[-2:] == [
        "java.io.IOException: No space left on device",
        "Run again with --verbose for the whole trace.",
    ]
    assert len(lines) <= 6
    verbose = faulty("java", "--verbose", code=1).err
    assert "Traceback" in verbose
    assert "Task.scala" in verbose


def test_ctrl_c(faulty):
    assert faulty("interrupt", code=130).err.endswith("Interrupted.\n")


def test_progress_is_plain_lines_off_a_terminal(capsys):
    logger = logging.getLogger("sparkseq")
    before = (logger.level, logger.propagate, list(logger.handlers))
    with progress():
        logger.info("reading \x1b[2J")
        logger.warning("odd")
    out, err = capsys.readouterr()
    assert (out, [line.partition("] ")[2][:8] or line for line in err.splitlines()]) == (
        "",
        ["reading ", "warning: odd"],
    )
    assert "\x1b" not in err
    assert (logger.level, logger.propagate, logger.handlers) == before


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_is_a_spinner_on_a_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    screen, device = os.openpty()
    with open(device, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with progress():
            logging.getLogger("sparkseq").info("reading [red]a.txt")
            logging.getLogger("sparkseq").warning("[bold]odd")
        print("END", file=terminal, flush=True)
        drawn = b""
        while b"END" not in drawn:
            drawn += os.read(screen, 1 << 16)
    os.close(screen)
    for words in (
        b"0:00:0",
        b"reading [red]a.txt",
        b"warning: [bold]odd",
        b"\x1b[?25h",
    ):  # the last shows the cursor
        assert words in drawn


def test_check_and_explain_need_neither_java_nor_pyspark(tmp_path):
    code = (
        "import sys; from sparkseq.cli import main\n"
        "assert [main([command, sys.argv[1]]) for command in ('check', 'explain')] == [0, 0]\n"
        "assert not {'pyspark', 'pandas'} & set(sys.modules)"
    )
    environment = {**os.environ, "PATH": str(tmp_path), "JAVA_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code, EXAMPLE], env=environment, check=True, capture_output=True)


def test_a_reader_that_left_causes_no_noise():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [sys.executable, "-m", "sparkseq", "schema"], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_json_output_spells_values_as_an_export_does(capsys):
    say_json({"row": [b"\xff", float("nan"), float("-inf"), datetime.datetime(2024, 1, 2, 3, 4)]})
    assert json.loads(capsys.readouterr().out) == {"row": ["/w==", "NaN", "-Infinity", "2024-01-02T03:04:00"]}
