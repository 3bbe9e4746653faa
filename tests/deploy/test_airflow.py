"""Real Airflow runs the example DAG: a week with an empty day, one of repeats, one that comes twice,
and an early one that comes last and is killed.
"""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import sentencepiece

import sparkseq as ss
from tests.deploy.corpus import all_rows, example_pairs, write_pairs
from tests.support.processes import JOBS, Process, spark_defaults, user_environment

AIRFLOW = os.environ.get("SPARKSEQ_AIRFLOW")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not AIRFLOW, reason="set SPARKSEQ_AIRFLOW; see requirements/airflow.txt"),
]

EARLY, FIRST, EMPTY, REPEATS = (f"2026-01-0{day}" for day in range(1, 5))
PAIRS = list(dict.fromkeys(example_pairs()))
RETRANSLATED = [(source, f"Also: {target}") for source, target in PAIRS[:200]]
DAYS = {FIRST: PAIRS[:200], REPEATS: PAIRS[100:210], EARLY: PAIRS[150:] + RETRANSLATED}


@dataclass
class DagRun:
    code: int
    log: str
    tasks: dict  # each one's state and number of tries
    asset_events: list


class Airflow:
    """An installation with its own SQLite file, which does not take several writers."""

    def __init__(self, home, data):
        self._home = home
        self.env = user_environment(
            AIRFLOW_HOME=str(home),
            AIRFLOW__CORE__DAGS_FOLDER=str(JOBS / "airflow"),
            AIRFLOW__CORE__LOAD_EXAMPLES="false",
            AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY="1",
            AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": "local[1]"}),
            SPARK_CONF_DIR=spark_defaults(home / "spark"),
            SPARKSEQ_DATA=str(data),
            SPARKSEQ_VOCAB_SIZE="1000",
        )

    def start(self, *arguments):
        return Process([os.path.abspath(AIRFLOW), *arguments], self._home / "command.log", self.env)

    def start_day(self, day):
        return self.start("dags", "test", "sparkseq_daily_tokens", day)

    def finish(self, process):
        code = process.finish()
        with closing(sqlite3.connect(self._home / "airflow.db")) as database:
            tasks = database.execute(
                "SELECT task_id, state, try_number FROM task_instance "
                "WHERE run_id = (SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1)"
            ).fetchall()
            events = database.execute(
                "SELECT name, asset_event.extra FROM asset_event JOIN asset ON asset.id = asset_id "
                "ORDER BY asset_event.id"
            ).fetchall()
        events = [(name, json.loads(extra)["day"]) for name, extra in events]
        return DagRun(code, process.output, {name: (state, tries) for name, state, tries in tasks}, events)


def stamps(*paths):
    files = [file for path in paths for file in [path, *path.rglob("*")] if file.is_file()]
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}


def driver_of(dataset):
    """The process id of the run that is writing this dataset, once it has finished a stage."""
    with suppress(OSError, ValueError):
        if any(dataset.glob("_scratch/stages/*.json")):
            (lease,) = dataset.glob("_scratch/*.lease")
            return json.loads(lease.read_text())["pid"]
    return None


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_pairs(folder / "seed", PAIRS)
    for day, pairs in DAYS.items():
        write_pairs(folder / "raw" / day, pairs)
    return folder


@pytest.fixture(scope="module")
def first(tmp_path_factory, data):
    home = tmp_path_factory.mktemp("airflow")
    airflow = Airflow(home, data)
    with airflow.start("db", "migrate") as migration:
        assert migration.finish() == 0, migration.output
    with airflow.start_day(FIRST) as process:
        run = airflow.finish(process)
    assert run.code == 0, run.log
    return home, run, stamps(data / "vocab.model", data / "tokens" / FIRST)


