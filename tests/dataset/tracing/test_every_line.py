"""Whole runs in which the fate of each input line is planned, and then looked up. The text is made up."""

import itertools
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.cli import main
from sparkseq.engine.outputs.cleanup import gc
from sparkseq.kernels.documents.rules import RULES
from tests.kernels.chat.forms import TEMPLATES, tokenizer_json, unmarked
from tests.kernels.chat.running import assistant, user
from tests.kernels.language.tiny_model import write_model
from tests.support.pipelines import made_up_pairs, write_lines

LANGUAGES = {"eng_Latn": ["the"], "deu_Latn": ["haus", "klein"], "ceb_Latn": ["gamay"]}  # other words tie
SHIFTED, EDGE = ("drop_misaligned", "misaligned"), ("where", "or misaligned")


@dataclass(frozen=True, kw_only=True)
class Censor(ss.Op):
    def apply(self, df):
        return df.where("encoder not like 'censored%'")


class Inputs:
    """Files, with what each line is to become: an op and a reason, or None if only chance may drop it."""

    def __init__(self, folder):
        self.folder, self.lines, self.fates, self.texts = folder, defaultdict(list), {}, {}
        good = zip(*made_up_pairs(400), strict=True)
        self.good = (pair for pair in good if 30 < len(pair[0]) < 90 and len(pair[1]) < 100)

    def add(self, name, line, fate=None, text=None):
        self.lines[name].append(line)
        place = (str(self.folder / name), len(self.lines[name]))
        self.fates[place], self.texts[place] = fate, text

    def pair(self, encoder, decoder, fate=None, other=None):
        self.add("a.en", encoder, fate, encoder)
        self.add("a.de", decoder, other or fate, decoder)

    def record(self, lang, encoder, decoder, fate=None):
        line = json.dumps({"encoder": encoder, "decoder": [decoder] if decoder else []})
        self.add(f"web/{lang}.jsonl", line, fate, encoder)

    def write(self):
        (self.folder / "web").mkdir()
        for name, lines in self.lines.items():
            (self.folder / name).write_bytes(
                "".join(f"{x}\n" for x in lines).encode(errors="surrogateescape")
            )


def planned(folder):
    inputs = Inputs(folder)
    kept, held_out = ([next(inputs.good) for _ in range(n)] for n in (12, 2))
    for pair in kept:
        inputs.pair(*pair)
    alone = ("merge", "partner_dropped")
    inputs.pair("caf\udce9", "Kaffee", ("read_text", "invalid_utf8"), alone)
    inputs.pair("left alone", "banned word", alone, ("where", "condition"))
    inputs.pair("th\udce9", "banned too", ("read_text", "invalid_utf8"), ("where", "condition"))
    inputs.pair(*kept[0], ("dedup", "duplicate"))
    inputs.pair(kept[1][0].upper(), kept[1][1], ("near_dedup", "near_duplicate"))
    inputs.pair("the very same", "the very same", ("filter_pairs", "identical"))
    inputs.pair(held_out[0][0], "quite another translation of it", ("decontaminate", "overlap"))
    inputs.pair("a low score is its lot", "es hat wenig Punkte", ("keep_top", "low_score"))
    inputs.pair("the lorem ipsum of a draft", "ein Blindtext im Entwurf", ("filter_documents", "lorem_ipsum"))
    inputs.pair("das haus ist klein", "the house is small", ("language", "wrong_language"))
    inputs.pair("censored by the user", "vom Nutzer entfernt", ("then", "removed"))
    for lang in ("de", "fr"):
        for _ in range(5):
            inputs.record(lang, *next(inputs.good))
            inputs.add(f"web/{lang}.jsonl", " ", ("read_jsonl", "blank_line"))
    inputs.add("web/fr.jsonl", "{broken", ("read_jsonl", "invalid_json"))
    inputs.record("fr", "nothing to explode", None, ("explode", "no_items"))
    inputs.record("fr", "x", "y", ("filter_length", "too_short"))
    inputs.record("de", *kept[2], ("dedup", "duplicate"))
    inputs.record("de", " ".join(f"w{n}" for n in range(70)), "zu lang zum Packen", ("pack", "too_long"))
    inputs.lines["test.csv"].append("encoder,decoder")
    inputs.add("test.csv", ",".join(held_out[0]), text=held_out[0][0])
    inputs.add("test.csv", ",", ("read_csv", "empty_row"))
    inputs.add("test.csv", "encoder,decoder", ("read_csv", "repeated_header"))
    inputs.add("test.csv", ",".join(held_out[1]), text=held_out[1][0])
    encoder, decoder = made_up_pairs(640, seed=1)
    decoder[200:440] = [*decoder[201:440], decoder[200]]
    for n, pair in enumerate(zip(encoder, decoder, strict=True)):
        fate = SHIFTED if 230 <= n < 410 else EDGE if 170 <= n < 470 else ("where", "condition")
        line = json.dumps(dict(zip(("encoder", "decoder"), pair, strict=True)))
        inputs.add("shifted.json", line, fate, pair[0])
    inputs.write()
    return inputs


