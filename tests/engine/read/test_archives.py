"""Members of archives are listed and read as the same files in a folder are."""

import gzip
import io
import os
import pickle
import random
import subprocess
import tarfile
import tracemalloc
import zipfile
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparkseq as ss
from sparkseq.engine.read.listing import explain_no_match, list_files, read_together
from sparkseq.formats.archives import members
from sparkseq.formats.base import UnreadableError
from tests.engine.outputs.test_write import settings
from tests.ops.sources.files import write_files
from tests.support.archives import pack
from tests.support.pipelines import made_up_pairs, pairs_of

KINDS = ["c.zip", "C.ZIP", "c.tar", "c.tar.gz", "c.tgz", "c.tar.bz2", "c.tar.xz", "c.tar.zst"]
NOISE = random.Random(0).randbytes(300_000)
FILES = {
    "z/train.de": b"Hallo\n",
    "a/train.de": NOISE,
    "a/deep/" + "long" * 40 + "/grüße.txt": b"x",
    "a[1].txt": b"",
    "en-de.de": b"y\n",
    ".hidden": b"h",
    "_SUCCESS": b"",
    "__MACOSX/a/._train.de": b"\0\5",
}


def found(pattern, root):
    def content(file):
        with file.location.open() as stream:
            return stream.read()

    files = list_files(f"{root}{pattern}", None)
    return [(os.path.relpath(file.path, root), file.size, file.captures, content(file)) for file in files]


def contents(path):
    return {name: content for name, _, _, content in found("", path)}


@pytest.mark.parametrize("name", KINDS)
def test_patterns_match_as_in_the_unpacked_folder(tmp_path, name):
    archive = pack(tmp_path / name, {f"./{member}": content for member, content in FILES.items()})
    write_files(tmp_path / "folder", FILES)
    assert len(found("", archive)) == 5
    for pattern in [
        "",
        "/",
        "/a",
        "/*/train.de",
        "/**/*.txt",
        "/a[1].txt",
        "/{x}/train.{y}",
        "/.hidden",
        "/no",
    ]:
        assert found(pattern, archive) == found(pattern, tmp_path / "folder")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_the_other_methods_of_zip(tmp_path, method):
    assert contents(pack(tmp_path / "c.zip", {"a": NOISE, "b": ""}, method)) == {"a": NOISE, "b": b""}


def test_what_the_tar_program_writes(tmp_path):
    write_files(tmp_path / "in", {"a/one": NOISE, "b": "2"})
    os.link(tmp_path / "in/b", tmp_path / "in/hard")
    (tmp_path / "in/a/soft").symlink_to("../b")
    subprocess.run(["tar", "-czf", "../c.tgz", "."], cwd=tmp_path / "in", check=True)
    assert contents(tmp_path / "c.tgz") == contents(tmp_path / "in") != {}


def test_only_a_path_that_spells_the_ending_enters_an_archive(tmp_path):
    pack(tmp_path / "in/2020.zip", {"a.txt": "1"}), pack(tmp_path / "in/2021.zip", {"a.txt": "2"})
    write_files(tmp_path / "in", {"real.zip/a.txt": "3"})
    assert [
        (captures, content) for _, _, captures, content in found("/{year}.zip/a.txt", tmp_path / "in")
    ] == [
        ({"year": "2020"}, b"1"),
        ({"year": "2021"}, b"2"),
        ({"year": "real"}, b"3"),
    ]
    for pattern in ("/*/a.txt", "/**/*.txt"):
        assert [name for name, *_ in found(pattern, tmp_path / "in")] == ["real.zip/a.txt"]
    assert list(contents(tmp_path / "in")) == ["2020.zip", "2021.zip", "real.zip/a.txt"]


