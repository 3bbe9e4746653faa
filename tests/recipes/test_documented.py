"""Runs every block of docs/recipes.md, and checks what each recipe wrote."""

import collections
import json
import re
import shlex
from pathlib import Path

import pytest

import sparkseq as ss
from sparkseq.cli import main
from tests.recipes import stored

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "recipes"
SECTIONS = dict(
    re.findall(r"^## (.+)\n((?:(?!## ).*\n)+)", (ROOT / "docs/recipes.md").read_text("utf-8"), re.M)
)


@pytest.fixture
def follow(spark, tmp_path, monkeypatch, capsys):
    for folder in ("conf", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)

    def run_section(title):
        printed = None
        for language, block in re.findall(r"```(\w*)\n(.*?)```", SECTIONS[title], re.S):
            if language == "text":
                assert printed == block
            elif language == "python":
                exec(block, {})
            else:
                for program, *arguments in map(shlex.split, block.splitlines()):
                    assert (program, main(arguments)) == ("sparkseq", 0), capsys.readouterr().err
            printed = capsys.readouterr().out

    return run_section


def lines(name):
    return (EXAMPLES / name).read_text("utf-8").splitlines()


def test_every_section_has_a_test():
    assert set(SECTIONS) == set(re.findall(r'^    follow\("(.+)"\)', Path(__file__).read_text("utf-8"), re.M))


@pytest.mark.parametrize(
    "name", ["chat", "preferences", "presplit", "multilingual", "mined", "summarize", "language_model", "web"]
)
def test_a_recipe_is_short_and_survives_a_round_trip(name, tmp_path):
    path = ROOT / "conf" / f"{name}.yaml"
    assert len([line for line in path.read_text("utf-8").splitlines() if line[:1] not in "#"]) <= 30
    plan = ss.from_yaml(path)
    (tmp_path / "copy.yaml").write_text(plan.to_yaml(), "utf-8")
    assert ss.from_yaml(tmp_path / "copy.yaml") == plan


@pytest.fixture
def chat_model(monkeypatch, tmp_path):
    """The recipes' model with two small layers, and its own tokenizer as the oracle."""
    transformers, _ = pytest.importorskip("transformers"), pytest.importorskip("trl")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.AutoConfig.from_pretrained(name, num_hidden_layers=2, head_dim=16, **sizes)
    tokenizer, load = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModelForCausalLM
    load.from_config(config).save_pretrained(tmp_path / name)  # a folder of that name wins over the hub
    tokenizer.save_pretrained(tmp_path / name)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    return lambda messages: tokenizer.apply_chat_template(messages)["input_ids"]


@pytest.mark.slow
def test_chat(follow, chat_model):
    follow("Fine-tuning a chat model")
    dataset = ss.load("out/chat")
    expected = [chat_model(json.loads(line)["messages"]) for line in lines("conversations.jsonl")[:-1]]
    found = [ids for split in dataset.splits for ids in stored.sequences(dataset, split, "messages")]
    assert sorted(found) == sorted(expected)
    assert dataset.splits == ["train", "validation"] and dataset.manifest["warnings"] == []
    assert Path("out/tuned/checkpoint-2").is_dir()


@pytest.mark.slow
def test_preferences(follow, chat_model):
    follow("Learning from preferences")
    dataset = ss.load("out/preferences")
    expected = [
        chat_model(
            [
                {"role": "user", "content": record["prompt"]},
                {"role": "assistant", "content": record["chosen"]},
            ]
        )
        for record in map(json.loads, lines("preferences.jsonl"))
        if record["chosen"] != record["rejected"]
    ]
    rows = [row for split in dataset.splits for row in dataset.rows(split)]
    assert sorted(row["prompt_ids"] + row["chosen_ids"] for row in rows) == sorted(expected)
    assert Path("out/preferred/checkpoint-2").is_dir()


def test_presplit(follow):
    follow("A corpus that comes already split")
    dataset = ss.load("out/presplit")
    for column, vocab, language in (("encoder", "source", "en"), ("decoder", "target", "fr")):
        for split in ("validation", "test"):
            assert stored.texts(dataset, split, column, vocab) == lines(f"presplit/{split}.{language}")
    assert dataset.vocab("source").encode(["the"]) != dataset.vocab("target").encode(["the"])
    assert dataset.manifest["splits"]["train"]["rows"] == 32


