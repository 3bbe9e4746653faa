import gzip
import itertools
import xml.etree.ElementTree as ET
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq.formats.base import Block, UnreadableError
from sparkseq.formats.compression import as_stream
from sparkseq.formats.tmx import TmxParser
from tests.formats.reading import read
from tests.support.pipelines import pairs_of
from tests.support.tmx import memory, unit

PARSER = TmxParser(codes=("en", "de"))
GOOD = unit(en="Greetings", de="Grüße")
PAIR = ("Greetings", "Grüße")
TEXTS = st.text(st.sampled_from("aü日😀 \n\t<>&\"'\u2028]/tu"), max_size=12)


@given(st.lists(st.dictionaries(st.sampled_from(["en", "de", "fr"]), TEXTS)), st.integers(1, 200))
def test_it_reads_what_elementtree_wrote(units, chunk_bytes):
    body = ET.SubElement(root := ET.Element("tmx"), "body")
    for texts in units:
        tu = ET.SubElement(body, "tu")
        for code, text in texts.items():
            ET.SubElement(ET.SubElement(tu, "tuv", {"xml:lang": code}), "seg").text = text
    found = read(PARSER, ET.tostring(root, "utf-8"), chunk_bytes=chunk_bytes)
    assert pairs_of(found.rows) == [(each["en"], each["de"]) for each in units if {"en", "de"} <= set(each)]
    assert len(found.rows) + found.skipped["missing_language"] == len(units)
    assert all(line <= found.line_count for line in found.lines)