def test_odd_names(tmp_path):
    twice = [("/abs", "1"), ("../up", "2"), ("again", "old"), ("again", "new")]
    assert contents(pack(tmp_path / "c.tar", twice)) == {"abs": b"1", "again": b"new", "up": b"2"}
    archive = pack(tmp_path / "c.zip", {"win\\a.txt": "1", "empty/": "", "mac__": "2"})
    archive.write_bytes(archive.read_bytes().replace(b"mac__", "macü".encode()))
    assert contents(archive) == {"macü": b"2", "win/a.txt": b"1"}


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_member_that_cannot_be_read_stops_only_its_readers(tmp_path):
    odd = {"out": {"type": tarfile.SYMTYPE, "linkname": "/a"}, "pipe": {"type": tarfile.FIFOTYPE}}
    pack(tmp_path / "c.tar", {"a": "1", **odd, "inner.zip": "PK"})
    pack(tmp_path / "c.zip", [("a", "1"), ("twice", "2"), ("twice", "3")])
    with zipfile.ZipFile(tmp_path / "c.zip", "a") as archive:
        for name, field, value in [("secret", "flag_bits", 1), ("big", "compress_type", 9)]:
            archive.writestr(name, "x")
            setattr(archive.getinfo(name), field, value)
    assert found("/a", tmp_path / "c.tar") == found("/a", tmp_path / "c.zip") == [("a", 1, {}, b"1")]
    for path, message in [
        ("c.tar/out", "link to no file"),
        ("c.tar/pipe", "a pipe"),
        ("c.tar/inner.zip/a", "archive inside an archive"),
        ("c.zip/twice", "several members"),
        ("c.zip/secret", "encrypted"),
        ("c.zip/big", "deflate64"),
    ]:
        with pytest.raises(ss.DataError, match=message):
            found(f"/{path}", tmp_path)


@pytest.mark.parametrize(
    ("name", "method"),
    [*(("c.zip", method) for method in (0, 8, 12, 14)), *((name, 0) for name in KINDS[2:4] + KINDS[5:7])],
)
def test_a_cut_or_damaged_archive_never_gives_other_bytes(tmp_path, name, method):
    files = {"a": b"one\n" * 128, "b": NOISE[:1000]}
    whole = pack(tmp_path / name, files, method).read_bytes()
    cut = [whole[:size] for size in range(0, min(len(whole), 3072), 64)]
    # A plain tar has checksums only of its headers, and a zip none of its names.
    places = [1100, 1200] if name == "c.tar" else range(40, whole.find(b"PK\1\2") % len(whole), 37)
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in places]
    refused = 0
    for number, content in enumerate([*cut, *flipped]):
        (path := tmp_path / f"{number}-{name}").write_bytes(content)
        try:
            assert contents(path) == files
        except ss.DataError as error:
            assert "again" in str(error)
            refused += 1
    assert refused > len(cut) + len(flipped) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tar: tar + tar, "data follows the end"),
        (lambda tar: b"<html>Not found</html>", "no zip or tar archive"),
        (lambda tar: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    ],
)
def test_what_is_not_one_archive(tmp_path, change, message):
    path = pack(tmp_path / "c.tar", {"a": "1"})
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ss.DataError, match=rf"c\.tar: .*{message}"):
        contents(path)


def test_a_wrong_name_is_told_what_there_is(tmp_path):
    archive = pack(tmp_path / "c.zip", {"v1/news.en": "", "README": ""})
    assert "Did you mean 'v1/news.en'?" in explain_no_match(f"{archive}/news.en")
    assert "It holds README, v1/news.en." in explain_no_match(f"{archive}/*.jsonl")
    assert "Did you mean 'c.zip'?" in explain_no_match(f"{tmp_path}/d.zip/news.en")


@pytest.mark.parametrize(("name", "method"), [("c.zip", 8), ("c.zip", 12), ("c.tar.gz", 0)])
def test_a_member_that_unpacks_to_much_takes_little_memory(tmp_path, name, method):
    size = 32 << 20
    [file] = list_files(str(pack(tmp_path / name, {"a": b"a" * size}, method)), None)
    tracemalloc.start()
    try:
        with file.location.open() as stream:
            seen = sum(map(len, iter(lambda: stream.read(1 << 16), b"")))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen == size and peak < size * 0.75


