import gzip
import itertools
import json
import math
import pickle
import random
import re
import zlib

import numpy as np
import pytest

from sparkseq.engine.execute.frame import Part
from sparkseq.engine.read.shifts import ShiftGauge
from tests.support.pipelines import made_up_pairs


def side(texts):
    lengths = [min(int(math.log2(len(text.strip(" ").encode()) + 1) * 10), 255) for text in texts]
    return np.array(lengths) * 16 + [zlib.crc32(text.encode()) % 16 for text in texts]


def warnings(encoder, decoder, parts=None, *, apart=False, size=1, repeats=1):
    """Rows reach the tasks in any order."""
    parts = parts or [Part("a.tsv", len(encoder))]
    gauge = ShiftGauge(parts, size, parts if apart else None)
    values = (np.arange(len(encoder)) << 24) + (side(encoder) << 12) + side(decoder)
    batches = np.array_split(np.random.default_rng(0).permutation(np.repeat(values, repeats)), 3)
    found = gauge.review(sum(map(pickle.loads(pickle.dumps(gauge)).measure, batches)))
    return [finding.text for finding in found]


def shifted(lines, start, by=1):
    return [*lines[:start], *lines[start + by :], *lines[start : start + by]]


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("start", "by"), [(0, 1), (0, 15), (10, 2), (2900, 1)])
def test_a_shift_is_found_with_its_size(start, by, apart):
    encoder, decoder = made_up_pairs(3000)
    [warning] = warnings(encoder, shifted(decoder, start, by), apart=apart)
    assert f"between line {start // 50 * 50 + 1:,} and line 3,000 of a.tsv" in warning
    assert re.search(f"{by} rows? earlier", warning)
    assert re.search(f"{by} rows? later", warnings(shifted(encoder, start, by), decoder, repeats=3)[0])


def test_a_sample_finds_a_short_file_and_brackets_a_late_shift():
    encoder, decoder = made_up_pairs(20_300)
    parts = [Part("good", 10_000), Part("none", 0), Part("short", 300), Part("late", 10_000)]
    decoder = [*decoder[:10_000], *shifted(decoder[10_000:10_300], 0), *shifted(decoder[10_300:], 6000)]
    short, late = warnings(encoder, decoder, parts, size=1 << 36)
    assert "between line 1 and line 300 of short" in short
    first = int(re.search(r"between line ([\d,]+) and line 10,000 of late", late)[1].replace(",", ""))
    assert 3000 < first <= 6001


def test_of_many_shifted_files_a_few_are_named():
    encoder, decoder = made_up_pairs(1000)
    found = warnings(encoder, shifted(decoder, 0), [Part(f"{n}.tsv", 200) for n in range(5)])
    assert len(found) == 4 and "2 more" in found[-1]


def test_a_stretch_that_is_far_out_is_found_where_the_sides_were_read_apart():
    encoder, decoder = made_up_pairs(2000)
    [warning] = warnings(encoder, shifted(decoder, 1000, 100), apart=True)
    assert "between line 1,001 and line 2,000" in warning


def test_data_that_is_no_translation_gets_no_warning():
    texts, others = made_up_pairs(20_000)[0], made_up_pairs(20_000, seed=1)[0]
    assert warnings(texts, others, apart=True) == []
    assert warnings(texts[:-1], texts[1:], apart=True) == [], "each reply is the next prompt"
    for seed in range(20):
        rng = random.Random(seed)
        templates = [["x" * rng.randint(1, 200) for _ in range(2 + seed)] for _ in "ed"]
        assert warnings(*(list(itertools.islice(itertools.cycle(t), 400)) for t in templates)) == []
    assert warnings(["a"], ["b"], apart=True) == []


def test_real_corpora(corpora):
    def lines(name):
        content = (corpora / name).read_bytes()
        return (
            (gzip.decompress(content) if name.endswith(".gz") else content).decode().split("\n")[:-1][:3000]
        )

    for names in [
        ("ntrex/newstest2019-src.eng.txt", "ntrex/newstest2019-ref.zho-CN.txt"),
        ("bench/tatoeba/tatoeba.eng-ukr.eng.gz", "bench/tatoeba/tatoeba.eng-ukr.ukr.gz"),
        ("bench/globalvoices/globalvoices.en-ca.en.gz", "bench/globalvoices/globalvoices.en-ca.ca.gz"),
    ]:
        encoder, decoder = map(lines, names)
        assert warnings(encoder, decoder, apart=True) == []
        assert "1 row earlier" in warnings(encoder, shifted(decoder, 0))[0]
        assert "70 rows earlier" in warnings(encoder, shifted(decoder, 0, 70))[0]
    problems = list(map(json.loads, lines("pairs/gsm8k/test.jsonl")))
    assert (
        warnings(*([problem[key] for problem in problems] for key in ("question", "answer")), apart=True)
        == []
    )


@pytest.mark.parametrize(
    ("rows", "start", "by"), [(1500, 0, 25), (1500, 60, 50), (9000, 0, 3000), (90_000, 0, 60)]
)
def test_a_whole_file_that_is_far_out_is_found(rows, start, by):
    encoder, decoder = made_up_pairs(rows)
    [warning] = warnings(encoder, shifted(decoder, start, by))
    assert f"{by} rows earlier" in warning and f"line 1 and line {rows:,}" in warning


def test_questions_and_answers_in_both_directions_are_no_shift():
    questions, answers = made_up_pairs(700)[0], made_up_pairs(700, seed=1)[1]
    assert warnings(questions + answers, answers + questions) == warnings(questions * 3, answers * 3) == []
