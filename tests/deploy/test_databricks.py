"""The notebook and the bundle's wheel tasks, against a real Spark Connect server under the guard."""

import html
import json
import multiprocessing
import re
import shlex
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import sentencepiece
import yaml

import sparkseq as ss
from tests.deploy import workspace
from tests.deploy.corpus import all_rows, example_pairs, write_pairs
from tests.support.connect import connect_server
from tests.support.pipelines import write_lines
from tests.support.processes import JOBS, PATIENCE
from tests.support.serverless import Refused

pytestmark = pytest.mark.slow

BUNDLE = JOBS / "databricks"
PAIRS = list(dict.fromkeys(example_pairs()))
FILL_TABLE = "spark.createDataFrame(rows, 'id long, source string, target string').write.saveAsTable('pairs')"


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Volumes")
    (folder / "sandboxed").mkdir()
    return folder


@pytest.fixture(scope="module")
def sandbox(volumes):
    """The start of a command whose process cannot see into one Volume; None where there is no way."""
    hide = f'mount -t tmpfs none {shlex.quote(str(volumes / "sandboxed"))} && exec "$@"'
    start = shlex.join(["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh"])
    return start if subprocess.run(f"{start} true", shell=True, capture_output=True).returncode == 0 else None


@pytest.fixture(scope="module")
def server(tmp_path_factory, sandbox):
    folder = tmp_path_factory.mktemp("server")
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec {sandbox or ""} {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    with connect_server(folder, python) as url:
        yield url


@pytest.fixture(scope="module")
def call(server, volumes):
    """Calls a function of `workspace` in the client's process."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, workspace.attach, (server, volumes)) as client:

        def call(function, *args, **kwargs):
            return client.submit(function, *args, **kwargs).result(PATIENCE)

        rows = [*PAIRS, *PAIRS[:7], ("", "leer")]
        call(workspace.evaluate, FILL_TABLE, rows=[(number, *row) for number, row in enumerate(rows)])
        yield call


def bundle_tasks(job, volume):
    """With the values that a deployment fills in."""
    values = {"var.source_table": "pairs", "var.volume": volume, "var.vocab_size": 1000}
    values["workspace.file_path"] = BUNDLE
    text = re.sub(r"\$\{(.+?)\}", lambda name: str(values[name[1]]), (BUNDLE / "databricks.yml").read_text())
    return yaml.safe_load(text)["resources"]["jobs"][job]["tasks"]


def run_notebook(call, volume, **more):
    (task,) = (task["notebook_task"] for task in bundle_tasks("from_notebook", volume))
    assert BUNDLE / task["notebook_path"] == workspace.NOTEBOOK
    parameters = {name: str(value) for name, value in task["base_parameters"].items()}
    shown, refused = call(workspace.run_notebook, parameters | more)
    assert refused == []
    assert not list(volume.glob("scratch/*"))
    return shown


@pytest.fixture(scope="module")
def notebook_run(call, volumes):
    shown = run_notebook(call, volumes / "notebook")
    return ss.load(volumes / "notebook/translate"), shown


def examples_of(row):
    sides = []
    for side in ("encoder", "decoder"):
        ids = iter(row[f"{side}_ids"])
        sides.append([tuple(next(ids) for _ in range(length)) for length in row[f"{side}_segment_lengths"]])
    return zip(*sides, strict=True)


def encoded_by_the_library(model):
    library = sentencepiece.SentencePieceProcessor(model_file=str(model))
    return sorted(tuple((*library.encode(text), library.eos_id()) for text in pair) for pair in PAIRS)


def test_the_notebook_writes_a_volume_and_shows_plan_preview_and_dataset(notebook_run, tmp_path):
    dataset, (plan, preview, report) = notebook_run
    dataset.vocab().save(tmp_path / "v.model")
    examples = [
        example for rows in all_rows(dataset).values() for row in rows for example in examples_of(row)
    ]
    assert sorted(examples) == encoded_by_the_library(tmp_path / "v.model")
    assert all(op in plan for op in ("read_table", "dedup", "train_vocab", "tokenize"))
    assert "<table>" in preview and html.escape(PAIRS[0][0]) in preview
    assert report.startswith("<iframe") and "dedup" in report and "validation" in report


def test_the_notebook_writes_a_table_and_its_vocabulary(call, volumes, notebook_run):
    *_, counts = run_notebook(call, volumes / "table", output_table="tokens")
    rows = call(workspace.evaluate, "[row.asDict() for row in spark.table('tokens').collect()]")
    examples = sorted((tuple(row["encoder_ids"]), tuple(row["decoder_ids"])) for row in rows)
    assert examples == encoded_by_the_library(volumes / "table/tokens.model")
    for name, split in notebook_run[0].manifest["splits"].items():
        assert sum(row["split"] == name for row in rows) == split["examples"]
        assert f"<td>{split['examples']}</td>" in counts


@pytest.mark.parametrize("volume", ["wheel", "sandboxed/wheel"])
def test_the_wheel_tasks_return_and_give_the_notebooks_rows(volume, call, volumes, sandbox, notebook_run):
    """Where the executors' Python cannot see the Volume, Spark carries the bytes."""
    if "sandboxed" in volume and not sandbox:
        pytest.skip("unshare cannot make a mount namespace here")
    for task in bundle_tasks("from_config", volumes / volume):
        assert call(workspace.run_wheel_task, task["python_wheel_task"]) == []
    assert all_rows(ss.load(volumes / volume / "translate")) == all_rows(notebook_run[0])


def test_the_daily_job_drops_the_rows_of_other_days_and_fails_a_day_of_repeats(call, volumes, notebook_run):
    """In the Volume that the executors cannot see, if there is a way to hide one."""
    volume = volumes / "sandboxed/daily"
    notebook_run[0].vocab().save(volume / "vocab.model")

    def run(day, pairs):
        records = (json.dumps({"source": source, "target": target}) for source, target in pairs)
        write_lines(volume / f"raw/{day}/a.jsonl", records)
        task = bundle_tasks("daily", volume)[0]["python_wheel_task"]
        task["parameters"] = [each.replace("{{job.parameters.day}}", day) for each in task["parameters"]]
        assert call(workspace.run_wheel_task, task) == []

    run("1", PAIRS[:200])
    run("2", PAIRS[150:])
    with pytest.raises(ss.ExpectationError, match="as seen_before"):
        run("3", PAIRS[100:300])
    rows = [row for rows in all_rows(ss.load(volume / "tokens/*")).values() for row in rows]
    examples = sorted((tuple(row["encoder_ids"]), tuple(row["decoder_ids"])) for row in rows)
    assert examples == encoded_by_the_library(volume / "vocab.model")


def test_a_wheel_task_raises_sparkseqs_error_and_leaves_the_session_running(call, volumes):
    task = bundle_tasks("from_config", volumes / "failing")[0]["python_wheel_task"]
    before = call(workspace.evaluate, "spark.session_id")
    for parameters, error, message in [
        ([*task["parameters"], "--set=source_table=missing"], ss.ConfigError, "missing"),
        (["run", "--no-such-flag"], ss.ConfigError, "CONFIG"),
        (["verify", str(volumes / "nothing")], ss.DataError, "nothing"),
    ]:
        with pytest.raises(error, match=message):
            call(workspace.run_wheel_task, task | {"parameters": parameters})
    call(workspace.run_wheel_task, task | {"parameters": ["--help"]})
    assert call(workspace.evaluate, "spark.session_id, spark.range(3).count()") == (before, 3)


def test_a_wheel_task_that_is_first_to_need_the_session_does_not_stop_it(server, volumes):
    task = bundle_tasks("from_config", volumes / "first")[0]["python_wheel_task"]
    task["parameters"].append("--set=source_table=missing")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, workspace.attach, (server, volumes)) as client:
        with pytest.raises(ss.ConfigError, match="missing"):
            client.submit(workspace.run_wheel_task, task).result(PATIENCE)
        assert client.submit(workspace.has_session).result(PATIENCE)


