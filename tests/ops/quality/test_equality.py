"""Different things are never taken as equal."""

import json

import pytest

import sparkseq as ss
from tests.ops.running import table
from tests.support.pipelines import paired, source

DIFFERENT = [
    ("It costs 1.5 euros", "It costs 15 euros"),
    ("-40", "40"),
    ("8*2", "8-2"),
    ("Simplify 3x - 2", "Simplify 3x / 2"),
    ("Expand 12 - x", "Expand 12 * x"),
    ("r = -.5", "r = .5"),
    ("net -$5", "net $5"),
    ("It is -\u200e5 degrees", "It is 5 degrees"),
    ("EPS was -$.50", "EPS was $.50"),
    ("Saldo: -€ 40", "Saldo: € 40"),
    ("total -R$ 40", "total R$ 40"),
    ("owed -US$40", "owed US$40"),
    ("rate 1e-5", "rate 1e5"),
    ("x*2", "x/2"),
    ("a != b", "a = b"),
    ("up 7%", "up 7"),
    ("rooms 3 4", "rooms 34"),
    ("气温-6度", "气温6度"),
    ("I like C#", "I like C"),
    ("Simplify -x + 2", "Simplify x + 2"),
    ("x - 3 = 5", "x 3 = 5"),
    ("Solve x-y=2", "Solve x/y=2"),
    ("Expand -(x+1)", "Expand (x+1)"),
    ("高さは三・五メートル", "高さは三五メートル"),
    ("Compute -(-3)", "Compute (-3)"),
    ("Solve x² - y² = 9", "Solve x²/y² = 9"),
    ("x₁ - x₂ = 4", "x₁/x₂ = 4"),
    ("Löse X*Y=2", "Löse X–Y=2"),
    ("2*(x+1)", "2*x+1"),
    ("in [0, 1)", "in (0, 1]"),
    ("What is $5 - $3?", "What is $5 / $3?"),
    ("So -(3 + 4)", "So (3 + 4)"),
    ("1, 200 items", "1,200 items"),
    ("1. 5 apples", "1.5 apples"),
    ("x = -√2", "x = √2"),
    ("It tends to -∞", "It tends to ∞"),
    ("θ = -π/2", "θ = π/2"),
    ("α-β=0", "α/β=0"),
    (r"So $-\frac{1}{2}$", r"So $\frac{1}{2}$"),
]
ALIKE = [
    ("COVID-19 is over.", "covid 19 is over"),
    ("pages 3–9", "Pages 3 - 9!"),
    ("Hi, you", "hi you"),
    ("June 5, 2019", "june 5 ,  2019"),
    ("-Πώς είσαι;", "πώς είσαι"),
    ("I won 5!", "I won 5."),
    ("In 2019 - a year", "In 2019, a year"),
    ("an F-16, x-ray", "an F16, X ray"),
    ("Disney+ - a service", "Disney+: a service"),
    ("men (n = 30), a few", "men [n=30]; a few"),
    ("f(x)=2x-y", "f ( x ) = 2 x - y"),
]


def test_numbers_count_and_other_punctuation_does_not(spark, tmp_path):
    first, second = zip(*DIFFERENT, *ALIKE, strict=True)
    kept = [text for _, text in DIFFERENT]
    both = source(tmp_path / "both", [*first, *second, ":)", ":("])
    assert [row["text"] for row in both.dedup(loose=True).iterator()] == [*first, *kept, ":)", ":("]
    against = source(tmp_path / "a", second).decontaminate(against=[source(tmp_path / "b", first)])
    assert [row["text"] for row in against.iterator()] == kept
    assert [row["decoder"] for row in paired(tmp_path, first, second).filter_pairs().iterator()] == kept


def test_a_run_of_words_keeps_its_numbers(spark, tmp_path):
    train = source(tmp_path / "a", ["so it is 40 now", "so it is -40 now", "take 8*2 here", "take 8-2 here"])
    plan = train.decontaminate(against=[source(tmp_path / "b", ["it is -40", "take 8-2"])], ngram=3)
    assert [row["text"] for row in plan.iterator()] == ["so it is 40 now", "take 8*2 here"]


def test_a_run_of_words_keeps_every_kind_of_sign(spark, tmp_path):
    signed = ["is -.5", "is -$5", "is 1e-5"]
    unsigned = ["so is .5", "so is $5", "so is 1e 5"]
    train = source(tmp_path / "a", [*unsigned, *(f"so {text}" for text in signed)])
    plan = train.decontaminate(against=[source(tmp_path / "b", [*signed[:2], "1e-5"])], ngram=2)
    assert [row["text"] for row in plan.iterator()] == unsigned


