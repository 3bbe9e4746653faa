import sys

import pyarrow as pa
import pytest

from sparkseq.arrays.conversations import CONVERSATION
from sparkseq.errors import ConfigError, DataError, SparkseqError
from sparkseq.kernels.language import codes
from sparkseq.ops.quality.language import Language
from tests.conftest import FULL
from tests.kernels.language.tiny_model import WORDS, write_model
from tests.kernels.sequences.running import batch_of, run, values

ENGLISH = "The children walked home through the rain, and nobody was waiting for them."
GERMAN = "Die Kinder gingen durch den Regen nach Hause, und niemand wartete auf sie."


def labelled(texts, batch_size=None, split="train", **options):
    batch = batch_of(text=pa.array(texts, pa.string()), split=split)
    return run(Language(**options).kernel(("text",)), batch, batch_size)


def kept(texts, **options):
    return values(labelled(texts, **options)[0], "text")


@pytest.mark.parametrize(("change", "step"), [(str, 3), (str.upper, 5)])
def test_ntrex(corpora, change, step):
    """Keeps 98% of each language, and lets in 1% of the others at most."""
    files = {path.name.split(".")[1]: path for path in corpora.glob("ntrex/newstest*.txt")}
    step = 1 if FULL else step
    lines = {code: change(path.read_text("utf-8")).splitlines()[::step] for code, path in files.items()}
    found = {code: values(labelled(texts)[0], "text_lang") for code, texts in lines.items()}
    assert len(found) == 16
    for code, texts in lines.items():
        passing = (codes.usual_code(code), "und")
        others = [label for other, labels in found.items() if other != code for label in labels]
        assert sum(label in passing for label in found[code]) >= 0.98 * len(texts), code
        assert sum(label in passing for label in others) <= 0.01 * len(others), code
        # `keep` goes by those labels.
        sample = [(texts[n], found[each][n]) for each, texts in lines.items() for n in range(3)]
        assert kept([text for text, _ in sample], keep=code) == [t for t, label in sample if label in passing]


@pytest.mark.parametrize("code", ["de", "deu", "ger", "deu_Latn", "de-AT", "DE"])
def test_spellings_of_a_code_mean_the_same(code):
    assert kept([ENGLISH, GERMAN], keep=code) == [GERMAN]


def test_labels_are_iso_639():
    spelled = ["cmn_Hans", "arb", "nob", "tgl", "kik", "iw", "hbs", "yue_Hant", "ind", "English"]
    expected = ["zh", "ar", "no", "tl", "ki", "he", "sh", "yue", "id", None]
    assert list(map(codes.usual_code, spelled)) == expected


def test_short_text_is_kept_and_counted():
    short = ["Ja.", "", None, "12 345 678 901", "https://example.com/the-children-walked-home"]
    rows, tally = labelled([*short, GERMAN, "今天天气很好", ENGLISH], 2, keep="en", min_score=0.5)
    assert values(rows, "text") == [*short, ENGLISH]
    assert values(rows, "text_lang") == ["und"] * 5 + ["en"]
    assert values(rows, "text_lang_score")[:5] == [None] * 5 and 0.9 < rows[5]["text_lang_score"] <= 1
    assert (tally.counted, tally.dropped) == ({"too_short_to_tell": 5}, {"wrong_language": 2})
    assert tally.examples["wrong_language"][0]["values"]["text_lang"] == "de"
    assert kept([]) == []


def test_held_out_rows_are_labelled_but_kept():
    rows, _ = labelled([GERMAN, GERMAN], split=["test", "train"], keep="en")
    assert [(row["split"], row["text_lang"]) for row in rows] == [("test", "de")]


def test_a_long_document_is_judged_by_all_of_it():
    page = f"{ENGLISH}\n" * 25 + " " * 50_000 + f"{GERMAN}\n" * 300
    assert values(labelled([page])[0], "text_lang") == ["de"]


