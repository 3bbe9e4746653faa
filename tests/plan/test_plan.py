import subprocess
import sys
from dataclasses import dataclass

import pytest

import sparkseq as ss


@dataclass(frozen=True, kw_only=True)
class Shout(ss.Op):
    column: str = "text"
    times: int = 1

    def apply(self, df):
        return df


def pairs():
    return ss.merge(encoder=[ss.read_text("a.en")], decoder=[ss.read_text("a.de")])


def tokens(source=None):
    return (source or ss.read_text("a")).train_vocab(vocab_size=500, extra_ids=9).tokenize()


def test_orders_that_are_sound_are_accepted():
    assert "span_corrupt" in tokens(ss.read_jsonl("a")).span_corrupt().explain()
    assert "window" in ss.merge(encoder=[tokens().window(4)], decoder=[ss.read_text("b")]).explain()


def test_classes_of_one_name_are_different_ops():
    def made():
        class Same(ss.Op):
            def apply(self, df):
                return df

        return Same()

    first = made()
    assert pairs().then(first) == pairs().then(first) != pairs().then(made())


def test_a_pipeline_is_a_value():
    start = pairs()
    longer = start.dedup()
    assert start == pairs() != longer
    assert len({longer, pairs().dedup(loose=False), pairs().dedup(loose=True)}) == 2
    assert ss.read_text("a") == ss.read_text(path=["a"])


def test_building_and_explaining_import_no_pyspark():
    program = (
        "import sys, sparkseq as ss;"
        "ss.read_text('a').dedup().split(test=.1).train_vocab(vocab_size=500).tokenize().pack(length=8).explain();"
        "sys.exit('pyspark' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pairs().dedup(lose=True), "dedup: unknown option 'lose'. Did you mean 'loose'?"),
        (lambda: pairs().dedup(loose="yes"), "option 'loose' must be true or false, but is 'yes'"),
        (lambda: pairs().dedup(columns=["encoder", False]), "holds False. In YAML, put quotes"),
        (lambda: pairs().dedup(columns=["encodr"]), "no column 'encodr'. Did you mean 'encoder'?"),
        (lambda: pairs().dedup(True), "give options by name"),
        (lambda: pairs().split(test=0.1).dedup(splits=["tset"]), "no split 'tset'"),
        (lambda: pairs().split(), "nothing to hold out"),
        (lambda: pairs().split(test=100), "For a count, use 'test_rows'"),
        (lambda: pairs().split(test=0.5, validation=0.5), "nothing is left"),
        (lambda: pairs().split(test=0.1, test_rows=5), "not both"),
        (lambda: pairs().split(test=float("nan")), "must be a number"),
        (lambda: pairs().train_vocab(vocab_size=500).split(test=0.1), "trained on held-out rows"),
        (lambda: pairs().swap(both=True).split(test=0.1, by="encoder"), "parts a pair from its mirror"),
        (lambda: ss.mix(nodes=[pairs(), pairs().swap()], temperature=2).dedup(), "cannot come after mix"),
        (
            lambda: ss.mix(nodes=[pairs(), pairs().swap()], temperature=2).split(test=0.1),
            "cannot come after mix",
        ),
        (lambda: tokens().compute("split", "'test'"), "trained on held-out rows"),
        (lambda: tokens().pack(8).compute("text_ids", "array(1)"), "pack"),
        (lambda: ss.read_text(), "missing option 'path'"),
        (lambda: ss.read_text("a", unit="lines"), "Did you mean 'line'?"),
        (lambda: ss.read_text("a", encoding="utf-9"), "unknown encoding"),
        (lambda: ss.merge(encoder=["en"], decoder=[pairs()]), "must be a list .each a node."),
        (lambda: ss.merge(encoder=[pairs()], decoder=[pairs()], type="zip"), "one of seq2seq"),
        (
            lambda: ss.merge(encoder=[ss.read_table("t", columns=["text"])], decoder=[ss.read_text("a")]),
            "no order",
        ),
        (
            lambda: ss.merge(encoder=[ss.read_text("a")], decoder=[ss.read_text("b")], key="id"),
            "no column 'id'",
        ),
        (lambda: ss.concat([pairs(), ss.read_text("a")]), "input 2 has no column 'encoder'"),
        (lambda: pairs()["text"], "no column 'text'"),
        (lambda: pairs().then(Shout), "expected an instance"),
        (lambda: Shout(times="2"), "must be a whole number"),
        (lambda: ss.then(Shout()), "first step is a source"),
        (lambda: pairs().write("out", shufle=False), "Did you mean 'shuffle'?"),
        (lambda: pairs().vocab(), "has no vocabulary 'shared'"),
        (lambda: pairs().iterator(0), "num_epochs"),
    ],
)
def test_mistakes_are_found_as_the_plan_is_built(build, message):
    with pytest.raises(ss.ConfigError, match=message):
        build()


def test_a_side_that_drops_and_multiplies_cannot_pair_by_position():
    side = ss.read_jsonl("a", columns={"text": "parts"}).explode("text").filter_length(unit="chars", max=9)
    with pytest.raises(ss.ConfigError, match="may no longer line up"):
        ss.merge(encoder=[side], decoder=[ss.read_text("b")])


def test_a_vocabulary_is_known_by_what_it_was_trained_on():
    def trained(path):
        return ss.read_text(path).train_vocab(vocab_size=500)

    assert "used 2 times" in ss.concat([trained("a"), trained("a")]).explain()
    with pytest.raises(ss.ConfigError, match="two different vocabularies"):
        ss.concat([trained("a"), trained("b")])


def test_an_op_that_hides_its_options_is_refused():
    class Hidden(ss.Op):
        times: int = 2

        def apply(self, df):
            return df

    with pytest.raises(ss.ConfigError, match="must be a @dataclass"):
        pairs().then(Hidden())


def test_explain_shows_the_tree_the_physical_steps_and_a_shared_node():
    shared = ss.read_text("a").normalize()
    text = (
        ss.merge(encoder=[shared], decoder=[shared.dedup()])
        .train_vocab(vocab_size=500)
        .tokenize()
        .pack(8)
        .explain()
    )
    assert "read_text (used 2 times: computed once, and staged)" in text
    assert "read_text (see above)" in text
    assert "hash join on position" in text
    assert "in the same UDF" in text
    assert "compiled depth-first: read_text, dedup, merge" in text


def test_yaml_round_trip(tmp_path):
    table = ss.read_csv("t.csv", columns={"no": "007", "b": "${x}"})
    shared = ss.read_text(["a b.txt", "1e3"]).then(Shout(times=2))
    merged = ss.merge(
        encoder=[table["no"], shared["text"]], decoder=[table["b"], shared.dedup()], batch_size=4
    )
    plan = ss.concat([merged.assign_split("test"), merged]).dedup(loose=True)
    (tmp_path / "plan.yaml").write_text(plan.to_yaml())
    assert ss.from_yaml(tmp_path / "plan.yaml") == plan


def test_a_deeply_shared_plan_is_walked_once():
    plan = ss.read_text("a")
    for _ in range(60):
        plan = ss.concat([plan, plan])
    assert plan.explain().count("read_text {") == 1


def test_a_notebook_shows_options_as_text():
    assert "&lt;script&gt;" in ss.read_text("<script>")._repr_html_()
