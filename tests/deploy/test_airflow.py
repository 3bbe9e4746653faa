"""Real Airflow runs the example DAG: one day alone, and then three runs at once, as in a backfill."""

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

FIRST, SECOND, BAD = "2026-01-01", "2026-01-02", "2026-01-03"
PAIRS = list(dict.fromkeys(example_pairs()))
DAYS = {FIRST: PAIRS[:200], SECOND: PAIRS[200:], BAD: PAIRS[:50]}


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
    """The process id of the run that is writing this dataset, once it has begun to store rows."""
    with suppress(OSError, ValueError):
        if any(dataset.glob("_scratch/**/*.parquet")):
            (lease,) = dataset.glob("_scratch/*.lease")
            return json.loads(lease.read_text())["pid"]
    return None


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_pairs(folder / "seed", PAIRS)
    for day, pairs in DAYS.items():
        write_pairs(folder / "raw" / day, pairs)
    with (folder / "raw" / BAD / "corpus.de").open("a") as file:
        file.write("Eine Zeile zu viel.\n")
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
def backfill(tmp_path_factory, data, first):
    """All three days at once. The second loses its Spark driver in mid-run."""
    with ExitStack() as stack:
        started = {}
        for day in DAYS:
            home = tmp_path_factory.mktemp("airflow")
            for file in first[0].glob("airflow.db*"):
                shutil.copy(file, home)
            airflow = Airflow(home, data)
            started[day] = airflow, stack.enter_context(airflow.start_day(day))
        process = started[SECOND][1]
        driver = process.wait_until(lambda: driver_of(data / "tokens" / SECOND))
        assert os.getsid(driver) == process.pid
        os.kill(driver, signal.SIGKILL)
        return {day: airflow.finish(process) for day, (airflow, process) in started.items()}


def test_the_first_day_trains_tokenizes_verifies_and_marks_the_asset(first):
    _, run, _ = first
    assert run.tasks == dict.fromkeys(["train_vocab", "tokenize", "verify"], ("success", 1))
    assert run.asset_events == [("sparkseq_tokens", FIRST)]
    assert run.log.count("] training the vocabulary") == 1 and "] reading the files" in run.log


def test_the_second_run_of_a_day_does_no_work(first, backfill, data):
    run = backfill[FIRST]
    assert run.code == 0, run.log
    assert run.tasks["train_vocab"][0] == "skipped" and run.tasks["verify"][0] == "success"
    assert "is up to date" in run.log and "] reading the files" not in run.log
    assert stamps(data / "vocab.model", data / "tokens" / FIRST) == first[2]


def test_a_killed_task_is_retried_with_the_same_vocabulary(backfill):
    run = backfill[SECOND]
    assert run.code == 0, run.log
    assert run.tasks == {"train_vocab": ("skipped", 1), "tokenize": ("success", 2), "verify": ("success", 1)}
    assert run.asset_events == [("sparkseq_tokens", FIRST), ("sparkseq_tokens", SECOND)]


def test_bad_data_fails_at_once_with_sparkseqs_message(backfill, data):
    run = backfill[BAD]
    assert run.code != 0
    assert run.tasks["tokenize"] == ("failed", 1) and run.tasks["verify"][0] == "upstream_failed"
    assert "corpus.en has 50 lines but" in run.log and "corpus.de has 51" in run.log
    assert run.asset_events == [("sparkseq_tokens", FIRST)]
    with pytest.raises(ss.DataError, match=BAD):
        ss.load(data / "tokens/*")


def test_both_days_load_as_one(backfill, data):
    library = sentencepiece.SentencePieceProcessor(model_file=str(data / "vocab.model"))
    expected = sorted([[*library.encode(text), library.eos_id()] for text in pair] for pair in PAIRS)
    rows = [row for rows in all_rows(ss.load(data / "tokens/2026-01-0[12]")).values() for row in rows]
    assert sorted([row["encoder_ids"], row["decoder_ids"]] for row in rows) == expected


def test_the_dag_passes_on_an_archive_and_needs_no_logical_date(packed, data, tmp_path):
    code = """
import datetime, json, types
from daily_tokens import day_of, tokenize
run = types.SimpleNamespace(logical_date=None, run_after=datetime.datetime(2026, 3, 1, 9))
print(json.dumps([day_of(run), tokenize._archives, tokenize.conf]))
"""
    env = Airflow(tmp_path, data).env | {"SPARKSEQ_ARCHIVE": packed["path"]}
    python = Path(AIRFLOW).absolute().with_name("python")
    said = subprocess.check_output([python, "-B", "-c", code], env=env, cwd=JOBS / "airflow", text=True)
    day, archives, conf = json.loads(said.splitlines()[-1])
    assert day == "2026-02-28"
    assert packed["flags"][:4] == [
        "--archives",
        archives,
        "--conf",
        "spark.pyspark.python=" + conf["spark.pyspark.python"],
    ]