@pytest.mark.parametrize("private", ["input", "output"])
def test_a_path_that_only_the_driver_sees_is_found_at_the_start(private, call, tmp_path):
    write_pairs(tmp_path, PAIRS)
    folders = {"input": tmp_path, "output": tmp_path, private: Path("/proc/self/cwd")}
    code = "import os, sparkseq as ss; os.chdir(cwd); ss.read_text(source).write(out, spark=spark)"
    paths = {"source": folders["input"] / "corpus.en", "out": folders["output"] / "out", "cwd": tmp_path}
    with pytest.raises(ss.ConfigError, match=r"the driver sees /proc/self/cwd/\S+ but an executor does not"):
        call(workspace.evaluate, code, **paths)
    assert not list(tmp_path.glob("out/**/*.parquet"))


@pytest.mark.parametrize(
    "code",
    [
        "spark.range(1).cache()",
        "spark.range(1).persist()",
        "spark.range(1).checkpoint()",
        "spark.range(1).localCheckpoint()",
        "spark.range(1).createGlobalTempView('view')",
        "spark.range(1).rdd",
        "spark.sparkContext",
        "spark.catalog.cacheTable('pairs')",
        "spark.sql('cache table pairs')",
        "spark.sql('SET spark.sql.adaptive.enabled = false')",
        "spark.conf.set('spark.sql.execution.arrow.maxRecordsPerBatch', 10)",
        "spark.conf.get('spark.master', None)",
    ],
)
def test_the_guard_refuses(code, call):
    with pytest.raises(Refused, match="not supported on serverless"):
        call(workspace.evaluate, code)


def test_the_guard_allows_listed_settings(call):
    key = "spark.sql.shuffle.partitions"
    assert call(workspace.evaluate, "spark.conf.set(key, 3); spark.conf.get(key)", key=key) == "3"