def test_the_members_of_a_compressed_tar_take_one_pass(tmp_path):
    names = [f"{number:03}" for number in random.Random(0).sample(range(300), 300)]
    archive = pack(tmp_path / "c.tar.gz", {name: name * 1000 for name in names})
    files = list_files(str(archive), None)
    with mock.patch("sparkseq.formats.archives.tar_members", side_effect=AssertionError("listed again")):
        assert [file.member for file in list_files(f"{archive}/*", None)] == [file.member for file in files]
    [group] = read_together(files, range(len(files)))
    opener = mock.Mock(side_effect=lambda: archive.open("rb"))
    sent = pickle.loads(pickle.dumps([files[number].member for number in group]))
    assert [member.open(opener).read().decode() for member in sent] == [name * 1000 for name in names]
    assert opener.call_count == 1


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), row_group_size=1)
    return buffer.getvalue()


def test_a_parquet_member_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(members, "LARGEST_PARQUET", 100)
    with pytest.raises(UnreadableError, match="held in memory"):
        contents(pack(tmp_path / "c.zip", {"a.parquet": parquet(text=["a"])}))


@pytest.mark.tunes_spark
def test_every_source_reads_members(spark, tmp_path):
    encoder, decoder = made_up_pairs(300)
    english, german = ("".join(f"{line}\n" for line in side) for side in (encoder, decoder))
    middle = german.index("d150 ")
    tar = pack(
        tmp_path / "c.tar.gz",
        {
            "2/train.de": german[middle:],
            "1/train.de": gzip.compress(german[:middle].encode()),
            "a.parquet": parquet(encoder=["p", "q"], decoder=["P", "Q"]),
        },
    )
    others = {
        "a.jsonl": '{"encoder": "j", "decoder": "J"}\n{\n',
        "a.tsv": "encoder\tdecoder\nt, u\tT\n",
        "chat.jsonl": '{"prompt": "c", "completion": "C"}\n',
    }
    archive = pack(tmp_path / "c.zip", {"news.en": english, **others})
    chat = ss.read_chat(f"{archive}/chat.jsonl")
    for number, side in enumerate(("encoder", "decoder")):
        chat = chat.compute(side, f"messages[{number}].content")
    plan = ss.concat(
        [
            ss.merge([ss.read_text(f"{archive}/news.en")], [ss.read_text(f"{tar}/*/train.de")]),
            ss.read_parquet(f"{tar}/a.parquet"),
            ss.read_jsonl(f"{archive}/*a.jsonl", on_error="quarantine"),
            ss.read_csv(f"{archive}/a.tsv"),
            chat.select(["encoder", "decoder"]),
        ]
    )
    with settings(spark, {"spark.sql.files.maxPartitionBytes": "5000"}):  # a plain file would be cut
        dataset = plan.write(tmp_path / "out", shuffle=False)
    rest = [("p", "P"), ("q", "Q"), ("j", "J"), ("t, u", "T"), ("c", "C")]
    assert pairs_of(dataset.rows()) == [*zip(encoder, decoder, strict=True), *rest]
    assert dataset.trace("train", 151) == [
        {"file": f"{archive}/news.en", "line": 152, "partner": {"file": f"{tar}/2/train.de", "line": 2}}
    ]
    assert [(bad["file"], bad["line"]) for bad in dataset.quarantined()] == [(f"{archive}/a.jsonl", 2)]
    assert plan.write(tmp_path / "out", shuffle=False).manifest == dataset.manifest
    pack(archive, {"news.en": english.upper(), **others})
    with pytest.raises(ss.SparkseqError, match="overwrite"):
        plan.write(tmp_path / "out", shuffle=False)


def test_members_that_are_not_what_the_source_reads(spark, tmp_path):
    archive = pack(tmp_path / "c.zip", {"a.txt": "some text\n" * 9}, zipfile.ZIP_STORED)
    with pytest.raises(ss.DataError, match=r"c\.zip/a\.txt: this is not a whole Parquet file"):
        next(ss.read_parquet(archive).iterator())
    archive.write_bytes(archive.read_bytes().replace(b"some", b"same", 1))
    with pytest.raises(ss.DataError, match=r"c\.zip/a\.txt: the zip archive is cut off or damaged \(Bad CRC"):
        next(ss.read_text(archive, on_error="quarantine").iterator())