def test_rows_without_a_key_are_not_dropped_in_silence(spark, tmp_path, caplog):
    urls = [None, None, "", "", "x", "x"]
    path = tmp_path / "a"
    path.write_text("".join(json.dumps({"text": f"t{n}", "url": url}) + "\n" for n, url in enumerate(urls)))
    assert [row["text"] for row in ss.read_jsonl(path).dedup(columns="url").iterator()] == ["t0", "t2", "t4"]
    assert f"in 2 rows, first at {path}:2, 'columns' holds nothing" in caplog.text


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("array<string>", [["a", None], [None, "a"], ["a"], [], None, [None]]),
        ("array<array<int>>", [[[1], [2]], [[1, 2]], [[1, 2], []]]),
        ("struct<a: int, b: int>", [(1, None), (None, 1), (None, None), None]),
        ("map<string, int>", [{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": None}, {}, None]),
    ],
)
def test_nested_keys(spark, kind, values):
    again = [dict(reversed(value.items())) if isinstance(value, dict) else value for value in values]
    rows = table(spark, f"key {kind}", [(value,) for value in [*values, *again]])
    plan = rows.dedup(columns="key").split(test=0.5, by="key")
    assert [row["id"] for row in plan.iterator()] == list(range(len(values)))


def talk(*turns, system="Be brief."):
    said = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    return {"messages": [{"role": "system", "content": system}, *said]}


def conversations(path, talks):
    path.write_text("".join(json.dumps({"n": n, **each}) + "\n" for n, each in enumerate(talks)))
    return ss.read_jsonl(path)


def test_dedup_of_conversations(spark, tmp_path):
    talks = [
        talk("a b", "c"),
        talk("a", "b c"),
        talk("a b", "c"),
        talk("A b!", "c"),
        talk("a b", "c", system=""),
    ]
    rows = conversations(tmp_path / "a", talks)
    assert [row["n"] for row in rows.dedup().iterator()] == [0, 1, 3, 4]
    assert [row["n"] for row in rows.dedup(loose=True).iterator()] == [0, 1, 4]


def test_split_keeps_conversations_that_open_alike_together(spark, tmp_path):
    talks = [talk(f"Question {n // 2}{'?' * (n % 2)}", f"answer {n}", system=f"s{n}") for n in range(80)]
    splits = [row["split"] for row in conversations(tmp_path / "a", talks).split(test=0.4).iterator()]
    assert splits[::2] == splits[1::2] and set(splits) == {"train", "test"}


def test_decontaminate_knows_a_conversation_by_its_opening(spark, tmp_path):
    test = conversations(tmp_path / "t", [talk("Why is it blue?", "light is scattered more", "Thanks")])
    talks = [
        talk("why is it blue", "No idea", system="Other"),
        talk("Hello", "Hi", "Why is it blue?", "Physics"),
        talk("Thanks", "Welcome"),
        talk("Tell me", "Blue light is scattered more than red"),
    ]
    train = conversations(tmp_path / "a", talks)
    assert [row["n"] for row in train.decontaminate(against=[test]).iterator()] == [2, 3]
    assert [row["n"] for row in train.decontaminate(against=[test], ngram=4).iterator()] == [2]


def test_rows_without_a_key_are_not_split_as_one_group_in_silence(spark, caplog):
    rows = [("a", "x"), ("b", None), ("c", None)]
    list(table(spark, "text string, url string", rows).split(test=0.5, by="url").iterator(spark=spark))
    assert "in 2 rows" in caplog.text and "'by' is null" in caplog.text


@pytest.mark.parametrize(("columns", "rows"), [(None, 1), (["text"], 1), (["text", "hypothesis"], 2)])
def test_a_text_that_is_used_later_is_not_ignored_in_silence(spark, caplog, columns, rows):
    plan = table(spark, "text string, hypothesis string, url string", [("a", "b", "x"), ("a", "c", "y")])
    plan = plan.dedup(columns=columns).format(column="text", template="{text} {hypothesis}")
    assert len(list(plan.iterator(spark=spark))) == rows and "'url'" not in caplog.text
    assert ("even if they differ in 'hypothesis'" in caplog.text) == (not columns)


def test_a_copy_that_would_pass_a_later_filter_is_not_lost_in_silence(spark, caplog):
    rows = table(spark, "text string, good boolean", [("a", False), ("a", True), ("b", True)])
    assert len(list(rows.where("good").dedup().iterator(spark=spark))) == 2 and not caplog.text
    list(rows.dedup().where("good").iterator(spark=spark))
    assert "even if they differ in 'good'" in caplog.text


@pytest.mark.parametrize("size", [{"test": 0.1}, {"test_rows": 30}])
def test_a_group_that_takes_over_a_split_gets_a_warning(spark, caplog, size):
    def held_out(keys):
        rows = table(spark, "text string, url string", [(str(n), key) for n, key in enumerate(keys)])
        return [
            row["url"] for row in rows.split(by="url", **size).iterator(spark=spark) if row["split"] == "test"
        ]

    keys = [f"page{n}" for n in range(300)]
    first = held_out(keys)
    assert not caplog.text
    assert max(len(held_out([key] * 100 + keys[100:])) for key in first[:2]) >= 100
    assert "where about 30 were asked for" in caplog.text


@pytest.mark.parametrize(
    ("later", "is_used"),
    [
        (lambda rows: rows.dedup().select({"encoder": "text", "decoder": "summary"}), True),
        (lambda rows: rows.dedup().compute("end", "upper(summary)").compute("text", "text || end"), True),
        (lambda rows: ss.merge(encoder=[rows.dedup()["text"]], decoder=[rows.dedup()["summary"]]), True),
        (lambda rows: rows.near_dedup().format("text", "{text} {summary}"), True),
        (lambda rows: rows.dedup().compute("size", "length(summary)").select(["text", "summary"]), False),
    ],
)
def test_a_second_text_is_followed_under_any_name(spark, caplog, later, is_used):
    rows = table(spark, "text string, summary string", [("one two three", "a"), ("one two three", "b")])
    assert len(list(later(rows).iterator(spark=spark))) == 1
    assert ("differ in 'summary'" in caplog.text) == is_used


def test_conversations_that_differ_in_their_reasoning_are_no_near_duplicates(spark, tmp_path):
    traces = [" ".join(f"{word}{n}" for n in range(40)) for word in "aab"]
    turns = [
        [
            {"role": "user", "content": "2+2"},
            {"role": "assistant", "content": "4", "reasoning_content": trace},
        ]
        for trace in traces
    ]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"messages": each}) + "\n" for each in turns))
    assert len(list(ss.read_chat(tmp_path / "a.jsonl").near_dedup().iterator(spark=spark))) == 2


