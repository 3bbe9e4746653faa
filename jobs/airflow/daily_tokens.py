"""Trains a vocabulary once, then tokenizes each day's new rows with it, verifies them and marks an Asset.

Airflow's own Python does not need sparkseq. Its workers need `spark-submit`, `sparkseq` and their
`python3` first on the PATH, and a Spark connection called `spark_default`. Environment variables:

- `SPARKSEQ_DATA`: the folder that holds `seed/` and `raw/DAY/`, and gets `vocab.model` and `tokens/DAY/`
- `SPARKSEQ_VOCAB_SIZE`: 8000 by default
- `SPARKSEQ_ARCHIVE`: what `sparkseq pack-env` wrote, for executors that lack sparkseq
"""

import json
import os
import re
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, task
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException

HERE = Path(__file__).resolve().parent
DATA = os.environ.get("SPARKSEQ_DATA", "/data/sparkseq")
VOCAB_SIZE = os.environ.get("SPARKSEQ_VOCAB_SIZE", "8000")
ARCHIVE = os.environ.get("SPARKSEQ_ARCHIVE")

VOCAB = f"{DATA}/vocab.model"
TOKENS = Asset("sparkseq_tokens")
DAY = "{{ day_of(dag_run) }}"
HOPELESS = (2, 3, 4)  # exit codes that no retry mends: a bad config, bad data, a missed expectation


def day_of(dag_run):
    """A run that was triggered without a logical date takes the last whole day."""
    return (dag_run.logical_date or dag_run.run_after - timedelta(days=1)).strftime("%Y-%m-%d")


def skip_if_trained(context):
    """Saves starting Spark. For a URI, `--keep` does the skipping."""
    if os.path.exists(VOCAB):
        raise AirflowSkipException(f"{VOCAB} exists")


class SparkseqSubmit(SparkSubmitOperator):
    def __init__(self, **options):
        if ARCHIVE:
            options["archives"] = f"{ARCHIVE}#environment"
            options["conf"] = {
                "spark.pyspark.python": "./environment/bin/python",
                "spark.pyspark.driver.python": "python3",
                **options.get("conf", {}),
            }
        super().__init__(**options)

    def execute(self, context):
        try:
            return super().execute(context)
        except AirflowException as error:
            code = re.search(r"Error code is: (\d+)", str(error))
            if code and int(code[1]) in HOPELESS:
                raise AirflowFailException(str(error)) from None
            raise


with DAG(
    "sparkseq_daily_tokens",
    # A day runs once it has ended, and the logical date is its start.
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2026, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    default_args={"retries": 2},
    user_defined_macros={"day_of": day_of},
    doc_md=__doc__,
) as dag:
    train_vocab = SparkseqSubmit(
        task_id="train_vocab",
        name="sparkseq vocabulary",
        application=str(HERE.parent / "train_vocab.py"),
        application_args=[
            str(HERE / "vocab.yaml"),
            f"--set=data={DATA}",
            f"--set=vocab_size={VOCAB_SIZE}",
            f"--to={VOCAB}",
            f"--work-dir={DATA}/scratch",
            "--keep",
        ],
        pre_execute=skip_if_trained,
        max_active_tis_per_dag=1,  # in a backfill, the other days wait for the first and then skip
    )
    tokenize = SparkseqSubmit(
        task_id="tokenize",
        name=f"sparkseq {DAY}",
        application=str(HERE.parent / "run_pipeline.py"),
        application_args=[str(HERE / "day.yaml"), f"--set=data={DATA}", f"--set=day={DAY}"],
        trigger_rule="none_failed",
        max_active_tis_per_dag=1,  # a day drops the rows of the others, so it must see them finished
    )

    @task(outlets=[TOKENS])
    def verify(day, outlet_events=None):
        path = f"{DATA}/tokens/{day}"
        done = subprocess.run(["sparkseq", "verify", path, "--json"], capture_output=True, text=True)
        if done.returncode:
            raise (AirflowFailException if done.returncode in HOPELESS else RuntimeError)(done.stderr)
        outlet_events[TOKENS].extra = {"day": day, "path": path, **json.loads(done.stdout)}

    train_vocab >> tokenize >> verify(DAY)
