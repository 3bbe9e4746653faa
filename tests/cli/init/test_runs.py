"""The configs that `init` writes give the rows that the files hold."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkseq as ss
from tests.cli.init.support import DE, EN, PAIRS, objects, plan_of, write

pytestmark = pytest.mark.spark


def decoded(cli, *argv):
    """Each split's examples as text."""
    config = cli("init", *argv).out
    plan_of(re.sub(r"_length: \d+", "_length: 999", config))  # the chosen lengths drop the longest 1%
    cli("run", "job.yaml", "--set", "out=out")
    shown = {
        split: json.loads(cli("show", "out", "--json", "-n", 999, "--split", split).out)["rows"]
        for split in ss.load("out").splits
    }
    return {
        split: {tuple(example["text"].values()) for row in rows for example in row["examples"]}
        for split, rows in shown.items()
    }


def test_splits_come_from_a_field_and_from_names_and_a_prompt_keeps_its_input(cli, spark):
    spelled = ["Train", "dev", None, " valid", "TEST"]
    rows = objects(
        lambda a, b, n: {"instruction": a, "input": b * (n % 2), "output": b, "set": spelled[n % 5]}
    )
    write("c/train.jsonl", map(json.dumps, rows[:35]))
    write("c/test.jsonl", map(json.dumps, rows[35:]))
    expected = {"train": set(), "validation": set(), "test": set()}
    for n, (a, b) in enumerate(PAIRS):
        split = "test" if n >= 35 else ["train", "validation", "train", "validation", "test"][n % 5]
        expected[split].add((f"{a}\n\n{b}" if n % 2 else a, b))
    assert decoded(cli, "c") == expected


@pytest.mark.parametrize("is_flat", [False, True])
def test_squad_gives_every_question_and_no_passage_is_in_two_splits(cli, spark, is_flat):
    def question(n):
        answers = [{"answer_start": 0, "text": DE[n]}, {"answer_start": 1, "text": DE[n] * 2}]
        return {"id": str(n), "question": EN[n], "answers": answers * (n % 10 > 0)}

    paragraphs = [{"context": DE[-1 - p], "qas": [question(3 * p + q) for q in range(3)]} for p in range(60)]
    data = [{"title": "A title", "paragraphs": paragraphs[at : at + 20]} for at in (0, 20, 40)]
    flat = [{"context": each["context"], **asked} for each in paragraphs for asked in each["qas"]]
    found = decoded(
        cli, write("squad.json", map(json.dumps, flat if is_flat else [{"version": "2", "data": data}]))
    )
    answered = {row for rows in found.values() for row in rows if row[1]}
    assert answered == {(f"{EN[n]}\n\n{DE[-1 - n // 3]}", DE[n]) for n in range(180) if n % 10}
    passages = [{prompt.partition("\n\n")[2] for prompt, _ in rows} for rows in found.values()]
    assert all(passages)
    assert sum(map(len, passages)) == 60


def test_code_and_persian_come_back_as_they_were(cli, spark):
    odd = "می\u200cخواهم x² ﬁ\u00a0… 👩\u200d🔬"
    files = {f"src/m{n}.py": f"def f{n}():\n\n    return '{odd}'  \n\t# {EN[n]}\n" for n in range(5)}
    Path("src").mkdir()
    for name, text in {"src/__init__.py": "", **files}.items():
        Path(name).write_text(text, "utf-8")
    assert decoded(cli, "src") == {"train": {(text,) for text in files.values()}}


def test_parquet_as_the_hub_lays_it_out(cli, spark):
    rows = objects(
        lambda a, b, n: {
            "context": [b, b],
            "question": a,
            "answers": {"text": [b] * (n != 1), "answer_start": [n]},
        }
    )
    write("c/README.md", ["# A corpus"])
    Path("c/data").mkdir()
    pq.write_table(pa.Table.from_pylist(rows[:30]), "c/data/train-00000-of-00001.parquet")
    pq.write_table(pa.Table.from_pylist(rows[30:]), "c/data/validation-00000-of-00001.parquet")
    texts = [(f"{a}\n\n{b} {b}", b) for a, b in PAIRS]
    assert decoded(cli, "c") == {"train": {texts[0], *texts[2:30]}, "validation": set(texts[30:])}


def test_shared_passages_stay_together_though_some_records_have_none(cli, spark, caplog):
    rows = (
        {"instruction": EN[n], "context": DE[-1 - n // 4] * (n < 120), "response": DE[n]} for n in range(180)
    )
    found = decoded(cli, write("dolly.jsonl", map(json.dumps, rows)))
    passages = [[prompt.partition("\n\n")[2] for prompt, _ in rows] for rows in found.values()]
    assert sum(len({*each} - {""}) for each in passages) == 30
    assert sum("" in each for each in passages) > 1 and "has rewritten" not in caplog.text