@pytest.fixture(scope="module")
def run(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_line")
    inputs, vocab = planned(folder), write_lines(folder / "tokenizer.json", [tokenizer_json()])
    english = ss.read_text(folder / "a.en", on_error="quarantine")
    german = ss.read_text(folder / "a.de").where("text not like 'banned%'").compute("text", "trim(text)")
    web = ss.read_jsonl(f"{folder}/web/{{lang}}.jsonl", on_error="quarantine").explode("decoder")
    pairs = ss.merge(encoder=[english], decoder=[german])
    nodes = [
        ss.merge(encoder=[pairs["encoder"]], decoder=[pairs["decoder"]]),  # which keeps both origins
        web,
        ss.read_csv(folder / "test.csv").assign_split("test"),
        ss.read_jsonl(folder / "shifted.json").drop_misaligned().where("encoder = ''"),
    ]
    plan = (
        ss.concat(nodes=nodes)
        .dedup()
        .select(columns=["encoder", "decoder", "split"])
        .near_dedup()
        .filter_length(unit="chars", min=2)
        .filter_pairs()
        .filter_documents(["c4"], limits={rule: rule == "lorem_ipsum" for rule in RULES["c4"]})
        .language(keep={"encoder": ["en", "ceb"]}, model=write_model(folder / "lid.bin", LANGUAGES))
        .decontaminate()
        .then(Censor())
        .compute("score", "int(encoder not like 'a low%')")
        .keep_top(by="score", rows=23)
    )
    plan = ss.mix(nodes=[plan], rows=20).tokenize(vocab=str(vocab), add_eos=False).pack(length=220)
    return inputs, plan.write(folder / "out", keep_dropped=True)


def sides(example):
    return {(side["file"], side["line"]) for side in (example, example.get("partner", example))}


def assert_totals_equal_the_ledger(dataset):
    listed = Counter((row["node"], row["step"], row["op"], row["reason"]) for row in dataset.dropped())
    ledger = dataset.manifest["ledger"]
    assert listed == {
        (e["node"], e["step"], e["op"], why): n for e in ledger for why, n in e["dropped"].items()
    }


def stored_texts(dataset, split, row, example):
    values = list(dataset.rows(split))[row]
    for side in ("encoder", "decoder"):
        ends = [0, *itertools.accumulate(values[f"{side}_segment_lengths"])]
        yield dataset.vocab().decode(values[f"{side}_ids"][ends[example] : ends[example + 1]])


def test_each_line_is_found_once_as_kept_dropped_or_quarantined(run):
    inputs, dataset = run
    listed = {place: row for row in dataset.dropped() for place in sides(row)}
    kept = set()
    for place, fate in inputs.fates.items():
        (found,) = dataset.find(*place)
        if found["status"] == "kept":
            assert fate is None and place not in listed
            at = (found["split"], found["row"], found["example"])
            assert inputs.texts[place] in stored_texts(dataset, *at)
            kept.add(at)
        else:
            allowed = [SHIFTED, ("where", "condition")] if fate == EDGE else [fate or ("mix", "downsampled")]
            assert (found["op"], found["reason"]) in allowed, place
            assert found["status"] == ("quarantined" if "invalid" in found["reason"] else "dropped")
            assert found.items() <= listed.pop(place).items()
    assert listed == {}
    assert len(kept) == sum(split["examples"] for split in dataset.manifest["splits"].values())
    assert dataset.find("test.csv", 1) == []
    assert_totals_equal_the_ledger(dataset)
    assert {row["op"] for row in dataset.dropped()} == {"mix"} | {f[0] for f in inputs.fates.values() if f}


def test_values_are_those_that_the_step_saw(run):
    inputs, dataset = run
    for row in dataset.dropped():
        text, values = inputs.texts[row["file"], row["line"]], row["values"]
        if row["status"] == "quarantined":
            assert values["raw"] in Path(row["file"]).read_bytes().split(b"\n")
        elif row["op"] == "pack":
            assert dataset.vocab().decode(values["encoder_ids"]) == text
        else:
            assert text in values.values() if text else values == {}
    # `select` left this column out before a stage stored the rows.
    assert [row["values"]["lang"] for row in dataset.dropped("duplicate")] == [None, "de"]
    (near,) = dataset.dropped("near_duplicate")
    assert near["match"] == {"file": str(inputs.folder / "a.en"), "line": 2}
    assert list(dataset.dropped("no_such_reason")) == []


def test_the_ledger_and_the_report_by_source(run):
    inputs, dataset = run

    def expected(ending):
        fates = [dataset.find(*place)[0] for place in inputs.fates if re.search(ending, place[0])]
        dropped = defaultdict(Counter)
        for fate in fates:
            if fate["status"] != "kept":
                dropped["{node}, step {step}, {op}".format_map(fate)][fate["reason"]] += 1
        stored = {split: sum(fate.get("split") == split for fate in fates) for split in dataset.splits}
        return {"read": len(fates), "dropped": dropped, "stored": stored}

    languages = {"lang": {lang: expected(f"{lang}.jsonl$") for lang in ("de", "fr")}}
    assert dataset.manifest["by_source"] == [
        {"node": "read_text", **expected("a.en$"), "by": {}},
        {"node": "read_text_2", **expected("a.de$"), "by": {}},
        {"node": "read_jsonl", **expected("jsonl$"), "by": languages},
        {"node": "read_csv", **expected("csv$"), "by": {}},
        {"node": "read_jsonl_2", **expected("json$"), "by": {}},
    ]
    page = (inputs.folder / "out/report.html").read_text().partition("{lang} in read_jsonl")[2]
    french, stored = languages["lang"]["fr"], languages["lang"]["fr"]["stored"]["train"]
    assert f"fr</bdi></th><td>13</td><td>{stored}</td><td>{french['read'] - stored}</td>" in page


def test_the_commands(run, capsys):
    inputs, dataset = run
    out = str(inputs.folder / "out")

    def printed(*argv):
        assert main(argv) == 0
        return capsys.readouterr()

    rows = json.loads(printed("dropped", out, "--json").out)
    assert [(row["file"], row["line"]) for row in rows] == [(r["file"], r["line"]) for r in dataset.dropped()]
    assert printed("dropped", out, "--reason", "condition", "-n", "1").out == (
        f"{inputs.folder}/a.de:14: dropped as condition by read_text_2, step 2, where\n"
        "    text: banned word\n"
    )
    assert "    encoder_ids: w0 w1 w2" in printed("dropped", out, "--reason", "too_long").out
    missing = printed("dropped", out, "--reason", "duplicates", "--json")
    assert json.loads(missing.out) == [] and "The reasons are blank_line, condition," in missing.err
    assert printed("find", out, "test.csv:2").out == "test.csv:2: kept as test, row 0, example 0\n"
    assert "no row starts there" in printed("find", out, "test.csv:1").out
    assert json.loads(printed("find", out, "web/fr.jsonl:2", "--json").out) == dataset.find("fr.jsonl", 2)


def test_verify_and_gc_know_the_files(run):
    inputs, dataset = run
    assert gc(str(inputs.folder / "out"))["removed"] == []
    files = [path for path in (inputs.folder / "out/data").rglob("*") if path.is_file()]
    assert dataset.verify()["files"] == len(files)
    for kind in ("places", "values"):
        path = next(path for path in files if path.name.startswith(kind))
        content = path.read_bytes()
        path.write_bytes(content[:9] + bytes([content[9] ^ 1]) + content[10:])
        for use in (dataset.verify, lambda: list(dataset.dropped())):
            with pytest.raises(ss.DataError, match=f"{path.name} was altered"):
                use()
        path.write_bytes(content)


def test_conversations_that_are_cut_up_and_packed(spark, tmp_path):
    """A line may become several rows, and a dropped row may hold several lines."""
    talks = [[user("secret " * (1 + n % 9)), assistant("x" * (1 + n % 4))] * 2 for n in range(30)]
    talks += [
        [user("secret and unanswered")],
        [user("secret " * 40), assistant("x")],
        [user("?"), assistant("!")],
    ]
    path = write_lines(tmp_path / "talks.jsonl", (json.dumps({"messages": talk}) for talk in talks))
    vocab = write_lines(tmp_path / "tokenizer.json", [tokenizer_json()])
    plan = ss.read_chat(path).tokenize_chat(vocab=str(vocab), template=unmarked(TEMPLATES["chatml"]))
    plan = plan.truncate(length=200).window(size=40, drop_short=True).pack(length=14, strategy="concat")
    dataset = plan.write(tmp_path / "out", keep_dropped=True, report_examples=False)
    assert_totals_equal_the_ledger(dataset)
    rows = list(dataset.dropped())
    assert {row["op"] for row in rows} == {"tokenize_chat", "truncate", "window", "pack"}
    assert any(len({each["line"] for each in row.get("examples", [])}) > 1 for row in rows)
    expected = defaultdict(Counter)
    for row in rows:
        for line in {each["line"] for each in row.get("examples", [row])}:
            expected[line][row["op"], row["reason"]] += 1
    for number in range(dataset.manifest["splits"]["train"]["rows"]):
        for index, example in enumerate(dataset.trace("train", number)):
            expected[example["line"]][number, index] += 1
    for line in range(1, len(talks) + 1):
        keys = {"kept": ("row", "example"), "dropped": ("op", "reason")}
        found = Counter(tuple(each[key] for key in keys[each["status"]]) for each in dataset.find(path, line))
        assert found and found == expected[line]
    assert [[each["op"] for each in dataset.find(path, line)] for line in (31, 32, 33)] == [
        ["tokenize_chat"],
        ["truncate"],
        ["window"],
    ]
    assert not any("values" in row for row in rows) and not list(tmp_path.glob("out/data/*/_dropped/values*"))
    assert any("keep_dropped" in note for note in dataset.manifest["notes"])
