import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece

from sparkseq import ConfigError, DataError, Vocab
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.vocab import as_tokenizer, as_vocab
from tests.dataset.builder import ATTEMPT, build, table
from tests.vocab.models import ENGLISH, LINES, library, pretrained, trained
from tests.vocab.tokenizer_json.forms import added, library_tokenizer

LOOKALIKES = "a </s> b <s><pad> <unk> <extra_id_0> <0x41>"


@pytest.mark.parametrize("model_type", ["unigram", "bpe", "char", "word"])
def test_each_model_type_saves_as_a_plain_file_with_the_same_ids(model_type, tmp_path):
    vocab = trained(model_type, extra_ids=3)
    vocab.save(tmp_path / "new" / "v.model")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["v.model"]
    plain = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "new" / "v.model"))
    assert vocab.encode(LINES) == plain.encode(LINES)
    assert (vocab.pad_id, vocab.eos_id, vocab.unk_id, vocab.bos_id) == (0, 1, 2, 3)
    assert len(vocab) == len(plain) and vocab.extra_ids == 3
    assert Vocab.load(tmp_path / "new" / "v.model") == vocab
    controls = {0, 1, 3, *map(as_tokenizer(vocab).sentinel, range(3))}
    assert controls.isdisjoint(vocab.encode(LOOKALIKES))


def test_the_result_has_the_form_of_the_input():
    vocab = trained()
    texts = [ENGLISH[0], None, "", ENGLISH[1]]
    expected = [None if text is None else [3, *library(vocab).encode(text), 1] for text in texts]
    arrays = [
        pa.array(["cut off", *texts])[1:],
        pa.array(texts, pa.large_string()),
        pa.chunked_array([texts[:1], texts[1:]], pa.string()),
        pa.array(texts).dictionary_encode(),
    ]
    for array in arrays:
        ids = vocab.encode(array, add_bos=True, add_eos=True)
        assert ids.type == pa.list_(pa.int32()) and ids.to_pylist() == expected
        assert vocab.decode(ids).to_pylist() == texts
    assert vocab.encode(iter(texts), add_bos=True, add_eos=True) == expected
    assert vocab.encode(texts[0]) == expected[0][1:-1]
    assert vocab.decode(expected) == texts
    assert vocab.decode(np.array(expected[0])) == texts[0]
    assert vocab.decode(np.array([expected[0] + [0, 0]])) == texts[:1]
    assert vocab.encode([]) == [] and vocab.decode([]) == ""
    assert vocab.decode(vocab.encode(pa.array([], pa.string()))).to_pylist() == []


def test_what_cannot_be_encoded_or_decoded_is_explained():
    vocab = trained()
    for texts in ([1], ["\ud800"]):
        with pytest.raises(DataError, match="only valid Unicode strings"):
            vocab.encode(texts)
    with pytest.raises(ConfigError, match="holds int64"):
        vocab.encode(pa.array([1]))
    for token in (800, -100, None, 1.5):
        with pytest.raises(DataError, match=f"{token} is not an id.* 0 to 799"):
            vocab.decode([[5, token]])
    with pytest.raises(ConfigError, match="expected a list"):
        vocab.decode("text")
    without_bos = trained(bos_id=-1)
    assert without_bos.bos_id is None
    with pytest.raises(ConfigError, match="no bos id"):
        without_bos.encode("a", add_bos=True)


def test_sentinels_count_downward_from_the_top_and_are_spelled_out():
    base = trained()
    vocab = as_vocab(as_tokenizer(base).changed(extra_ids=100))
    assert (len(vocab), as_tokenizer(vocab).sentinel(0), as_tokenizer(vocab).sentinel(99)) == (900, 899, 800)
    assert vocab.encode(LINES) == base.encode(LINES)
    ids = [*vocab.encode("The train"), 899, *vocab.encode("is late"), 898, 1]
    assert vocab.decode(ids) == "The train<extra_id_0> is late<extra_id_1>"
    assert as_tokenizer(vocab).pieces([800, as_tokenizer(vocab).byte_ids[0x41]]) == [
        "<extra_id_99>",
        "<0x41>",
    ]
    assert as_vocab(as_tokenizer(vocab).changed(extra_ids=50)) == vocab
    with pytest.raises(ConfigError, match="would renumber"):
        as_vocab(as_tokenizer(vocab).changed(extra_ids=101))
    with pytest.raises(ConfigError, match="no <extra_id_100>"):
        as_tokenizer(vocab).sentinel(100)


