import gzip
from codecs import BOM_UTF8 as BOM
from pathlib import Path

import pytest

import sparkseq as ss
from tests.formats.reading import COMPRESSORS, zipped
from tests.ops.sources.files import rows, write_files


def test_a_folder_of_odd_names_and_forms_is_read_in_order(spark, tmp_path):
    names = ["_lead.txt", "a b.txt", "a%20b.txt", "a1.txt", "a[1].txt", "at 12:30.txt", "sub/ü*.txt"]
    files = {f"in/{name}": f"{name}\n" for name in names}
    files |= {f"in/z.{name}": compress(name.encode()) for name, compress in COMPRESSORS.items()}
    files |= {"in/zz.txt": "from\r\nWindows".encode("utf-16"), "in/zzz-empty": "", "in/_SUCCESS": "skipped"}
    write_files(tmp_path, files)
    paths = [tmp_path / "in/a[1].txt", tmp_path / "in/_lead.txt", tmp_path / "none-*", tmp_path / "in"]
    texts = [row["text"] for row in rows(ss.read_text(paths, allow_empty=True), spark)]
    assert texts == ["a[1].txt", "_lead.txt", *names, *sorted(COMPRESSORS), "from", "Windows"]


def test_captures_units_and_encodings(spark, tmp_path):
    write_files(
        tmp_path, {"news/x.fr": "café\nau lait\n\nfin\n".encode("cp1252"), "wiki/x.de": "eins\n\nzwei\n"}
    )
    sources = [
        ss.read_text(tmp_path / "{site}/x.{lang}", encoding="cp1252", unit=unit)
        for unit in ("paragraph", "file")
    ]
    assert [tuple(row.values()) for row in rows(ss.concat(nodes=sources), spark)] == [
        ("café\nau lait", "news", "fr"),
        ("fin", "news", "fr"),
        ("eins", "wiki", "de"),
        ("zwei", "wiki", "de"),
        ("café\nau lait\n\nfin\n", "news", "fr"),
        ("eins\n\nzwei\n", "wiki", "de"),
    ]


def test_a_pair_stays_aligned_through_odd_lines_and_quarantine(spark, tmp_path):
    english = [
        "first",
        "lone\rCR",
        "line\u2028separator",
        "next\x85line",
        "form\ffeed",
        "",
        "alone",
        "bad",
        "nul",
    ]
    german = [f"Zeile {number}" for number in range(len(english))]
    german[6] = ""
    stored_english = "\r\n".join([*english, "last"]).encode().replace(b"bad", b"caf\xe9")
    stored_german = "\n".join([*german, "letzte\n"]).replace("Zeile 8", "a\0b").encode()
    write_files(tmp_path, {"in/en": BOM + stored_english, "in/de": gzip.compress(stored_german)})
    sides = [ss.read_text(tmp_path / "in" / name, on_error="quarantine") for name in ("en", "de")]
    dataset = ss.merge(encoder=[sides[0]], decoder=[sides[1]]).write(
        tmp_path / "out", spark=spark, shuffle=False
    )
    pairs = [(row["encoder"], row["decoder"]) for row in dataset.rows()]
    assert pairs == [*zip(english[:7], german[:7], strict=True), ("last", "letzte")]
    assert [(Path(r["file"]).name, r["line"], r["reason"], r["raw"]) for r in dataset.quarantined()] == [
        ("en", 8, "invalid_utf8", b"caf\xe9"),
        ("de", 9, "nul_byte", b"a\0b"),
    ]
    dropped = [entry["dropped"] for entry in dataset.manifest["ledger"] if entry["op"] == "read_text"]
    assert dropped == [{"invalid_utf8": 1}, {"nul_byte": 1}]


def test_an_output_folder_inside_the_input_folder_is_not_input(spark, tmp_path):
    write_files(tmp_path, {"a.txt": "one\ntwo\n"})
    ss.read_text(tmp_path).write(tmp_path / "out", spark=spark)
    assert rows(ss.read_text(tmp_path), spark) == [{"text": "one"}, {"text": "two"}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, {}, r"no file matches .*a\*"),
        (b"", {}, r"a\.txt holds no rows.*allow_empty"),
        (b"fine\ncaf\xe9\n", {}, r"(?s)a\.txt:2: byte 0xE9.*`encoding`.*on_error: quarantine"),
        (zipped(), {"on_error": "quarantine"}, r"a\.txt: this is a zip archive"),
        (gzip.compress(b"text\n" * 99)[:-9], {"on_error": "quarantine"}, r"a\.txt: the gzip data is cut off"),
    ],
    ids=["no match", "empty", "latin-1", "zip", "cut off"],
)
def test_refusals_name_the_file(spark, tmp_path, content, options, message):
    write_files(tmp_path, {} if content is None else {"a.txt": content})
    with pytest.raises(ss.DataError, match=message):
        rows(ss.read_text(tmp_path / "a*", **options), spark)
