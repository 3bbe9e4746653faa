"""Sides that are wrong as a whole: in another order, or the same file twice."""

import random

import pytest

import sparkseq as ss
from tests.support.pipelines import made_up_pairs, write_lines

EN, DE = made_up_pairs(600)


def said_of(folder, files, encoder, decoder):
    for name, lines in files.items():
        write_lines(folder / name, lines)
    pairs = ss.merge(encoder=[ss.read_text(folder / encoder)], decoder=[ss.read_text(folder / decoder)])
    return " | ".join(pairs.write(folder / "out").manifest["warnings"]).replace(f"{folder}/", "")


@pytest.mark.parametrize(
    ("decoder", "says"),
    [
        (DE, ""),
        (random.Random(0).sample(DE, len(DE)), "a.en and a.de: by name this is a translation"),
        (sorted(DE, key=len), "a.en and a.de: by name this is a translation"),
        (EN, "a.en and a.de hold the same lines"),
    ],
    ids=["in order", "shuffled", "sorted", "copied"],
)
def test_one_side_of_a_translation(spark, tmp_path, decoder, says):
    said = said_of(tmp_path, {"a.en": EN, "a.de": decoder}, "a.en", "a.de")
    assert says in said and bool(said) == bool(says)


@pytest.mark.parametrize(
    ("names", "says"),
    [
        ("news.en bible.en all.de", "bible.en, news.en and all.de: by name this is a translation"),
        ("news.q bible.q all.a", "bible.q, news.q are read in this order"),
        ("b.en-de.src a.en-de.src all.en-de.tgt", "by name this is a translation"),
        ("1.q 2.q all.a", ""),
    ],
)
def test_files_that_the_other_side_joins_in_another_order(spark, tmp_path, names, says):
    first, second, joined = names.split()
    files = {first: EN[:250], second: EN[250:], joined: DE}
    said = said_of(tmp_path, files, f"{{{first},{second}}}", joined)
    assert says in said and bool(said) == bool(says)


def test_questions_need_not_be_as_long_as_their_answers(spark, tmp_path):
    files = {"1.q": EN[:250], "2.q": EN[250:], "all.a": made_up_pairs(600, seed=1)[1]}
    assert said_of(tmp_path, files, "*.q", "all.a") == ""


@pytest.mark.parametrize(("name", "is_said"), [("en-de.tsv", True), ("faq.tsv", False)])
def test_one_column_of_a_table_is_sorted(spark, tmp_path, name, is_said):
    path = write_lines(tmp_path / name, map("\t".join, zip(EN, sorted(DE), strict=True)))
    pairs = ss.read_csv(path, columns={"encoder": 0, "decoder": 1}, header=False)
    assert bool(pairs.write(tmp_path / "out").manifest["warnings"]) == is_said
