"""template, joined and special, and what train_vocab does with conversations and fragile text."""

import json
import random

import pyarrow as pa
import pytest

import sparkseq as ss
from sparkseq import ConfigError
from sparkseq.kernels.base import Tally
from sparkseq.kernels.tokens.special import SpecialEncoder
from sparkseq.kernels.tokens.tokenize import Encoding, TokenizeKernel
from sparkseq.vocab.training import sample
from sparkseq.vocab.vocab import as_tokenizer, as_vocab
from tests.support.pipelines import source
from tests.vocab.models import (
    ENGLISH,
    GERMAN,
    auto_tokenizer,
    library,
    llama_like,
    model_folder,
    needs_byte_bpe,
    published,
    trained,
)


def joined(vocab, prompts, completions, **options):
    vocab, tally = as_tokenizer(vocab), Tally()
    kernel = TokenizeKernel(
        {"a": Encoding(vocab, [3]), "b": Encoding(vocab, [], [1])}, joined=True, **options
    )
    (result,) = kernel.run(iter([pa.RecordBatch.from_pydict({"a": prompts, "b": completions})]), tally)
    return result["a_ids"].to_pylist(), result["b_ids"].to_pylist(), sum(tally.warned.values())


def jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("make", [trained, llama_like])
def test_joined_sides_make_up_the_whole_and_part_at_the_last_token_of_the_prompt(make):
    vocab, pick = make(), random.Random(0)
    cuts = [pick.randrange(len(line) + 1) for line in ENGLISH]
    prompts, completions = zip(
        *((line[:cut], line[cut:]) for line, cut in zip(ENGLISH, cuts, strict=True)), strict=True
    )
    firsts, seconds, glued = joined(vocab, prompts, completions)
    assert glued == sum(
        a[-1:].isalnum() and b[:1].isalnum() for a, b in zip(prompts, completions, strict=True)
    )
    for line, prompt, first, second in zip(ENGLISH, prompts, firsts, seconds, strict=True):
        assert first + second == [3, *library(vocab).encode(line), 1]
        assert prompt.startswith(vocab.decode(first[1:]))
        assert second == [1] or not prompt or len(vocab.decode(first[1:] + second[:1])) > len(prompt.rstrip())


def test_joined_keeps_nulls_and_matches_special_tokens():
    the = trained().encode("The")
    found = joined(trained(), [None, "The", "", "The<pad>"], ["The", None, "", "The"], special=["<pad>"])
    assert found == ([None, [3, *the], [3], [3, *the, 0]], [[*the, 1], None, [1], [*the, 1]], 0)


def test_only_the_named_control_tokens_are_matched():
    vocab = as_tokenizer(trained(symbols=("<2de>",), extra_ids=2))
    encode, plain = (
        SpecialEncoder(vocab, ["</s>", "<extra_id_0>", "<2de>"]).encode,
        library(as_vocab(vocab)).encode,
    )
    found = encode(pa.array(["<2de>a</s><s>b<extra_id_0>", "", "</s>"])).to_arrow().to_pylist()
    assert found == [[*plain("<2de>a"), 1, *plain("<s>b"), 801], [], [1]]
    assert encode(pa.array([], pa.large_string())).to_arrow().to_pylist() == []
    with pytest.raises(ConfigError, match="Did you mean '</s>'"):
        SpecialEncoder(vocab, ["</s"])


def test_a_models_form_is_added_kept_by_truncate_and_else_missed_aloud(spark, tmp_path):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "chat_template": "T"}
    model = model_folder(
        tmp_path / "model", {"tokenizer.model": llama_like(), "tokenizer_config.json": config}
    )
    records = [{"a": line, "b": " " + line, "encoder": "Say: ", "decoder": line} for line in ENGLISH[:20]]
    data = (
        ss.read_jsonl(jsonl(tmp_path / "in.jsonl", records))
        .tokenize(vocab=model, columns=["a"], template=True)
        .truncate(length=4, side="left")
        .tokenize(vocab=model, columns=["b"])
        .tokenize(vocab=model, joined=True, add_bos=True)
        .write(tmp_path / "out", spark=spark, shuffle=False)
    )
    encode, columns = library(llama_like()).encode, data.manifest["columns"]
    assert [row["a_ids"] for row in data.rows()] == [[1, *encode(line)[-3:]] for line in ENGLISH[:20]]
    batch = next(
        iter(
            data.batches(batch_size=1, layout="causal", columns=["encoder_ids", "decoder_ids"], shuffle=False)
        )
    )
    assert batch["input_ids"][0].tolist() == [1, *encode("Say: " + ENGLISH[0]), 2]
    ends = {
        name: (columns[f"{name}_ids"]["bos"], columns[f"{name}_ids"]["eos"])
        for name in ("a", "encoder", "decoder")
    }
    assert ends == {"a": (True, False), "encoder": (True, False), "decoder": (False, True)}
    (missed,) = [warning for warning in data.manifest["warnings"] if "template: true" in warning]
    assert "step 4" in missed and "`<s> TEXT`" in missed
    assert any("in 20 rows, the text starts with a space" in warning for warning in data.manifest["warnings"])
    assert as_tokenizer(data.vocab()).chat_template == "T" and columns["decoder_ids"]["joined"]


