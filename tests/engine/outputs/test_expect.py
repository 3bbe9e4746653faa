"""`output.expect`, `force`, and one partition of a table."""

import json
import logging
import re
from pathlib import Path

import pytest
import yaml

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.config.job import read_job
from sparkseq.engine.outputs import gates
from sparkseq.plan.expect import Expect
from sparkseq.plan.tree import Tree
from tests.dataset.builder import edit_manifest
from tests.support.pipelines import source, write_lines

A, B = ss.read_text("a"), ss.read_text("b")
LONG, SHORT = A.where("length(text) > 9"), A.where("length(text) < 5")


def missed(expect, plan=A, steps=((100, 0),), replaced=None, warnings=(), **rows):
    """`steps` has the rows in, and those dropped, of each step."""
    tree = Tree(plan._node)
    ledger = [
        {
            **{"node": tree.name_of(node), "step": tree.labels[node].step, "op": node.op.op_name()},
            **{"rows_in": came, "dropped": {"why": lost} if lost else {}, "rows_out": came - lost},
        }
        for node, (came, lost) in zip(tree.steps, steps, strict=True)
    ]
    counts = {
        "splits": {name: {"rows": number} for name, number in rows.items()},
        "ledger": ledger,
        "warnings": [f"about {code}" for code in warnings],
        "warning_codes": list(warnings),
    }
    return gates.misses(Expect(**expect), tree, counts, replaced)


def test_min_rows_is_about_train_or_the_named_splits():
    assert missed({"min_rows": 5}, train=5, test=0) == []
    assert missed({"min_rows": 5}, train=4, test=9) == [
        "min_rows: train has 4 rows, and must have at least 5."
    ]
    assert missed({"min_rows": {"train": 1, "test": 2, "dev": 1}}, train=1, test=1) == [
        "min_rows: test has 1 row, and must have at least 2.",
        "min_rows: dev has 0 rows, and must have at least 1.",
    ]


@pytest.mark.parametrize(
    ("plan", "steps", "share", "blamed"),
    [
        (A.filter_length().dedup(), [(100, 10), (90, 0), (90, 20)], 0.3, "dedup: 20 of 90"),
        # 1 line is quarantined and its partner goes; then 9 pairs, which are 18 lines.
        (ss.merge(encoder=[A], decoder=[B]).dedup(), [(100, 1), (100, 0), (199, 1), (99, 9)], 0.1, "dedup"),
        (ss.read_jsonl("a").explode("text").dedup(), [(10, 0), (10, 0), (1000, 250)], 0.25, "dedup"),
        (ss.concat([A, A.normalize()]).dedup(), [(10, 0), (10, 0), (20, 0), (20, 8)], 0.4, "dedup"),
        (A.decontaminate(against=[B.dedup()]), [(10, 0), (900, 0), (900, 800), (10, 2)], 0.2, "decontam"),
        (ss.mix(nodes=[A, B], weights=[1, 1]), [(990, 99), (10, 0), (901, 441)], 0.099, "read_text"),
        (ss.concat([LONG, SHORT]), [(100, 0), (100, 70), (100, 40), (90, 0)], 0.1, "where"),
        (ss.concat([LONG, SHORT]), [(100, 0), (100, 100), (100, 100), (0, 0)], 1, "where"),
        (LONG, [(100, 0), (100, 70)], 0.7, "where"),
    ],
)
def test_the_share_of_the_rows_read_that_is_dropped(plan, steps, share, blamed):
    assert missed({"max_dropped": share}, plan, steps) == []
    (miss,) = missed({"max_dropped": share - 0.001}, plan, steps)
    assert miss.startswith(f"max_dropped: {share:.1%} of the rows read") and blamed in miss


def test_a_figure_is_not_rounded_to_its_bound_and_no_rows_are_no_loss():
    (miss,) = missed({"max_dropped": 0.3}, steps=[(100_000, 30_001)])
    assert "30.001% of the rows read were dropped, and at most 30% may be" in miss
    assert missed({"max_dropped": 0}, steps=[(0, 0)]) == []


def test_max_change_goes_both_ways_and_needs_rows_to_replace():
    sizes = [n for n in range(200) if not missed({"max_change": 0.1}, replaced=100, train=n, test=10)]
    assert sizes == list(range(80, 101))
    assert missed({"max_change": 0}, train=5) == missed({"max_change": 0}, replaced=0, train=5) == []


def test_fail_on_takes_codes_or_all():
    given = ["leak", "empty"]
    assert missed({"fail_on": ["misaligned"]}, warnings=given) == []
    assert missed({"fail_on": ["empty"]}, warnings=given) == ["fail_on: about empty [empty]"]
    assert len(missed({"fail_on": "all"}, warnings=given)) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("min_row: 1", "unknown option 'min_row'. Did you mean 'min_rows'?"),
        ("min_rows: -1", "must be at least 0"),
        ("min_rows: {tset: 1}", "'tset', which the pipeline does not make"),
        ("max_dropped: 30", "For 30%, write 0.3"),
        ("max_change: 10%", "must be a number"),
        ("fail_on: [misalined]", "Did you mean 'misaligned'?"),
    ],
)
def test_a_bad_expectation_is_refused_with_its_line(tmp_path, line, message):
    lines = ["nodes: {a: {read_text: {path: a}}}", "output:", "  path: out", "  expect:", f"    {line}"]
    with pytest.raises(ss.ConfigError, match=rf"job\.yaml:5 .*{re.escape(message)}"):
        read_job(write_lines(tmp_path / "job.yaml", lines))


