"""Corpora as they are published: archives and TMX."""

from sparkseq.engine.read.listing import list_files
from tests.cli.init.support import DE, EN, comments_of, ops_of, records
from tests.support.archives import pack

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