@pytest.fixture(scope="module")
def week(tmp_path_factory, data, first):
    def start(stack, day):
        home = tmp_path_factory.mktemp("airflow")
        for file in first[0].glob("airflow.db*"):
            shutil.copy(file, home)
        airflow = Airflow(home, data)
        return airflow, stack.enter_context(airflow.start_day(day))

    with ExitStack() as stack:
        # None of these publishes anything, so they need not wait for each other.
        started = {day: start(stack, day) for day in (FIRST, EMPTY, REPEATS)}
        runs = {day: airflow.finish(process) for day, (airflow, process) in started.items()}
        airflow, process = start(stack, EARLY)
        driver = process.wait_until(lambda: driver_of(data / "tokens" / EARLY))
        assert os.getsid(driver) == process.pid
        os.kill(driver, signal.SIGKILL)
        return runs | {EARLY: airflow.finish(process)}


def test_the_first_day_trains_tokenizes_verifies_and_marks_the_asset(first):
    _, run, _ = first
    assert run.tasks == dict.fromkeys(["train_vocab", "tokenize", "verify"], ("success", 1))
    assert run.asset_events == [("sparkseq_tokens", FIRST)]
    assert run.log.count("] training the vocabulary") == 1 and "] reading the files" in run.log


def test_a_day_that_comes_twice_does_no_work(first, week, data):
    run = week[FIRST]
    assert run.code == 0, run.log
    assert run.tasks["train_vocab"][0] == "skipped" and run.tasks["verify"][0] == "success"
    assert "is up to date" in run.log and "] reading the files" not in run.log
    assert stamps(data / "vocab.model", data / "tokens" / FIRST) == first[2]


def test_a_killed_task_is_resumed_with_the_same_vocabulary(week):
    run = week[EARLY]
    assert run.code == 0, run.log
    assert run.tasks == {"train_vocab": ("skipped", 1), "tokenize": ("success", 2), "verify": ("success", 1)}
    assert "Reused from earlier runs" in run.log
    assert run.asset_events == [("sparkseq_tokens", FIRST), ("sparkseq_tokens", EARLY)]


@pytest.mark.parametrize(
    ("day", "miss"), [(EMPTY, "train has 0 rows"), (REPEATS, "100 of 110 as seen_before")]
)
def test_a_bad_day_fails_at_once_with_sparkseqs_message_and_is_not_announced(week, day, miss):
    run = week[day]
    assert run.code != 0 and miss in run.log
    assert run.tasks["tokenize"] == ("failed", 1) and run.tasks["verify"][0] == "upstream_failed"
    assert run.asset_events == [("sparkseq_tokens", FIRST)]


def test_no_row_is_in_two_days_and_no_held_out_source_in_any_train(week, data):
    library = sentencepiece.SentencePieceProcessor(model_file=str(data / "vocab.model"))
    pairs = PAIRS + RETRANSLATED
    expected = sorted([[*library.encode(text), library.eos_id()] for text in pair] for pair in pairs)
    splits = all_rows(ss.load(data / "tokens/*"))
    assert sorted([r["encoder_ids"], r["decoder_ids"]] for rows in splits.values() for r in rows) == expected
    train, held_out = (
        {tuple(row["encoder_ids"]) for row in splits[name]} for name in ("train", "validation")
    )
    assert held_out and not held_out & train


def test_the_dag_passes_on_an_archive_and_needs_no_logical_date(packed, data, tmp_path):
    code = """
import datetime, json, types
from daily_tokens import day_of, tokenize
run = types.SimpleNamespace(logical_date=None, run_after=datetime.datetime(2026, 3, 1, 9))
print(json.dumps([day_of(run), tokenize._archives, tokenize.conf, tokenize.max_active_tis_per_dag]))
"""
    env = Airflow(tmp_path, data).env | {"SPARKSEQ_ARCHIVE": packed["path"]}
    python = Path(AIRFLOW).absolute().with_name("python")
    said = subprocess.check_output([python, "-B", "-c", code], env=env, cwd=JOBS / "airflow", text=True)
    day, archives, conf, at_once = json.loads(said.splitlines()[-1])
    assert day == "2026-02-28" and at_once == 1
    assert packed["flags"][:4] == [
        "--archives",
        archives,
        "--conf",
        "spark.pyspark.python=" + conf["spark.pyspark.python"],
    ]