@pytest.mark.slow
def test_published_models_get_their_own_form(spark, tmp_path):
    models = {
        "bert": "google-bert/bert-base-uncased",
        "xlmr": "FacebookAI/xlm-roberta-base",
        "roberta": "FacebookAI/roberta-base",
        "t5": "google-t5/t5-small",
    }
    oracles = {name: auto_tokenizer(published(repository)) for name, repository in models.items()}
    records = [
        {**dict.fromkeys(models, line), "encoder": "Answer: ", "decoder": "Because"} for line in ENGLISH
    ]
    data = (
        ss.read_jsonl(jsonl(tmp_path / "in.jsonl", records))
        .tokenize(vocab={name: f"hf:{repository}" for name, repository in models.items()}, template=True)
        .truncate(length=12)
        .tokenize(vocab="hf:openai-community/gpt2", joined=True)
        .write(tmp_path / "out", spark=spark, shuffle=False)
    )
    rows = list(data.rows())
    for name, oracle in oracles.items():
        assert [row[f"{name}_ids"] for row in rows] == oracle(
            ENGLISH, truncation=True, max_length=12
        ).input_ids
    assert (rows[0]["encoder_ids"], rows[0]["decoder_ids"]) == ([33706, 25], [4362, 50256])
    paths = [note.partition(": ")[2] for note in data.manifest["notes"]]
    assert {"encoder is encoded by the byte-level kernel.", "bert is encoded by the word cache."} <= {*paths}
    assert not [warning for warning in data.manifest["warnings"] if "tokenize" in warning]


def test_conversations_are_sampled_by_message_from_train_and_a_loss_is_said(spark, tmp_path, monkeypatch):
    needs_byte_bpe()
    samples, choose = [], sample.choose
    monkeypatch.setattr(
        sample, "choose", lambda *arguments: samples.append(choose(*arguments)) or samples[-1]
    )
    turns = [(en, f"{de}\n    ok", f"no {n}") for n, (en, de) in enumerate(zip(ENGLISH, GERMAN, strict=True))]
    records = [
        {
            "prompt": [{"role": "user", "content": en}],
            "chosen": de,
            "rejected": no,
            "split": "train" if n % 4 else "test",
        }
        for n, (en, de, no) in enumerate(turns)
    ]
    data = (
        ss.read_chat(jsonl(tmp_path / "in.jsonl", records))
        .train_vocab(vocab_size=500, model_type="bpe")
        .train_vocab(vocab_size=500, model_type="byte_bpe", name="bytes", columns=["chosen"])
        .write(tmp_path / "out", spark=spark)
    )
    train = [texts for n, texts in enumerate(turns) if n % 4]
    assert sorted(samples[0]) == sorted(text.encode() for texts in train for text in texts)
    assert sorted(samples[1]) == sorted(texts[1].encode() for texts in train)
    (warning,) = [warning for warning in data.manifest["warnings"] if "the vocabulary changes" in warning]
    assert "33%" in warning and "newlines" in warning and "lossless: true" in warning
    assert data.manifest["vocabs"]["bytes"]["path"].endswith(".json")
    assert data.vocab("bytes").decode(data.vocab("bytes").encode(turns[0][1])) == turns[0][1]


def test_rows_that_a_cut_at_digits_changes_are_counted():
    vocab, tally = as_tokenizer(trained()).with_settings(ignores_digits=True), Tally()
    batch = pa.RecordBatch.from_pydict({"a": ["x  1", "x 1", None, "x\n 2", "x ½", "x½"]})
    list(TokenizeKernel({"a": Encoding(vocab)}).run(iter([batch]), tally))
    assert list(tally.warned.values()) == [3]


def test_an_eos_that_is_also_the_unknown_token_is_not_counted_as_unknown(spark, tmp_path):
    needs_byte_bpe()
    texts = source(tmp_path / "a", ENGLISH[:40])
    vocab = texts.train_vocab(model_type="byte_bpe", vocab_size=300).tokenize().write(tmp_path / "v").vocab()
    files = {"tokenizer.json": json.loads(as_tokenizer(vocab).model)}
    (eos,) = (
        each["content"] for each in files["tokenizer.json"]["added_tokens"] if each["id"] == vocab.eos_id
    )
    files["tokenizer_config.json"] = {"eos_token": eos, "unk_token": eos}
    folder = model_folder(tmp_path / "model", files)
    assert ss.Vocab.load(folder).unk_id == vocab.eos_id
    assert (
        "unknown_tokens" not in texts.tokenize(vocab=folder).write(tmp_path / "out").manifest["warning_codes"]
    )


