"""Runs the code of the README, and of the pages on pipelines and contributing."""

import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.plan.node import Node
from tests.conftest import ROOT
from tests.support.pipelines import source
from tests.support.processes import user_environment


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def test_every_block_of_the_readme_has_a_test():
    assert re.findall(r"```(\w+)", (ROOT / "README.md").read_text("utf-8")) == [
        "sh",
        "sh",
        "python",
        "yaml",
        "python",
    ]


@pytest.mark.slow
def test_the_first_two_commands(tmp_path):
    if sys.prefix != str(ROOT / ".venv"):
        pytest.skip("the scripts would install into another environment")
    example, test = (shlex.split(line, comments=True) for line in blocks("README.md", "sh")[0].splitlines())
    for command, expected in ((example, "corpus.en:"), ([*test, "tests/plan"], " passed")):
        done = subprocess.run(command, cwd=ROOT, env=user_environment(), capture_output=True, text=True)
        assert done.returncode == 0 and expected in done.stdout, done.stdout + done.stderr


def test_init_run_and_show(spark, checkout, capsys):
    for line in blocks("README.md", "sh")[1].splitlines():
        command, _, target = line.partition(" > ")
        program, *arguments = shlex.split(command)
        with open(target or "printed", "w", encoding="utf-8") as file, redirect_stdout(file):
            assert (program, main(arguments)) == ("sparkseq", 0), capsys.readouterr().err
    assert "corpus.en:" in Path("printed").read_text("utf-8")


def test_the_yaml_and_the_python_are_one_pipeline(spark, checkout, capsys):
    exec(blocks("README.md", "python")[1], {})
    assert capsys.readouterr().out.startswith("(32, 128)")
    Path("job.yaml").write_text(*blocks("README.md", "yaml"))
    assert ss.run("job.yaml")["status"] == "up to date"


@pytest.mark.slow
def test_the_chat_example(spark, checkout, tmp_path, monkeypatch):
    pytest.importorskip("datasets")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    exec(blocks("README.md", "python")[0], names := {})
    rows, collate = names["for_trainer"].values()
    labels = collate([rows[0]])["labels"]
    assert 0 < (labels != -100).sum() < labels.numel() / 2


def test_an_op_of_your_own(spark, checkout):
    assert any(character.isdigit() for character in Path("examples/data/corpus.en").read_text("utf-8"))
    exec(*blocks("docs/pipelines.md", "python"), {"__name__": "__main__"})


def test_the_op_of_the_contributors_tour(spark, tmp_path):
    names = {"__name__": "__main__"}
    exec(*blocks("docs/contributing.md", "python"), names)
    plan = ss.Pipeline(Node(names["DropShouting"](), source(tmp_path / "a", ["HEY", "hey", "42"])._node))
    assert [row["text"] for row in plan.iterator()] == ["hey", "42"]


@pytest.mark.slow
def test_the_examples_of_scores_and_near_duplicates(spark, checkout):
    scores, budget = blocks("docs/scores.md", "python")
    exec(scores, names := {"__name__": "__main__"})
    assert len(list(names["best"].iterator())) == 207
    exec(budget, names)
    dataset = names["mixed"].write("out/mixed")
    essays = [len(row["text_ids"]) for row in dataset.rows() if row["source"] == "essays"]
    assert 0 <= 4000 - sum(essays) < max(essays) and len(dataset.manifest["notes"]) >= 2
    assert "share_missed" not in dataset.manifest["warning_codes"]
    Path("job.yaml").write_text(*blocks("docs/duplicates.md", "yaml"))
    assert ss.run("job.yaml")["ledger"][-1]["dropped"]["near_duplicate"] > 0


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                titles = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.M)
                slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"