def test_multilingual(follow):
    follow("One model for many languages")
    dataset = ss.load("out/multilingual")
    pairs = stored.tagged_pairs(dataset, "train")
    stored.assert_held_out_is_clean(dataset, pairs)
    language_of = {}
    for language in ("deu", "fra", "spa"):
        for side in ("eng", language):
            language_of |= dict.fromkeys(lines(f"multilingual/sample.eng-{language}.{side}"), side)
    assert [tag for tag, _, _ in pairs] == [f"<2{language_of[target]}>" for _, _, target in pairs]
    sizes = collections.Counter(language_of[text] for _, *sides in pairs for text in sides)
    assert sizes["spa"] < sizes["fra"] < sizes["deu"] < 2.5 * sizes["spa"]  # from 5 times as large
    assert len(dataset.vocab().encode(["<2spa>"])[0]) <= 2  # the tag, and the mark of a word's start


@pytest.mark.slow
def test_mined(follow):
    pytest.importorskip("transformers")
    follow("A mined parallel corpus")
    dataset = ss.load("out/mined")
    rows = [(split, n) for split in dataset.splits for n in range(dataset.manifest["splits"][split]["rows"])]
    unrelated, faulty = {5, 9, 13, 17, 22, 26, 30, 34}, {14, 20, 29, 37}
    assert {dataset.trace(*row)[0]["line"] for row in rows} == set(range(2, 38)) - unrelated - faulty
    assert [step["dropped"] for step in dataset.manifest["ledger"] if step["dropped"]] == [
        {"identical": 1},
        {"wrong_language": 1},
        {"duplicate": 1},
        {"near_duplicate": 1},
        {"low_score": 8},
    ]
    assert all(0.6 < row["score"] <= 1 for row in dataset.rows("train"))


def test_summarize(follow):
    tokenizer = stored.t5_tokenizer()
    follow("Summarisation with T5's vocabulary")
    dataset = ss.load("out/summarize")
    expected = [
        (tokenizer.encode("summarize: " + record["article"]).ids, tokenizer.encode(record["summary"]).ids)
        for record in map(json.loads, lines("articles.jsonl"))
    ]
    rows = [row for split in dataset.splits for row in dataset.rows(split)]
    assert sorted((row["encoder_ids"], row["decoder_ids"]) for row in rows) == sorted(expected)
    assert set(dataset.splits) == {"train", "validation", "test"}


def test_language_model(follow):
    follow("A language-model corpus")
    dataset = ss.load("out/language_model")
    documents = [path.read_text("utf-8").strip() for path in (EXAMPLES / "documents").iterdir()]
    vocab = dataset.vocab()
    held_out = [token for row in dataset.rows("validation") for token in row["text_ids"]]
    assert vocab.decode([held_out])[0] in documents
    tokens = sum(len(ids) + 1 for ids in vocab.encode(documents))
    *full, last = sorted((len(row["text_ids"]) for row in dataset.rows("train")), reverse=True)
    assert set(full) == {128}
    assert sum(full) + last + len(held_out) == tokens


def test_web(follow):
    follow("A web corpus")
    dataset = ss.load("out/web")
    pages = [json.loads(line)["text"] for line in lines("web.jsonl")[:6]]
    expected = [re.sub(r"^Home\nSign in\n|\nThis site uses cookies.*", "", page) for page in pages]
    expected[2] = expected[2].replace("plots@example.org", "<EMAIL>").replace("020 7946 0958", "<PHONE>")
    vocab = dataset.vocab()
    held_out = [token for row in dataset.rows("validation") for token in row["text_ids"]]
    assert vocab.decode([held_out])[0] in expected
    stored_ids = [
        token for split in dataset.splits for row in dataset.rows(split) for token in row["text_ids"]
    ]
    assert sorted(stored_ids) == sorted(i for ids in vocab.encode(expected) for i in [*ids, vocab.eos_id])
    dropped = {
        reason: rows for step in dataset.manifest["ledger"] for reason, rows in step["dropped"].items()
    }
    assert dropped == dict.fromkeys(
        ["wrong_language", "too_few_words", "duplicate_lines", "near_duplicate"], 1
    )
    assert dataset.manifest["warnings"] == []


def test_variations(follow):
    follow("Variations")
    assert sum(len(row["text"]) > 50 for row in ss.load("out/mixed").rows()) == 20
