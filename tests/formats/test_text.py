import gzip
import io
import random
import tarfile
from codecs import BOM_UTF8 as BOM

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkseq.formats import lines
from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.text import TextParser
from tests.formats.reading import COMPRESSORS, read, zipped

LINES = ["Grüße", "", "日本語 🙂", "last"]
CLEAN = "\n".join(LINES) + "\n"


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return buffer.getvalue()


SAME_AS_CLEAN = {
    "mark": BOM + CLEAN.encode(),
    "marks after cat": b"".join(BOM + line.encode() + b"\n" for line in LINES) + BOM,
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "no final newline": CLEAN[:-1].encode(),
    "utf-16 from windows": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 after cat": b"".join(f"{line}\r\n".encode("utf-16") for line in LINES),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "compressed utf-16": gzip.compress(CLEAN.encode("utf-16")),
    **{name: compress(CLEAN.encode()) for name, compress in COMPRESSORS.items()},
    **{
        f"{name} members": compress(CLEAN.encode()[:3]) + compress(b"") + compress(CLEAN.encode()[3:])
        for name, compress in COMPRESSORS.items()
    },
    "padded xz": COMPRESSORS["xz"](CLEAN.encode()) + bytes(8),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
@pytest.mark.parametrize("chunk_bytes", [1, 7, 1 << 20])
def test_forms_read_like_a_clean_file(form, chunk_bytes):
    result = read(TextParser(), SAME_AS_CLEAN[form], chunk_bytes=chunk_bytes, block_bytes=1)
    assert (result.texts, result.lines, result.line_count, result.bad) == (LINES, [1, 2, 3, 4], 4, [])


@pytest.mark.parametrize(
    "character", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\x1c", "\x1a", "\ufeff"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_lf_ends_a_line(character, encoding):
    expected = [f"a{character}b", f"c{character}d", "e"]
    assert read(TextParser(), "\n".join(expected).encode(encoding), block_bytes=1).texts == expected


@pytest.mark.parametrize("data", [b"", BOM, "".encode("utf-16"), gzip.compress(b"")])
@pytest.mark.parametrize("unit", ["line", "paragraph", "file"])
def test_an_empty_file_has_no_rows(data, unit):
    result = read(TextParser(unit_name=unit), data)
    assert (result.rows, result.bad, result.line_count) == ([], [], 0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"one\rtwo\rthree\r", "end in CR alone"),
        (zipped(), "zip archive"),
        (tarred(), "tar archive"),
        (b"PAR1\x15\x04\x15", "read_parquet"),
        (b"%PDF-1.7\n", "PDF"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (random.Random(0).randbytes(2000), "binary file"),
        (CLEAN.encode("utf-16-le"), "encoding: utf-16-le"),
        (CLEAN.encode("utf-16-be"), "encoding: utf-16-be"),
        (CLEAN.encode("utf-16")[:-1], "not valid UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_lines_of_text_are_refused(data, message):
    with pytest.raises(UnreadableError, match=message):
        read(TextParser(), data, block_bytes=1)


def test_a_long_cr_only_file_is_refused_for_its_line_ends():
    with pytest.raises(UnreadableError, match="end in CR alone"):
        read(TextParser(max_line_bytes=100), b"a line\r" * 20_000, chunk_bytes=1000)


@pytest.mark.parametrize("line", ["one\rtwo", "one\rtwo\rthree"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_cr_line_ends_before_a_final_lf_get_a_warning(line, end):
    result = read(TextParser(), line + end)
    assert result.texts == [line]
    assert "carriage returns" in result.warnings[0]


@pytest.mark.parametrize("name", COMPRESSORS)
def test_cut_off_or_damaged_compression_is_refused(name):
    member = COMPRESSORS[name](CLEAN.encode())
    cut_off = [member[:size] for size in range(10, len(member))]
    for data in [*cut_off, member + member[:-2], member + b"?" + member[1:]]:
        with pytest.raises(UnreadableError, match=f"{name} data is cut off or damaged"):
            read(TextParser(), data)


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_storage_failure_is_not_blamed_on_the_file(name, monkeypatch):
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or self.fail()

        def fail(self):
            raise ConnectionResetError("lost")

    data = COMPRESSORS[name](random.Random(0).randbytes(100_000).hex().encode())
    with pytest.raises(ConnectionResetError):
        list(TextParser().parse(Failing(data[:-100]), Block("file")))


def test_latin_1_needs_its_encoding():
    data = "plain\ncafé au lait\n".encode("latin-1")
    result = read(TextParser(), data)
    assert (result.texts, result.bad) == (["plain"], [(2, "invalid_utf8", b"caf\xe9 au lait")])
    assert "0xE9 after 'caf'" in result.details[0] and "`encoding`" in result.details[0]
    assert read(TextParser(encoding="latin-1"), data, block_bytes=1).texts == ["plain", "café au lait"]


@pytest.mark.parametrize("actual", ["utf-8-sig", "utf-16"])
def test_a_mark_wins_over_the_encoding(actual):
    assert read(TextParser(encoding="latin-1"), CLEAN.encode(actual), block_bytes=1).texts == LINES


@pytest.mark.parametrize(
    ("encoding", "good", "bad"),
    [
        ("cp1252", "é", b"\xe9\x81"),
        ("shift_jis", "日本", b"\x93\xfa\xff"),
        ("utf-16-le", "é", b"a\x00\x00\xd8"),
    ],
)
def test_bad_bytes_in_another_encoding_are_kept_as_stored(encoding, good, bad):
    data = f"{good}\n".encode(encoding) + bad + f"\n{good}".encode(encoding)
    result = read(TextParser(encoding=encoding), data, chunk_bytes=1)
    assert (result.texts, result.bad) == ([good, good], [(2, "invalid_encoding", bad)])


def test_a_nul_byte_spoils_only_its_line():
    result = read(TextParser(), b"one\nt\0wo\nthree\n")
    assert (result.texts, result.bad) == (["one", "three"], [(2, "nul_byte", b"t\0wo")])


def test_a_character_cannot_be_made_of_two_lines():
    assert [line for line, _, _ in read(TextParser(), b"a\xc3\n\xa9b\n").bad] == [1, 2]


def test_the_line_limit_is_exact():
    data = b"12345\r\n123456\n" + b"x" * 200_000 + b"\nend"
    result = read(TextParser(max_line_bytes=5), data, chunk_bytes=999)
    assert result.texts == ["12345", "end"]
    assert result.bad == [(2, "too_long", b"12345"), (3, "too_long", b"xxxxx")]


def test_paragraphs_end_at_blank_lines():
    data = b"\n\none\r\n  two\r\n \t\r\n\r\nbad \xff\nrest\n\nfar too\nlong for\nthe limit\n\nlast"
    result = read(TextParser(unit_name="paragraph", max_line_bytes=12), data, chunk_bytes=3, block_bytes=1)
    assert (result.texts, result.lines, result.line_count) == (["one\n  two", "last"], [3, 14], 14)
    assert result.bad == [(7, "invalid_utf8", b"bad \xff\nrest"), (10, "too_long", b"far too\nlong")]


def test_a_file_is_one_row():
    assert read(TextParser(unit_name="file"), "a\r\n\r\nb\rc\r\n".encode("utf-16")).texts == ["a\n\nb\rc\n"]
    assert read(TextParser(unit_name="file", max_line_bytes=3), b"a\nb\n").bad == [(1, "too_long", b"a\nb")]


def split_in_python(data, limit):
    *ended, last = data.split(b"\n")
    good, bad = [], []
    for number, line in enumerate(ended + [last] * bool(last.replace(BOM, b"")), 1):
        line = line.removesuffix(b"\r")
        while line.startswith(BOM):
            line = line[3:]
        if len(line) > limit or b"\0" in line or line.decode(errors="ignore").encode() != line:
            bad.append((number, line[:limit]))
        else:
            good.append(line.decode())
    return good, bad


PIECES = [
    b"a",
    b"word ",
    b"\n",
    b"\n",
    b"\r",
    b"\r\n",
    BOM,
    "é日\u2028\x85".encode(),
    b"\xe9",
    b"\0",
    b"x" * 70,
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.integers(1, 40), st.integers(1, 40))
def test_lines_do_not_depend_on_where_blocks_and_buffers_are_cut(pieces, block_bytes, chunk_bytes):
    data, parser = b"start\n" + b"".join(pieces), TextParser(max_line_bytes=20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "KEPT_BYTES", 40)  # so that long lines are skipped through, as huge ones are
        result = read(parser, data, block_bytes=block_bytes, chunk_bytes=chunk_bytes)
        assert result == read(parser, data)
    assert (result.texts, [(line, raw) for line, _, raw in result.bad]) == split_in_python(data, 20)
