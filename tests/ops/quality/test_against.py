"""dedup and decontaminate against earlier datasets, and with more hits than can be broadcast."""

import contextlib
import io
import re
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.engine import step
from sparkseq.engine.execute import staging
from tests.engine.outputs.test_write import settings
from tests.ops.running import ledger, table, values
from tests.support.pipelines import assert_balances, made_up_pairs, paired, pairs_of, source

STORED = Path(__file__).parents[2] / "stored"
VOCAB, TALKS = str(STORED / "format_1"), STORED / "format_2"


def test_three_nights_with_only_ids_kept_and_the_first_again(spark, tmp_path):
    pairs = list(zip(*made_up_pairs(90), strict=True))
    # The vocabulary folds runs of spaces, so these two have the same ids.
    folded, unfolded = ("fine  day", "schön"), (" fine day", "schön")
    crossed = (pairs[0][0], pairs[1][1])
    nights = {1: [*pairs[:40], folded], 2: [*pairs[30:60], pairs[30], pairs[50], unfolded, crossed], 3: pairs}

    def run(day):
        before = ss.read_dataset(tmp_path / "out/day=*", allow_empty=True)
        plan = plans[day].dedup(against=[before]).split(test=0.2).tokenize(vocab=VOCAB)
        return plan.pack(1000 + day).write(tmp_path / f"out/day={day}", overwrite=True)

    def lines(dataset):
        splits = dataset.manifest["splits"].items()
        return sorted(
            o["line"] for name, s in splits for n in range(s["rows"]) for o in dataset.trace(name, n)
        )

    plans = {day: paired(tmp_path / str(day), *zip(*rows, strict=True)) for day, rows in nights.items()}
    first, second, third = map(run, nights)
    assert lines(first) == list(range(1, 42))
    assert lines(second) == [*range(11, 31), 34]
    assert ledger(second, "dedup")[0]["dropped"] == {"duplicate": 1, "seen_before": 12}
    assert [row["line"] for row in second.dropped("seen_before")] == [*range(1, 11), 31, 33]
    assert lines(third) == list(range(61, 91))
    # The earlier days' input files do not pile up in each later day's table of them.
    assert f"{tmp_path}/1/a.en" not in [file.path for file in third._stores[0].sources.files()]
    assert_balances(third)
    assert lines(run(1)) == lines(first)
    assert run(3).manifest["attempt"] == third.manifest["attempt"]


def test_text_meets_ids_loosely_joined_or_by_runs_of_words(spark, tmp_path):
    old = [("Is it \ufb01ne? ", "Yes, it is."), ("one two three four five", "x"), ("cut " * 50, "y")]
    plan = paired(tmp_path / "old", *zip(*old, strict=True)).tokenize(vocab=str(TALKS), joined=True)
    plan.truncate(length=30).pad(32, side="left", value=0).write(tmp_path / "joined")
    before = ss.read_dataset(tmp_path / "joined")
    new = [
        old[0],
        ("ONE two three four five!", "X"),
        ("so two three four", "z"),
        ("yes it is", "w"),
        ("a", "b"),
    ]
    today = paired(tmp_path / "new", *zip(*new, strict=True))
    plan = today.dedup(against=[before]).dedup(against=[before], loose=True)
    plan = plan.decontaminate(against=[before], ngram=3)
    dataset = ss.concat([plan, today.assign_split("test").dedup(against=[before])]).write(tmp_path / "out")
    assert pairs_of(dataset.rows()) == new[-1:] and pairs_of(dataset.rows("test")) == new
    dropped = [entry["dropped"] for entry in dataset.manifest["ledger"] if entry["dropped"]]
    assert dropped == [{"seen_before": 1}, {"seen_before": 1}, {"overlap": 2}]
    assert "not_comparable" in dataset.manifest["warning_codes"]