def test_a_config_gives_expectations_by_variables(tmp_path):
    lines = [
        "nodes: {a: {read_text: {path: a}}}",
        "output: {path: out, expect: {min_rows: {train: '${least}'}, fail_on: all, max_dropped: 1}}",
    ]
    job = read_job(write_lines(tmp_path / "job.yaml", lines), {"least": "1e3"})
    assert job.output.expect == Expect(min_rows={"train": 1000}, fail_on=["all"], max_dropped=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "append", "partition": {"day": "1"}}, "would double its rows"),
        ({"partition": {"day": "1') SELECT 1 --"}}, "A column's name may hold"),
        ({"partition": {"day": ""}}, "A column's name may hold"),
        ({"partition": {}}, "is empty"),
        ({"expect": 5}, "must be a mapping"),
        ({"expect": {"min_rows": {"test": 1}}}, "does not make"),
    ],
)
def test_bad_options_of_a_table(options, message):
    with pytest.raises(ss.ConfigError, match=message):
        A.write_table("t", **options)


def stored(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "_scratch" not in path.parts
    }


def test_a_miss_publishes_nothing_and_a_rerun_is_held_to_tighter_expectations(
    spark, tmp_path, capsys, caplog
):
    out, good = tmp_path / "days/1", [f"line {n}" for n in range(10)]
    plan = source(tmp_path / "a", [*good, good[0]]).dedup().train_vocab(vocab_size=280, model_type="char")

    def run(*flags, **expect):
        output = {"path": str(out), "overwrite": True, "expect": expect}
        (tmp_path / "job.json").write_text(json.dumps(yaml.safe_load(plan.to_yaml()) | {"output": output}))
        return main(["run", str(tmp_path / "job.json"), *flags]), *capsys.readouterr()

    code, _, said = run(min_rows=11)
    assert code == 4 and "train has 10 rows, and must have at least 11" in said
    report = Path(said.split("report is ")[1].strip()).read_text()
    assert "This run was not published" in report and "line 0" in report
    assert not list(out.glob("data/*")) and not (out / "manifest.json").exists()
    (tmp_path / "days/0").symlink_to(Path(__file__).parents[2] / "stored/format_1")
    assert "datasets" not in ss.load(tmp_path / "days/*").manifest and "days/1 is left out" in caplog.text

    first = plan.write(out, expect={"min_rows": 10, "max_dropped": 0.1, "max_change": 0, "fail_on": "all"})
    assert not (out / "failed_report.html").exists()
    before = stored(out)
    code, _, said = run(max_dropped=0.05, max_change=0)
    assert code == 4 and "9.1% of the rows read" in said and "It is up to date" in said
    assert run(min_rows=10)[0] == 0 and stored(out) == before

    with caplog.at_level(logging.INFO, "sparkseq"):
        code, printed, said = run("--force", "--json")
    assert json.loads(printed)["status"] == "written" and "training the vocabulary" in said + caplog.text
    assert ss.load(out).manifest["attempt"] != first.manifest["attempt"]

    before = stored(out)
    thin = source(tmp_path / "b", ["x"] * 9).dedup()
    with pytest.raises(ss.ConfigError, match="already holds a dataset"):
        thin.write(out, force=True)
    with pytest.raises(ss.ExpectationError, match=r"(?s)1 row would replace 10.*90\.0%.*\[most_dropped\]"):
        thin.write(out, overwrite=True, expect={"max_change": 0.5, "fail_on": ["most_dropped"]})
    assert {path: content for path, content in stored(out).items() if "failed" not in path.name} == before


def test_warnings_without_codes_cannot_slip_past_fail_on(spark, tmp_path):
    plan = source(tmp_path / "a", [], allow_empty=True)
    plan.write(tmp_path / "out")
    edit_manifest(tmp_path / "out", lambda manifest: manifest.pop("warning_codes"))
    with pytest.raises(ss.ExpectationError, match=r"\[empty\]"):
        plan.write(tmp_path / "out", expect={"fail_on": ["empty"]})


def test_a_day_of_a_table_is_replaced_and_the_others_stay(spark, tmp_path):
    def write(day, lines, mode="overwrite", **options):
        plan = source(tmp_path / "a", lines, allow_empty=True).compute("n", "length(text)")
        if day == 2:  # the columns in another order, and the day among them
            plan = plan.compute("day", "if(text = 'late', 1, 2)").select(["day", "n", "text"])
        plan.write_table("`days`", mode, partition={"day": day}, **options)

    def rows():
        return sorted(map(tuple, spark.table("days").collect()))

    write(1, ["a", "bb"], "error")
    write(2, ["ccc"], "error")
    write(1, ["a", "bb", "dddd"], expect={"max_change": 0.5})
    write(1, ["other"], "ignore")
    with pytest.raises(ss.ConfigError, match="table `days`, day=2 exists"):
        write(2, ["ccc"], "error")
    with pytest.raises(ss.DataError, match="a row has 1 there"):
        write(2, ["ccc", "late"])
    with pytest.raises(ss.ExpectationError, match="0 rows would replace 3"):
        write(1, [], expect={"max_change": 0.5})
    with pytest.raises(ss.ConfigError, match="is partitioned by day"):
        A.write_table("days", partition={"month": 1})
    assert rows() == [("a", 1, "1"), ("bb", 2, "1"), ("ccc", 3, "2"), ("dddd", 4, "1")]
    write(1, [])
    assert rows() == [("ccc", 3, "2")]
