"""The command line as a newcomer meets it: on published corpora, and as a process of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import sparkseq as ss
from tests.conftest import ROOT

RUN = ["run", str(ROOT / "conf/translate.yaml"), "--set", f"data={ROOT / 'examples/data'}"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "examples"), [("tico19", 2100), ("pairs/gsm8k/test.jsonl", 1319), ("pairs/mts-dialog", 1301)]
)
def test_init_run_show_and_a_first_batch(cli, spark, corpora, source, examples):
    Path("job.yaml").write_text(cli("init", corpora / source).out, "utf-8")
    summary = json.loads(cli("run", "job.yaml", "--json").out)
    assert 0.95 * examples < sum(split["examples"] for split in summary["splits"].values()) <= examples
    assert summary["vocabs"]["shared"] >= 2000
    assert f"from {corpora / source}" in cli("show", summary["path"]).out
    batch = next(iter(ss.load(summary["path"]).batches("train", batch_size=8, layout="hf")))
    assert len(batch["input_ids"]) == len(batch["labels"]) == 8


def test_without_java_one_line_says_how_to_install_it(tmp_path):
    pytest.importorskip("pyspark")
    if Path(sys.prefix, "jvm").exists():
        pytest.skip("this environment has a Java of its own")
    done = subprocess.run(
        [sys.executable, ROOT / "jobs/run_pipeline.py", *RUN[1:]],
        env={"PATH": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "Java 17" in done.stderr.splitlines()[-2]
    assert "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_ctrl_c_stops_spark_and_publishes_nothing(tmp_path):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    with subprocess.Popen(
        [sys.executable, "-m", "sparkseq", *RUN, "--master", "local[1]"],
        env=inherited,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job inherits it ignored
    ) as process:
        stages = [process.stderr.readline() for _ in range(4)]
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        rest = process.stderr.read()
    assert process.returncode == 130, [*stages, rest]
    assert rest.endswith("Interrupted.\n")
    assert "Traceback" not in rest
    assert not (tmp_path / "out/translate/manifest.json").exists()