def test_a_conversation_is_judged_by_its_contents():
    talks = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": GERMAN}], None]
    rows, _ = run(Language().kernel(("messages",)), batch_of(messages=pa.array(talks, CONVERSATION)))
    assert values(rows, "messages_lang") == ["de", "und"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"keep": ["en", "tlh"]},
            "'tlh', which is not the code of a language that the model knows.*am, an, ar",
        ),
        ({"keep": {"text": "English"}}, "'English', which is not the code"),
        ({"keep": [False]}, "put quotes around text such as 'no'"),
        ({"keep": {"text": []}}, "empty list"),
        ({"keep": {"txet": "en"}, "columns": "text"}, "Did you mean 'text'"),
        ({"min_score": 65}, "from 0 to 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ConfigError, match=message):
        Language(**options)


def test_a_missing_library_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "fasttext", None)
    with pytest.raises(SparkseqError, match="'fasttext' extra"):
        labelled([], model=write_model(tmp_path / "lid.bin"))


def test_a_fasttext_model(tmp_path):
    model = write_model(tmp_path / "lid.bin")
    texts = [
        "the house\nis small",
        "DAS HAUS IST KLEIN",
        "gamay ang balay",
        "صغير صغير ده ده أوي",
        "the the das haus ist",
    ]
    rows, _ = labelled(texts, model=model)
    assert values(rows, "text_lang") == ["en", "de", "ceb", "arz", "de"]
    assert rows[4]["text_lang_score"] == pytest.approx(
        1 / (1 + 2.71828 ** (-10 / 6) + 3 * 2.71828**-5), abs=1e-3
    )
    assert kept(texts, model=model, keep="deu_Latn", min_score=0.9) == [texts[1]]
    assert kept(texts, model=model, min_score=0.9) == texts[:4]
    # Arabic covers its varieties, unless one is named too.
    assert values(labelled(texts, model=model, keep="ar")[0], "text_lang") == ["ar"]
    assert values(labelled(texts, model=model, keep=["ar", "arz"])[0], "text_lang") == ["arz"]
    with pytest.raises(ConfigError, match=r"'fr'.*choose from: ar, arz, ceb, de, en\."):
        labelled(texts, model=model, keep="fr")


def test_a_model_on_the_hub(tmp_path, monkeypatch):
    """From the hub's own cache, as on a machine that has fetched it before."""
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository, commit = tmp_path / "models--org--lid", "a" * 40
    write_model(repository / "snapshots" / commit / "model.bin")
    write_model(repository / "snapshots" / commit / "other.bin", {"fra": WORDS["eng_Latn"], "de": []})
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    for name, code in (("hf:org/lid", "en"), ("hf:org/lid/other.bin", "fr")):
        assert values(labelled(["the house is small"], model=name)[0], "text_lang") == [code]
    with pytest.raises(SparkseqError, match="cannot fetch hf:org/none"):
        labelled([], model="hf:org/none")


def test_a_file_that_is_no_whole_model_is_refused(tmp_path):
    path = write_model(tmp_path / "lid.bin")
    whole = path.read_bytes()
    for content in (b"", b"<html>Not found</html>", whole[:100], whole[:400], whole[:-4]):
        path.write_bytes(content)
        with pytest.raises(
            DataError, match="cut short" if len(content) > 50 else "not a fastText classifier"
        ):
            labelled([], model=path)
    with pytest.raises(ConfigError, match="no language model at"):
        labelled([], model=tmp_path / "none.bin")


def test_an_executor_refuses_another_model_than_the_drivers(tmp_path):
    kernel = Language(model=write_model(tmp_path / "lid.bin")).kernel(("text",))
    write_model(tmp_path / "lid.bin", dict(reversed(WORDS.items())))
    with pytest.raises(ConfigError, match=r"an executor has another .*lid\.bin than the driver"):
        run(kernel, batch_of(text=[ENGLISH]))