def test_conversations_meet_ids_and_their_masks_after_tokenize_chat(spark, tmp_path):
    talks, before = ss.read_chat(STORED / "input/talks.jsonl"), ss.read_dataset(TALKS)
    ids = ss.concat([talks.tokenize_chat(vocab=str(TALKS), train_on=on) for on in ("assistant", "all")])
    dataset = ids.dedup(against=[before], splits=["train", "test"]).write(tmp_path / "out")
    assert ledger(dataset, "dedup")[0]["dropped"] == {"seen_before": 12}
    assert len(values(dataset, "train", "messages_loss")) == 10
    assert all(min(mask[1:]) == 1 for mask in values(dataset, "train", "messages_loss"))
    for plan in (talks.dedup(against=[before]), talks.decontaminate(against=[before])):
        with pytest.raises(ss.ConfigError, match=r"kept only the ids of its conversations.*keep_text"):
            plan.write(tmp_path / "none")


def test_keys_of_other_widths_and_nulls_meet_in_a_named_column(spark, tmp_path):
    old = table(spark, "number bigint", [(1,), (None,)])
    new = table(spark, "key int, text string", [(1, "a"), (2, "b"), (None, "c"), (2, "d")])
    nothing = ss.read_dataset(tmp_path / "{day}", allow_empty=True).where("day < '9'")
    plan = new.dedup(columns=["key"], against=[old["number"], nothing]).decontaminate(against=[nothing])
    assert [row["text"] for row in plan.iterator()] == ["b"]


def test_what_cannot_be_compared_is_refused_in_the_plan():
    text, pairs = ss.read_text("a"), ss.merge(encoder=[ss.read_text("b")], decoder=[ss.read_text("c")])
    for plan, other, message in [
        (text, pairs, "has no column 'text', only encoder, decoder"),
        (pairs, text["text"], "names one column, but rows are compared by encoder, decoder"),
        (text.tokenize(vocab=VOCAB), text, "Move this step before tokenize"),
        (text, text.tokenize(vocab=VOCAB).pack(8), "is packed"),
    ]:
        with pytest.raises(ss.ConfigError, match=message):
            plan.dedup(against=[other])


@pytest.fixture
def shuffled(spark, monkeypatch):
    """The names of the columns that any stage's query shuffles, where nothing is broadcast by its size."""
    names, store = set(), staging.store

    def watched(run, frame, *args, **kwargs):
        with contextlib.redirect_stdout(io.StringIO()) as plan:
            frame.df.explain("formatted")
        for inputs in re.findall(r"\) Exchange.*\nInput \[\d+\]: \[(.*)\]", plan.getvalue()):
            names.update(re.findall(r"(\w+)#\d+", inputs))
        return store(run, frame, *args, **kwargs)

    monkeypatch.setattr(staging, "store", watched)
    with settings(spark, {"spark.sql.autoBroadcastJoinThreshold": "-1"}):
        yield names


@pytest.mark.tunes_spark
@pytest.mark.parametrize("multiplied", [False, True])
def test_more_hits_than_can_be_broadcast_shuffle_no_text(spark, tmp_path, monkeypatch, shuffled, multiplied):
    texts = [f"w{n * n % 4099}x" for n in range(9000)]
    earlier, held_out = texts[100:400:3], texts[4090:4200:2]
    source(tmp_path / "old", earlier).write(tmp_path / "before")
    monkeypatch.setattr(step, "_MOST_BROADCAST", 10)
    plan = source(tmp_path / "a", texts)
    if multiplied:
        plan = source(tmp_path / "a", map(" ".join, zip(*[iter(texts)] * 3, strict=True)))
        plan = plan.compute("text", "split(text, ' ')").explode("text")
    plan = ss.concat([plan, source(tmp_path / "b", texts[:20] * 2).assign_split("test")])
    plan = plan.dedup(against=[ss.read_dataset(tmp_path / "before")])
    rows = plan.decontaminate(against=[source(tmp_path / "c", held_out)]).to_dataframe().collect()
    gone = {*earlier, *held_out, *texts[:20]}
    assert [row.text for row in rows] == [text for text in dict.fromkeys(texts) if text not in gone] + texts[
        :20
    ] * 2
    assert "word" in shuffled and "text" not in shuffled
