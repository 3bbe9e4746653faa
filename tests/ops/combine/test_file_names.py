import pytest

import sparkseq as ss
from sparkseq.ops.combine._file_names import check_file_order


def check(encoder, decoder):
    return check_file_order(encoder.split(), decoder.split())


@pytest.mark.parametrize(
    ("encoder", "decoder", "shown"),
    [
        (
            "part1.en part10.en part2.en",
            "part01.de part02.de part10.de",
            "part10.en with part02.de; part2.en",
        ),
        (
            "v1/en/1.txt.gz v1/en/10.txt v1/en/2.txt",
            "v2/de/s_001 v2/de/s_002 v2/de/s_010",
            "10.txt with v2/de/s_002",
        ),
        ("News.en books.en", "books.de news.de", "News.en with books.de"),
        ("train.src dev.src", "dev.tgt train.tgt", "train.src with dev.tgt"),
        ("a-b1/en/x a/en/x", "a/de/y a_b1/de/y", "a-b1/en/x with a/de/y"),
        ("2024-1-10.en 2024-1-2.en 2024-2-1.en", "2024-01-02.de 2024-01-10.de 2024-02-01.de", "1-10.en with"),
    ],
)
def test_the_same_names_in_another_order_are_refused(encoder, decoder, shown):
    with pytest.raises(ss.DataError, match=shown):
        check(encoder, decoder)


@pytest.mark.parametrize(
    ("encoder", "decoder", "shown"),
    [
        ("p1.en p2.en p3.en", "p1.de p3.de p4.de", "p2.en with p3.de"),
        ("en/01_intro en/02_end", "de/abschluss_02 de/einleitung_01", "01_intro comes before"),
        ("en/2023-12-31 en/2024-01-01", "de/01-01-2024 de/31-12-2023", "2023-12-31 comes before"),
        ("20230115.en 20230201.en", "01022023.de 15012023.de", "20230115.en comes before"),
        ("202312.en 202401.en", "012024.de 122023.de", "202312.en comes before"),
        ("2024-01.en 2024-02.en", "2024-Feb.de 2024-Jan.de", "2024-01.en comes before"),
        ("p0.en p1.en", "p1.de p2.de", "p0.en with p1.de"),
        ("in/en.txt in/de.txt", "out/de.txt out/en.txt", "in/en.txt with out/de.txt"),
        ("dev.en", "test.de", "dev.en is paired with test.de"),
        ("c/train/en.txt", "c/valid/de.txt", "different parts"),
        ("train.de-en.en", "train.fr-en.fr", "different parts"),
        ("europarl.de-en.en", "news.de-en.de", "different parts"),
        ("c.de c.en", "c.de c.en", "each is paired with itself"),
        ("2023/news.en", "2024/news.de", "different parts"),
        ("corpus.de corpus.en", "corpus.en extra.en", "corpus.en is paired with extra.en"),
        ("news.en ted1.en ted2.en", "TED.de news.de", "news.de last"),
        ("a.en news.en ted1.en ted2.en", "a.de ted.de news.de", "ted.de before news.de"),
        ("news.en x.en y.en", "rest.de news.de", "news.en comes first, but news.de last"),
        ("news2013.en.gz", "news2014.de.gz", "different parts"),
        ("p1.en p2.en", "p3.de p4.de", "p1.en is paired with p3.de"),
        ("p1.en p10.en p2.en", "all.de", "p10.en comes before p2.en"),
        ("xaa xab xac", "p1.de p10.de p2.de", "p10.de comes before p2.de"),
        ("news.en web.en", "empty.de web.de news.de", "news.en comes before web.en"),
    ],
)
def test_a_doubtful_order_gets_a_warning(encoder, decoder, shown):
    assert shown in check(encoder, decoder)


@pytest.mark.parametrize(
    ("encoder", "decoder"),
    [
        ("part1.en part10.en part2.en", "part1.de part10.de part2.de"),
        ("part1.en part2.en part10.en", "part01.de part02.de part10.de"),
        ("questions.txt prompts.txt", "answers.txt replies.txt"),
        ("z.en y.en", "1.de 2.de"),
        ("p2.en p1.en", "all.de"),
        ("news.en ted1.en ted2.en", "news.de ted.de"),
        ("news.en news.de", "news.de news.en"),
        ("eng-deu.eng eng-fra.eng", "eng-deu.deu eng-fra.fra"),
        ("de-en/a.de en-fr/a.en", "de-en/a.en en-fr/a.fr"),
        ("a.en a.en b.en", "a.de a.de b.de"),
        ("a1.en", "b2.de"),
        ("dev.en", "valid.de"),
        ("lang1.txt", "lang2.txt"),
        ("train/test.en", "train/test.de"),
        ("test.src", "test.ref0"),
        ("", ""),
    ],
)
def test_names_that_agree_or_are_unrelated_pass(encoder, decoder):
    assert check(encoder, decoder) is None


def test_a_pair_of_unrelated_names_among_matching_ones_gets_a_warning():
    assert "ted.en with wiki.de" in check_file_order(["news.en", "ted.en"], ["news.de", "wiki.de"])


def test_a_name_is_the_same_with_a_decomposed_accent():
    with pytest.raises(ss.DataError, match="these names disagree"):
        check("films.en \u00e9tude.en", "e\u0301tude.de films.de")


def test_dates_whose_day_and_month_could_be_exchanged():
    iso = ["en/2024-01-02.txt", "en/2024-02-01.txt"]
    assert "starts with its day" in check_file_order(iso, ["de/01.02.2024.txt", "de/02.01.2024.txt"])
    assert check_file_order(iso, ["de/2024_01_02.txt", "de/2024_02_01.txt"]) is None


@pytest.mark.parametrize(("ours", "theirs", "is_mixed"), [("src", "tgt", True), ("en", "de", False)])
def test_files_of_opposite_directions(ours, theirs, is_mixed):
    said = check_file_order(*([f"a.de-en.{end}", f"b.en-de.{end}"] for end in (ours, theirs)))
    assert "opposite directions" in said if is_mixed else said is None


def test_two_pieces_that_are_counted_by_letters():
    assert "different parts" in check_file_order(["chunk_aa.en"], ["chunk_ab.de"])
    assert check_file_order(["chunk_aa.en"], ["chunk_aa.de"]) is None