def test_chosen_special_ids_survive_saving_and_pickling(tmp_path):
    base = trained()
    vocab = as_vocab(as_tokenizer(base).changed(pad_id=700, extra_ids=2))
    path = tmp_path / "a b.model"
    vocab.save(path.as_uri())
    copies = [
        Vocab.load(path),
        Vocab.load(path.as_uri()),
        pickle.loads(pickle.dumps(vocab)),
        as_vocab(
            Tokenizer.from_entry(
                json.loads(json.dumps(as_tokenizer(vocab).entry())), as_tokenizer(vocab).model
            )
        ),
    ]
    assert {*copies} == {vocab} and vocab != as_vocab(as_tokenizer(base).changed(extra_ids=2))
    assert all(
        as_tokenizer(copy).codec is as_tokenizer(vocab).codec and copy.pad_id == 700 for copy in copies
    )
    assert vocab.decode([700]) == base.decode([700]) != ""
    base.save(path)
    assert Vocab.load(path) == base
    with pytest.raises(ConfigError, match="pad_id is 800"):
        as_vocab(as_tokenizer(base).changed(pad_id=800))
    with pytest.raises(ConfigError, match="is a folder"):
        base.save(tmp_path)


def test_loading_from_a_dataset(tmp_path):
    def write(**vocabs):
        build(tmp_path, table(number=[1]), vocabs={name: as_tokenizer(v) for name, v in vocabs.items()})

    english, german = as_vocab(as_tokenizer(trained()).changed(eos_id=5)), trained("bpe")
    stored = tmp_path / ATTEMPT / "vocabs/de.model"
    write(en=english)
    assert Vocab.load(tmp_path) == english
    with pytest.raises(ConfigError, match="no vocabulary 'de'"):
        Vocab.load(tmp_path, name="de")
    write(en=english, de=german)
    assert Vocab.load(tmp_path.as_uri(), name="de") == german
    with pytest.raises(ConfigError, match="en, de"):
        Vocab.load(tmp_path)
    with pytest.raises(ConfigError, match="is not one"):
        Vocab.load(stored, name="de")
    stored.write_bytes(as_tokenizer(english).model)
    with pytest.raises(DataError, match="checksum"):
        Vocab.load(tmp_path, name="de")
    stored.unlink()
    with pytest.raises(DataError, match=r"has lost .*de\.model"):
        Vocab.load(tmp_path, name="de")
    write()
    with pytest.raises(ConfigError, match="has no vocabulary"):
        Vocab.load(tmp_path)


def test_what_is_no_vocabulary_is_explained(tmp_path):
    with pytest.raises(ConfigError, match="there is no vocabulary at"):
        Vocab.load(tmp_path / "missing.model")
    with pytest.raises(ConfigError, match="holds no manifest"):
        Vocab.load(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]")
    with pytest.raises(ConfigError, match=r"has only vocab.txt.*save_pretrained"):
        Vocab.load(tmp_path)
    with pytest.raises(ConfigError, match="hf:ORG/NAME"):
        Vocab.load("hf:")
    for content in (b"", b"<unk>\t0\n", as_tokenizer(trained()).model[:5000]):
        (tmp_path / "bad.model").write_bytes(content)
        with pytest.raises(DataError, match=r"bad\.model: this is neither"):
            Vocab.load(tmp_path / "bad.model")