def test_real_text(corpora):
    sides = [
        (corpora / f"ntrex/newstest2019-{name}.txt").read_text("utf-8").split("\n")[:-1]
        for name in ("src.eng", "ref.jpn")
    ]
    pairs = list(zip(*sides, strict=True))
    content = memory(*(unit(ja=escape(ja), en=escape(en)) for en, ja in pairs))
    found = read(TmxParser(codes=("en", "ja")), content, chunk_bytes=70_000)
    assert pairs_of(found.rows) == pairs
    assert (found.lines, found.line_count) == (list(range(4, 4 + len(pairs))), content.count("\n"))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: text.replace("UTF-8", "UTF-16LE").encode(),  # after iconv
        lambda text: text.replace("UTF-8", "windows-1252").encode("cp1252"),
        lambda text: text.replace("UTF-8", "GB18030").encode("gb18030"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"\n {text}\n\n".encode(),
        lambda text: text.replace("<tmx", '<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx xmlns="urn:tmx"').encode(),
        lambda text: text.replace('xml:lang="en"', "lang='EN_gb'").replace("</tu>", "</tu\n>").encode(),
        lambda text: text.replace("<body>", f"<body><!-- {unit(en='a', de='b')} -->").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_files_as_tools_save_them(saved):
    found = read(PARSER, saved(memory(GOOD, GOOD)))
    assert (pairs_of(found.rows), found.bad, found.warnings) == ([PAIR] * 2, [], [])


def test_the_option_beats_the_declaration_and_a_doubtful_one_gets_a_warning():
    latin = TmxParser(codes=("en", "de"), encoding="latin-1")
    assert pairs_of(read(latin, memory(GOOD).encode("latin-1")).rows) == [PAIR]
    assert "looks like UTF-8" in read(PARSER, memory(GOOD).replace("UTF-8", "ISO-8859-1")).warnings[0]


def test_markup_in_a_text():
    marked = '<bpt i="1">&lt;a title="<sub>tip <hi>x</hi></sub>"&gt;</bpt>A<ept i="1">&lt;/a&gt;</ept> <ph/>'
    noted = unit(en=f"{marked}<hi>b<ut>{{}}</ut></hi>&#233;&amp;<![CDATA[</tu>]]>", de="")
    noted = noted.replace("<seg>", '<note>n</note><prop type="p">q</prop><seg>')
    assert pairs_of(read(PARSER, memory(noted)).rows) == [("A bé&</tu>", "")]


def test_which_text_a_code_takes():
    content = memory(unit(pt_BR="br", pt="pt"), unit(pt_BR="br", pt_PT="pt"), unit(pt_BR="br", ptx="no"))
    for codes, pair in [(("pt", "pt-br"), ("pt", "br")), (("pt-br", "pt"), ("br", "pt"))]:
        found = read(TmxParser(codes=codes), content)
        assert (pairs_of(found.rows), found.skipped) == ([pair] * 2, {"missing_language": 1})
    found = read(PARSER, memory(unit(en_US="a", en_GB="b", de="c"), unit(en="a", EN="b", de="c")))
    assert [problem for _, problem, _ in found.bad] == ["ambiguous_language"]
    assert pairs_of(found.rows) == [("a", "c")] and "the first is read" in found.warnings[0]


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize("doctype", ["", '<!DOCTYPE tmx SYSTEM "tmx14.dtd">'])
@pytest.mark.parametrize(
    ("broken", "problem", "words"),
    [
        (unit(en="AT&T is", de="b"), "invalid_xml", "AT&T"),
        (unit(en="a&nbsp;b", de="b"), "invalid_xml", "no entity &nbsp;"),
        (unit(en="a&#x1E;", de="b"), "invalid_xml", "invalid character"),
        (unit(en="a\x0b", de="b"), "invalid_xml", "not valid XML"),
        (unit(en="a<b>", de="b"), "invalid_xml", "mismatched tag"),
        (GOOD.replace("</tu>", "") + GOOD, "invalid_xml", "<tu> starts before"),
        (unit(en="a\udcff", de="b"), "invalid_utf8", "0xFF"),
        (unit(en="a\n" * 50_000, de="b"), "too_long", "max_line_bytes"),
    ],
    ids=range(8),
)
def test_a_broken_unit_is_one_bad_record(broken, problem, words, doctype, chunk_bytes):
    content = memory(broken, GOOD, broken, GOOD).replace("<tmx", f"{doctype}<tmx")
    parser = TmxParser(codes=("en", "de"), max_line_bytes=1000)
    found = read(parser, content.encode(errors="surrogateescape"), chunk_bytes=chunk_bytes)
    more = broken.count("\n")
    assert (pairs_of(found.rows), found.lines) == ([PAIR] * 2, [5 + more, 7 + 2 * more])
    assert [bad[:2] for bad in found.bad] == [(4, problem), (6 + more, problem)]
    assert broken.encode(errors="surrogateescape")[:900] in found.bad[1][2]
    assert all(words in detail for detail in found.details)


@pytest.mark.parametrize(
    ("content", "words", "line"),
    [
        (memory(GOOD, GOOD)[:-40], "cut off", 5),
        (memory(GOOD).removesuffix("</body></tmx>\n"), "cut off", 5),
        (memory(GOOD) * 2, "junk after document element", 6),
        (memory(GOOD).replace("<header", "<header <"), "not valid XML", 2),
        ("plain text\n", "not valid XML", 1),
        ("<xliff><body/></xliff>", "root <xliff>", None),
        (memory(GOOD).replace("UTF-8", "klingon"), "Set `encoding`", 1),
        (
            f'<!DOCTYPE tmx [<!ENTITY a "b">]><tmx><body>{unit(en="&a;", de="")}</body></tmx>',
            "never exp",
            None,
        ),
        ('<!DOCTYPE tmx [<!ENTITY a SYSTEM "other.txt">]><tmx/>', "never expanded", None),
        ('<!DOCTYPE tmx [<!ENTITY % a "">]><tmx/>', "never expanded", None),
    ],
    ids=range(10),
)
def test_refusals(content, words, line):
    with pytest.raises(UnreadableError, match=words) as caught:
        read(PARSER, content)
    assert caught.value.line == line


@pytest.mark.parametrize("start", [b"<tmx><body><tu><tuv><seg>", b"<tmx><body><!--"])
@pytest.mark.parametrize("filler", [b"a" * 1000, b"<![CDATA[</tu>"])
def test_an_endless_unit_is_noticed_at_the_limit(start, filler):
    stream = as_stream(itertools.chain([start], itertools.repeat(filler * 100)))
    batch = next(TmxParser(codes=("en", "de"), max_line_bytes=100_000).parse(stream, Block("a")))
    assert batch["_ss_problem"].to_pylist() == ["too_long"]