@pytest.mark.parametrize("add_bos", [False, True])
def test_slices_of_a_text_that_needs_both_ends_get_a_warning(spark, tmp_path, caplog, add_bos):
    files = {
        "tokenizer.model": llama_like(),
        "tokenizer_config.json": {"add_bos_token": add_bos, "add_eos_token": True},
    }
    ids = source(tmp_path / "a", ENGLISH[:3]).tokenize(
        vocab=model_folder(tmp_path / "m", files), template=True
    )
    for plan in (ids.window(5), ids.pack(5), ids.truncate(length=5).pack(5, overflow="fail")):
        list(plan.iterator())
    assert caplog.text.count("only the first starts") == 2 * add_bos


@pytest.mark.parametrize("add_eos", [False, True])
def test_a_form_without_an_eos_gets_a_warning(spark, tmp_path, caplog, add_eos):
    files = {"tokenizer.model": llama_like(), "tokenizer_config.json": {"add_bos_token": True}}
    folder = model_folder(tmp_path / "m", files)
    list(
        source(tmp_path / "a", ENGLISH[:3]).tokenize(vocab=folder, template=True, add_eos=add_eos).iterator()
    )
    assert ("adds no eos" in caplog.text) == add_eos


@pytest.mark.parametrize(("special", "rows"), [((), 2), (("</s>",), 1), (("<s>", "</s>"), 0)])
def test_control_tokens_that_stay_text_are_counted(spark, tmp_path, special, rows):
    folder = model_folder(tmp_path / "m", {"tokenizer.model": llama_like()})
    texts = source(tmp_path / "a", ["a</s>b", "a <s> b", "a < s > b", "<b>"])
    warnings = texts.tokenize(vocab=folder, special=special).write(tmp_path / "out").manifest["warnings"]
    found = [text for text in warnings if "spells a control token" in text]
    assert [f"in {rows} row" in text for text in found] == [True] * bool(rows)


def test_sentinels_that_the_file_lacks_are_control_tokens_too(spark, tmp_path, caplog):
    files = {"spiece.model": llama_like(), "tokenizer_config.json": {"tokenizer_class": "T5Tokenizer"}}
    texts, folder = source(tmp_path / "a", ["a <extra_id_0> b"]), model_folder(tmp_path / "m", files)
    list(texts.tokenize(vocab=folder).iterator())
    assert "spells a control token" in caplog.text
    with pytest.raises(ConfigError, match="needs extra_ids: 100"):
        list(texts.tokenize(vocab=folder, special="<extra_id_0>").iterator())


@pytest.mark.parametrize(("token", "is_foreign"), [(5, False), (70_000, True), (-100, True)])
def test_an_id_that_the_vocabulary_lacks_gets_a_warning(spark, tmp_path, token, is_foreign):
    folder = model_folder(tmp_path / "m", {"tokenizer.model": llama_like()})
    ids = source(tmp_path / "a", ["a b"]).tokenize(vocab=folder)
    plans = [ids.compute("text_ids", f"concat(array({token}), text_ids)"), ids.pad(20, value=token)]
    for number, plan in enumerate(plans):
        codes = plan.write(tmp_path / str(number)).manifest["warning_codes"]
        assert ("unknown_tokens" in codes) == is_foreign


@pytest.mark.slow
def test_gpt2_gets_the_bos_that_its_class_names(spark, tmp_path):
    folder = published("openai-community/gpt2")
    plan = (
        source(tmp_path / "a", ENGLISH[:1])
        .tokenize(vocab=folder, add_bos=True)
        .truncate(length=3, side="left")
    )
    (row,) = plan.iterator()
    assert row["text_ids"][0] == auto_tokenizer(folder).bos_token_id


@pytest.mark.slow
def test_a_form_that_ends_in_an_earlier_eos_gets_a_warning(spark, tmp_path, caplog):
    tokenizer = auto_tokenizer(published("FacebookAI/roberta-base"))
    tokenizer.save_pretrained(tmp_path / "m")
    files = {name: json.loads((tmp_path / "m" / name).read_text()) for name in ("tokenizer.json",)}
    files["tokenizer_config.json"] = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<mask>"}
    texts = source(tmp_path / "a", ENGLISH[:1])
    list(texts.tokenize(vocab=tmp_path / "m", template=True).iterator())
    assert "another token than its eos" not in caplog.text
    list(texts.tokenize(vocab=model_folder(tmp_path / "n", files), template=True).iterator())
    assert "another token than its eos" in caplog.text


@pytest.mark.slow
def test_a_joined_pair_lacks_the_separator_of_a_cross_encoder(spark, tmp_path, caplog):
    pairs = ss.read_jsonl(jsonl(tmp_path / "a", [{"encoder": "who is it? ", "decoder": "it is me"}]))
    folder = published("google-bert/bert-base-uncased")
    (row,) = pairs.tokenize(vocab=folder, template=True, joined=True).iterator()
    assert row["encoder_ids"] + row["decoder_ids"] == auto_tokenizer(folder)("who is it? it is me").input_ids
    assert "without the separator" in caplog.text
