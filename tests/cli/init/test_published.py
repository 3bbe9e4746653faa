"""Corpora as they are published: archives and TMX."""

from xml.sax.saxutils import escape

import pytest

from sparkseq.engine.read.listing import list_files
from tests.cli.init.support import DE, EN, PAIRS, comments_of, ops_of, records, write
from tests.support.archives import pack
from tests.support.tmx import memory, unit

ENGLISH, GERMAN = ("\n".join(side[:200]) for side in (EN, DE))


def read_by(config):
    """The files of each source."""
    paths = [op.path for op in ops_of(config) if hasattr(op, "path")]
    return [[file.name for path in each for file in list_files(path, None)] for each in paths]


def test_an_opus_download(cli):
    sides = {"News.de-en.de": GERMAN, "News.de-en.en": ENGLISH}
    pack("de-en.txt.zip", {**sides, "News.de-en.xml": "<x/>", "README": "", "LICENSE": ""})
    config = cli("init", "de-en.txt.zip").out
    assert read_by(config) == [["de-en.txt.zip/News.de-en.en"], ["de-en.txt.zip/News.de-en.de"]]
    assert "README" in comments_of(config) and "for 200 pairs" in config and '"out/de-en"' in config
    named = cli("init", "de-en.txt.zip/*.de", "de-en.txt.zip/News.de-en.en").out
    assert read_by(named) == read_by(config)[::-1]
    assert "Did you mean 'News.de-en.en'?" in cli("init", "de-en.txt.zip/news.de-en.en", code=3).err


def test_splits_and_records_in_a_tar(cli):
    content = "\n".join(records(lambda en, de, _: {"source": en, "target": de}))
    pack("c.tgz", {"v1/test.jsonl": content, **{f"v1/train-{n}.jsonl": content for n in range(6, 0, -1)}})
    assert read_by(cli("init", "c.tgz").out) == [
        [f"c.tgz/v1/train-{n}.jsonl" for n in range(1, 7)],
        ["c.tgz/v1/test.jsonl"],
    ]


def test_an_archive_in_a_folder_is_not_entered(cli):
    pack("downloads/c.zip", {"a.txt": ENGLISH})
    assert "as in corpus.zip/*.txt" in cli("init", "downloads", code=3).err


def tmx(*codes, **header):
    units = (unit(**{code: escape(pair[n % 2]) for n, code in enumerate(codes)}) for pair in PAIRS)
    return memory(*units, **header)


@pytest.mark.parametrize(
    ("name", "content", "asked", "pair", "unread"),
    [
        ("de-en.tmx.gz", tmx("de", "en"), [], ("en", "de"), ""),
        ("export.xml", tmx("EN-GB", "NO-NO", source="NO-NO"), [], ("no", "en"), ""),
        ("a.tmx", tmx("en-US", "en-GB", "fr"), [], ("en-us", "fr"), '"en-gb"'),
        ("a.tmx", tmx("en", "de", "fr-FR"), ["--field", "fr", "--field", "de"], ("fr", "de"), ""),
    ],
    ids=range(4),
)
def test_the_languages_of_a_memory(cli, name, content, asked, pair, unread):
    printed = cli("init", write(name, [content]), *asked)
    source = ops_of(printed.out)[0]
    assert (source.op_name(), source.encoder, source.decoder) == ("read_tmx", *pair)
    assert "for 40 pairs" in printed.out
    assert (f"not read: {unread}" in printed.err) == bool(unread)


def test_memories_in_an_archive_with_a_broken_unit(cli):
    pack("dgt.zip", {"a.tmx": tmx("en", "de").replace("<seg>", "<seg>&", 1), "b.tmx": tmx("en", "fr")})
    source = ops_of(cli("init", "dgt.zip", "--field", "en", "--field", "de").out)[0]
    assert (source.path, source.on_error) == (("dgt.zip",), "quarantine")
    assert '"en", "fr", "de"' in cli("init", "dgt.zip", "--field", "en", "--field", "it", code=2).err
    assert 'has only "en"' in cli("init", write("a.tmx", [tmx("en")]), code=3).err