def test_a_tokenizer_json_keeps_all_text_and_takes_special_ids_from_its_settings(tmp_path):
    pytest.importorskip("tokenizers")
    words = {"<unk>": 0, "</s>": 1, "END": 2, "a": 3, "b": 4, "added": 5}
    names = ("<unk>", "</s>", "END", "added")
    spec = {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [{"id": words[name], **added(name, special=name != "added")} for name in names],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": dict([*words.items()][:5]), "unk_token": "<unk>"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    assert Vocab.load(tmp_path).eos_id == 1
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": {"content": "END"}, "pad_token": null}')
    vocab = Vocab.load(tmp_path / "tokenizer.json")
    assert (len(vocab), vocab.eos_id, vocab.unk_id, vocab.pad_id) == (6, 2, 0, None)
    assert vocab.encode(["a </s> b END added", None], add_eos=True) == [[3, 0, 4, 0, 5, 2], None]
    assert as_tokenizer(vocab).encode_pieces(pa.array(["a c"]), after=[2]).to_pylist() == [
        ["a", "<unk>", "END"]
    ]
    vocab = as_vocab(as_tokenizer(vocab).changed(extra_ids=2))
    assert vocab.decode([3, 7, 4, 6, 2]) == "a <extra_id_0> b <extra_id_1>"
    vocab.save(tmp_path / "other" / "v.json")
    assert Vocab.load(tmp_path / "other" / "v.json") == vocab
    assert library_tokenizer((tmp_path / "other" / "v.json").read_text()).get_vocab_size() == 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "repository", "suffix", "special_ids"),
    [
        ("t5.json", "google-t5/t5-small", ".model", (0, 1, None)),
        ("xlmr.json", "FacebookAI/xlm-roberta-base", ".json", (1, 2, 0)),  # its .model file is off by one
        ("gpt2.json", "openai-community/gpt2", ".json", (None, 50256, None)),
    ],
)
def test_a_hub_name_gives_the_ids_that_its_model_expects(name, repository, suffix, special_ids, tmp_path):
    tokenizer = library_tokenizer(Path(pretrained(name)).read_text("utf-8"))
    expected = [row.ids for row in tokenizer.encode_batch(ENGLISH, add_special_tokens=False)]
    vocab = Vocab.load(f"hf:{repository}")
    assert (as_tokenizer(vocab).suffix, (vocab.pad_id, vocab.eos_id, vocab.bos_id)) == (suffix, special_ids)
    for loaded in (vocab, Vocab.load(shutil.copy(pretrained(name), tmp_path))):
        assert loaded.encode(ENGLISH) == expected
        assert loaded.decode(loaded.encode(ENGLISH[0], add_eos=True)) == ENGLISH[0]
        assert {*special_ids}.isdisjoint(loaded.encode(LOOKALIKES + "<|endoftext|>"))


def test_a_folder_with_both_files_gives_the_ids_of_its_tokenizer_json(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    vocab = trained()
    vocab.save(tmp_path / "spiece.model")
    pieces = [(piece, 0.0) for piece in as_tokenizer(vocab).pieces(range(len(vocab)))]
    for extra, suffix in (([], ".model"), ([("<mask>", 0.0)], ".json")):
        tokenizers.Tokenizer(tokenizers.models.Unigram(extra + pieces)).save(str(tmp_path / "tokenizer.json"))
        assert as_tokenizer(Vocab.load(tmp_path)).suffix == suffix


@pytest.mark.slow
def test_a_hub_name_can_pick_a_file():
    path = pretrained("xlmr")
    assert Vocab.load("hf:FacebookAI/xlm-roberta-base@main/sentencepiece.bpe.model") == Vocab.load(path)


def test_a_model_folder_keeps_its_special_ids(tmp_path):
    base = trained()
    base.save(tmp_path / "spiece.model")
    pieces = as_tokenizer(base).pieces(range(len(base)))
    settings = {"eos_token": pieces[700], "pad_token": {"content": pieces[701]}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert Vocab.load(tmp_path) == as_vocab(as_tokenizer(base).changed(eos_id=700, pad_id=701))
    agreeing = {"model": {"vocab": [[piece, 0.0] for piece in pieces]}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(agreeing))
    assert Vocab.load(tmp_path) == as_vocab(as_tokenizer(base).changed(eos_id=700, pad_id=701))
    as_vocab(as_tokenizer(base).changed(eos_id=5)).save(tmp_path / "spiece.model")
    assert Vocab.load(tmp_path) == as_vocab(as_tokenizer(base).changed(eos_id=5))


@pytest.mark.parametrize("start", ["unknown://me:secret@", "unknown://me:top/secret@", "file://me:secret@"])
def test_errors_do_not_show_a_password(start, tmp_path):
    (tmp_path / "bad.model").write_text("no model")
    for name in ("missing.model", "bad.model", ""):
        with pytest.raises((ConfigError, DataError)) as caught:
            Vocab.load(f"{start}{tmp_path}/{name}")
        assert "secret" not in str(caught.value) and tmp_path.name in str(caught.value)
