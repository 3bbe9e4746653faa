import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkseq.formats.base import UnreadableError
from sparkseq.formats.csv.dialect import find_dialect
from sparkseq.formats.csv.parser import CsvParser
from tests.formats.reading import read

PAIR = (("source", "source"), ("target", "target"))
ROWS = [{"source": "NA", "target": "null"}, {"source": "007", "target": "C:\\dir\\"}]
CLEAN = "source,target\nNA,null\n007,C:\\dir\\\n"

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr only": CLEAN.replace("\n", "\r"),
    "cr only, with a final lf": CLEAN[:-1].replace("\n", "\r") + "\n",
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN[:-1],
    "mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "all quoted": '\ufeff"source","target"\n"NA","null"\n"007","C:\\dir\\"\n',
    "title": "Exported pairs\n\n" + CLEAN,
    "padded title": "Exported pairs,\n,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "header in another case": CLEAN.replace("source,target", " Source , TARGET"),
    "spaces after the delimiter": 'source, target\nNA, "null"\n007, C:\\dir\\\n',
    "another order": "target,source\nnull,NA\nC:\\dir\\,007\n",
    "two files after cat": "\ufeffsource,target\nNA,null\n\ufeffsource,target\n007,C:\\dir\\\n",
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
@pytest.mark.parametrize("columns", [PAIR, None])
def test_forms_read_like_a_clean_file(form, columns):
    result = read(CsvParser(columns=columns), SAME_AS_CLEAN[form], name="a.csv", chunk_bytes=5)
    assert (result.rows, result.bad) == (ROWS, [])
    assert bool(result.warnings) == any(word in form for word in ("title", "hint", "cat"))


def test_rows_keep_the_line_they_start_on():
    result = read(CsvParser(columns=PAIR), 'Title, with comma\nsource,target\n"a\n\nb","say ""hi"""\n\nc,d\n')
    assert result.rows == [{"source": "a\n\nb", "target": 'say "hi"'}, {"source": "c", "target": "d"}]
    assert (result.lines, result.line_count) == ([3, 7], 7)


def test_the_delimiter_is_the_one_under_which_the_header_holds_the_fields():
    data = "price, net;name, short\n1,5;a,b\n"
    assert read(CsvParser(columns=(("text", "price, net"),)), data).texts == ["1,5"]


def test_an_ambiguous_delimiter_is_refused():
    with pytest.raises(UnreadableError, match="Set `delimiter`"):
        read(CsvParser(header=False), "Hello, you;Hallo, du\nYes, sir;Ja, Herr\n")


def test_too_many_or_too_few_fields_spoil_only_their_rows():
    result = read(CsvParser(columns=PAIR), "source,target\na,b,c\nd\ne,f\ng,h,\n")
    assert result.rows == [{"source": "e", "target": "f"}]
    assert result.bad == [(2, "field_count", b"a,b,c"), (3, "field_count", b"d"), (5, "field_count", b"g,h,")]
    assert "has 3 fields, but the header (line 1) has 2" in result.details[0]


def test_one_column_with_bare_commas_is_not_taken_for_a_title():
    result = read(CsvParser(), "text\nYes, sir\nNo, sir\nWell, sir\n", name="a.csv")
    assert [problem for _, problem, _ in result.bad] == ["field_count"] * 3


def test_an_empty_cell_of_a_single_column_keeps_its_place():
    assert read(CsvParser(), "text\na\n\n\nb\n\n").texts == ["a", "", "", "b"]


def test_backslash_escapes_are_refused_by_name():
    result = read(CsvParser(), 'a,b\n1,"say \\"hi\\" now"\n2,fine\n')
    assert (result.lines, result.bad[0][:2]) == ([3], (2, "bad_quoting"))
    assert "backslash" in result.details[0]


@pytest.mark.parametrize("rows", ['1,"open\n2,b\n', '1,"open\n2,"b"\n3,c\n', '1,"x \\"y\\"\nmore, text"\n'])
def test_a_row_whose_end_is_unknown_refuses_the_file(rows):
    with pytest.raises(UnreadableError, match="quote mark") as caught:
        read(CsvParser(), "a,b\n" + rows)
    assert caught.value.line == 2


def test_a_quote_mark_is_text_in_tsv():
    data = 'a\tb\n"open\tone\ntwo\tclosed"\n'
    assert read(CsvParser(), data).rows == [{"a": '"open', "b": "one"}, {"a": "two", "b": 'closed"'}]
    assert read(CsvParser(quoting=True), 'a\tb\n"x\ty"\tz\n').rows == [{"a": "x\ty", "b": "z"}]


def test_a_tsv_that_looks_quoted_is_not_misread_silently():
    data = 'a\tb\n1\t"say ""hi"""\n'
    assert "line 2 looks quoted" in read(CsvParser(), data).warnings[0]
    assert read(CsvParser(quoting=False), data).warnings == []
    with pytest.raises(UnreadableError, match="quoting: true"):
        read(CsvParser(columns=PAIR), '"source"\t"target"\n"a"\t"b"\n')