@pytest.mark.parametrize(
    "spelled",
    [
        lambda call, number: {"tool_calls": [{"id": f"call{number}", "function": call}]},
        lambda call, _: {"tool_calls": [{**call, "arguments": json.dumps(call["arguments"])}]},
        lambda call, _: {"function_call": call},
    ],
)
def test_conversations_that_differ_in_their_calls_are_no_near_duplicates(spark, tmp_path, spelled):
    with (tmp_path / "a.jsonl").open("w") as file:
        for number, (name, word) in enumerate(["xa", "xa", "xb", "ya"]):
            call = {"name": name, "arguments": {"code": " ".join(f"{word}{n}" for n in range(8))}}
            turns = [{"role": "user", "content": "Mend it"}, {"role": "assistant", **spelled(call, number)}]
            print(json.dumps({"messages": turns}), file=file)
    assert len(list(ss.read_chat(tmp_path / "a.jsonl").near_dedup().iterator(spark=spark))) == 3


@pytest.mark.parametrize("columns", [None, ["question", "text"]])
def test_a_question_that_decontaminate_does_not_compare_is_named(spark, caplog, columns):
    rows = table(spark, "question string, text string", [("Why?", "Because."), ("How?", "So.")])
    clean = rows.decontaminate(against=[table(spark, "text string", [("why",)])], columns=columns)
    kept = list(clean.format("text", "{question} {text}").iterator(spark=spark))
    assert (len(kept), "'question' is not compared" in caplog.text) == ((1, False) if columns else (2, True))


def test_a_tag_that_hides_copies_from_decontaminate_is_warned_of(spark, caplog):
    rows, held = (table(spark, "text string", [(each,) for each in texts]) for texts in ("ab", "a"))
    tag = {"column": "text", "template": "say: {text}"}
    for plan in (
        rows.decontaminate(against=[held]).format(**tag),
        rows.format(**tag).decontaminate(against=[held.format(**tag)]),
    ):
        assert len(list(plan.iterator(spark=spark))) == 1 and "has added to" not in caplog.text
    list(rows.format(**tag).decontaminate(against=[held]).iterator(spark=spark))
    assert "format has added to 'text'" in caplog.text