@pytest.mark.parametrize("character", ["\r", "\u2028", "\x85", "\f"])
def test_only_a_line_end_ends_a_row(character):
    value = f"x{character}y"
    assert read(CsvParser(), f'a,b\n{value},z\n{value},"{value}"\n').rows == [
        {"a": value, "b": "z"},
        {"a": value, "b": value},
    ]
    assert read(CsvParser(header=False), f"{value}\tz\n").rows == [{"0": value, "1": "z"}]


def test_fields_are_numbered_without_a_header():
    parser = CsvParser(header=False, columns=(("encoder", 2), ("decoder", 0)))
    assert read(parser, "a, b\tc\td, e\n").rows == [{"encoder": "d, e", "decoder": "a, b"}]
    with pytest.raises(UnreadableError, match="no field 2: the first row has 2"):
        read(parser, "a\tb\n")


@pytest.mark.parametrize(
    ("columns", "data", "message"),
    [
        (PAIR, "source;targte\na;b\n", "no field 'target'. Did you mean 'targte'"),
        (PAIR, "source,target,target\na,b,c\n", "more than once.*1 or 2"),
        (None, "id,ID\na,b\n", "more than once"),
        (None, b"caf\xe9,b\n1,2\n", "header cannot be read.*encoding"),
        (None, "a,b\n1,2\nb,a\n2,1\n", "header again, in another order"),
    ],
)
def test_header_faults_refuse_the_file(columns, data, message):
    with pytest.raises(UnreadableError, match=message):
        read(CsvParser(columns=columns), data)


def test_an_unnamed_field_goes_by_its_number():
    result = read(CsvParser(), ",Source Text\n0,a\n")
    assert (result.rows, result.facts) == ([{"0": "0", "source text": "a"}], [["0", "Source Text"]])


def test_a_delimiter_that_ends_every_line_makes_no_column():
    assert read(CsvParser(), "a,b,\n1,2,\n").facts == [["a", "b"]]
    assert read(CsvParser(), "a,b,\n1,2,\n3,4,note\n").facts == [["a", "b", "2"]]


def test_a_heading_that_spans_the_header_is_a_title():
    assert read(CsvParser(), "Values,,\na,b,c\n1,2,3\n").rows == [{"a": "1", "b": "2", "c": "3"}]


def test_bad_bytes_spoil_the_whole_quoted_row():
    result = read(CsvParser(), b'a,b\n1,"x\ncaf\xe9"\n2,"\0"\n3,ok\n')
    assert (result.lines, result.bad) == (
        [5],
        [(2, "invalid_utf8", b'1,"x\ncaf\xe9"'), (4, "nul_byte", b'2,"\0"')],
    )


def test_a_bad_first_row_is_not_skipped():
    assert read(CsvParser(header=False), "\0\na\n").bad == [(1, "nul_byte", b"\0")]


def test_long_rows():
    long = "x" * 200_000  # past the csv module's own limit
    assert read(CsvParser(), f'a,b\n1,"{long}"\n').rows == [{"a": "1", "b": long}]
    assert read(CsvParser(header=False), f"{long}\tb\nc\td\n", name="a.tsv").lines == [1, 2]
    assert read(CsvParser(max_line_bytes=9), f"a,b\n1,{long}\n2,b\n").bad == [(2, "too_long", b"1,xxxxxxx")]
    with pytest.raises(UnreadableError, match="max_line_bytes"):
        read(CsvParser(max_line_bytes=99), 'a,b\n1,"open\n' + "2,b\n" * 100)


@pytest.mark.parametrize("data", ["", "\n\ufeff\n", "a,b\n"])
def test_a_file_without_rows(data):
    assert read(CsvParser(), data).rows == []


def test_a_layout_can_be_guessed_from_a_head():
    layout = find_dialect("a.csv", b"My export\n\nen;de\nYes, sir;Ja\nNo;Nein\n")
    assert (layout.delimiter, layout.rows[0]) == (";", (3, ["en", "de"]))


CELLS = st.text(st.sampled_from('ab ,;\t"\\\r\né\u2028'), max_size=6)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(CELLS.map("x{}".format), CELLS), max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 30),
)
def test_whatever_the_csv_module_writes_reads_back(rows, delimiter, quoting, chunk_bytes):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("source", "target"), *rows])
    result = read(CsvParser(columns=PAIR, quoting=True), text.getvalue(), chunk_bytes=chunk_bytes)
    assert ([tuple(row.values()) for row in result.rows], result.bad) == (rows, [])


ODD_CELLS = [
    "x",
    "x",
    "x",
    "é y",
    "",
    " ",
    "a",
    "b",
    '"q"',
    '"q,\t""r"',
    '"two\nlines"',
    '"q"r',
    'q"r',
    '""',
    "\\",
]
ODD_CELLS += ["\r", "\0", "\ufeff", "\udce9", "x,y", "x\ty", "NA", "x" * 50]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.sampled_from(ODD_CELLS), st.sampled_from(ODD_CELLS)), max_size=5),
    st.sampled_from([",", "\t"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from([1, 2]),
    st.sampled_from([1, 9]),
)
def test_rows_do_not_depend_on_where_buffers_are_cut(rows, delimiter, end, width, chunk_bytes):
    """A buffer that holds the header is read a row at a time; the others go to Arrow where they can."""
    text = "".join(delimiter.join(row[:width]) + end for row in [("a", "b"), *rows])

    def outcome(**options):
        parser = CsvParser(delimiter=delimiter, max_line_bytes=40)
        try:
            return read(parser, text.encode(errors="surrogateescape"), **options)
        except UnreadableError as error:
            return error.line, str(error)

    assert outcome(chunk_bytes=chunk_bytes) == outcome()


def test_an_unusual_guess_without_a_header_gets_a_warning():
    data = "a|b\nc|d"
    assert "cut at '|'" in read(CsvParser(header=False), data, name="a.csv").warnings[0]
    assert read(CsvParser(header=False, delimiter="|"), data, name="a.csv").warnings == []
    for name, usual in (("a.csv", ","), ("a.tsv", "\t")):
        assert read(CsvParser(header=False), data.replace("|", usual), name=name).warnings == []


@pytest.mark.parametrize(
    "data",
    [
        "kind,body\ntext,hello\nimage,cat\n",
        "kind,body\nimage,cat\ntext,hello\n",
        "kind, body\ntext,hello\n",
        ",kind,body\n0,text,hello\n",
        "body\ntext\nhello\n",
    ],
)
def test_a_data_row_is_not_taken_for_the_header(data):
    with pytest.raises(UnreadableError, match=r"no field 'text'.*body") as caught:
        read(CsvParser(columns=(("text", "text"),)), data)
    assert caught.value.line == 1


@pytest.mark.parametrize(
    "data", ["Export,,,\nMade on,Monday,,\nid,text,a,b\n1,hello,2,3\n", "My export\ntext\nhello\n"]
)
def test_a_title_as_wide_as_the_table_is_skipped(data):
    assert read(CsvParser(columns=(("text", "text"),)), data).texts == ["hello"]


@pytest.mark.parametrize("chunk_bytes", [1, 100])
def test_leading_empty_cells_of_a_single_column_keep_their_place(chunk_bytes):
    parser = CsvParser(header=False, columns=(("text", 0),))
    result = read(parser, "\n\na\nb\n", chunk_bytes=chunk_bytes)
    assert (result.texts, result.lines) == (["", "", "a", "b"], [1, 2, 3, 4])
    assert read(parser, "\n\na,x\nb,y\n", chunk_bytes=chunk_bytes).texts == ["a", "b"]


@pytest.mark.parametrize("chunk_bytes", [4, 9, 1 << 20])
@pytest.mark.parametrize(
    ("data", "header", "lines", "skipped"),
    [
        (
            "My export\n\na,b\n1,2\n\n,\n3,4\na,b\n5,6\na,b\n\n",
            True,
            [4, 7, 9],
            {"title_row": 1, "empty_row": 4, "repeated_header": 2},
        ),
        ("a,b\n1,2\nA,B\n3,4\nA,c\n", True, [2, 4, 5], {"repeated_header": 1}),
        ("\na\n1\n\n2\n\n\n", True, [3, 4, 5], {"empty_row": 3}),
        ("\n1\n\n2\n\n", False, [1, 2, 3, 4], {"empty_row": 1}),
        ("\n1,2\n\n3,4\n", False, [2, 4], {"empty_row": 2}),
    ],
)
def test_each_line_is_a_row_or_the_header_or_counted(data, header, lines, skipped, chunk_bytes):
    result = read(CsvParser(header=header), data, chunk_bytes=chunk_bytes)
    assert (result.lines, result.skipped) == (lines, skipped)
    assert len(lines) + header + result.skipped.total() == data.count("\n")


@pytest.mark.parametrize(
    ("first", "options", "is_doubted"),
    [
        ("Good morning.\tGuten Morgen.", {}, True),
        ("7\tsieben", {}, True),
        ("source text\ttarget text", {}, False),
        ("Good morning.\tGuten Morgen.", {"header": False}, False),
        ("Why?\tWarum?", {"columns": (("a", "Why?"), ("b", 1))}, False),
    ],
)
def test_a_header_that_looks_like_data(first, options, is_doubted):
    parser = CsvParser(**{"columns": (("a", 0), ("b", 1)), **options})
    found = read(parser, f"{first}\nThanks.\tDanke.\n", name="a.tsv")
    assert len(found.rows) == 2 - parser.header
    assert ["line 1 looks like data" in warning for warning in found.warnings] == [True] * is_doubted


def test_a_header_that_may_be_a_title_is_warned_of():
    (warning,) = read(CsvParser(), "Glossary,\nen,de\nHello,Hallo\nThanks,\n", name="a.csv").warnings
    assert "If it is a title" in warning
    assert not read(CsvParser(), "text,\nHello,\n", name="a.csv").warnings
