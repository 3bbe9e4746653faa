import collections

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sparkseq.columns import BRANCH, POSITION
from sparkseq.kernels.base import Tally
from sparkseq.kernels.filter import FilterKernel
from sparkseq.kernels.text.loose import loosen
from sparkseq.kernels.text.normalize import NormalizeKernel
from sparkseq.ops.combine._shares import apportion, temperature_weights
from sparkseq.ops.quality.filter_length import FilterLength
from sparkseq.ops.quality.filter_pairs import FilterPairs
from sparkseq.plan.schema import Kind, Schema
from tests.support import text_oracles as oracles

PAIRS = Schema({"encoder": Kind.TEXT, "decoder": Kind.TEXT})
AWKWARD = "aB  \t\n\r\x00\x0c\x1b\x1f\x85\xa0\ufeff\u200c\u3000e\u0301éİΣ™ﬁ가\u1100\u1161語😀J\u030c"


def texts(alphabet, longest=12):
    return st.none() | st.text(alphabet, max_size=longest)


def run(kernel, pairs):
    """The pairs that are kept, and the drop counts. The batch is a slice, as the engine's often are."""
    rows = [("padding", "padding"), *pairs]
    batch = pa.RecordBatch.from_pydict(
        {
            "encoder": pa.array([row[0] for row in rows], pa.string()),
            "decoder": pa.array([row[1] for row in rows], pa.string()),
            POSITION: range(len(rows)),
            BRANCH: [""] * len(rows),
        }
    )
    tally = Tally()
    (out,) = kernel.run(iter([batch.slice(1)]), tally)
    return [(row["encoder"], row["decoder"]) for row in out.to_pylist()], dict(tally.dropped)


def expected(pairs, fault):
    faults = [fault(pair) for pair in pairs]
    kept = [pair for pair, found in zip(pairs, faults, strict=True) if not found]
    return kept, collections.Counter(filter(None, faults))


@given(
    st.lists(texts(AWKWARD) | texts("aB \t\n"), max_size=6),
    st.sampled_from(["NFC", "NFKC", "NFD", "NFKD", "none"]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_normalize_agrees_with_plain_python(rows, form, flags):
    kept, _ = run(NormalizeKernel(("encoder",), form, *flags), [(row, row) for row in rows])
    assert kept == [(oracles.normalize(row, form, *flags), row) for row in rows]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(texts(AWKWARD), texts("ab ")), max_size=8),
    st.sampled_from(["chars", "words"]),
    st.fixed_dictionaries(
        {
            "min": st.integers(0, 2),
            "max": st.none() | st.integers(2, 9),
            "max_ratio": st.sampled_from([None, 1.5]),
        }
    ),
)
def test_filter_length_agrees_with_plain_python(pairs, unit, bounds):
    kernel = FilterKernel(FilterLength(unit=unit, **bounds)._rules(PAIRS), ("train",))
    assert run(kernel, pairs) == expected(pairs, lambda pair: oracles.length_fault(pair, unit, **bounds))


@settings(max_examples=80)
@given(st.lists(st.tuples(texts("aAš1 .", 20), texts("aš ", 14)), max_size=8))  # a and š share a low byte
def test_identical_long_word_and_repeats_agree_with_plain_python(pairs):
    def fault(pair):
        if oracles.loose(pair[0]) == oracles.loose(pair[1]):
            return "identical"
        if any(len(word) > 8 for side in pair for word in (side or "").split()):
            return "long_word"
        return "repeats" if any(oracles.has_repeats(side, 2) for side in pair) else None

    assert run(FilterKernel(FilterPairs(long_word=8, repeats=2)._rules(), ("train",)), pairs) == expected(
        pairs, fault
    )


JAPANESE = {"script": {"encoder": "Latin", "decoder": ["Han", "Hiragana", "Katakana"]}}


@pytest.mark.parametrize(
    ("encoder", "decoder", "options", "reason"),
    [
        ("Read more…", "READ MORE", {}, "identical"),
        ("Read more…", "READ MORE", {"identical": False}, None),
        ("a <b>bold</b> word", "ein Wort", {}, "markup"),
        ("a link", 'ein <A href="x">Link', {}, "markup"),
        ("one<br/>two", "eins zwei", {}, "markup"),
        ("one<br/>two", "eins zwei", {"markup": False}, None),
        ("<2de> the <unk> has a < b and c > d", "<기생충> 3<4", {}, None),
        ("w" + "0123456789" * 5, "Wort", {}, "long_word"),
        ("w" + "0123456789" * 5, "Wort", {"long_word": False}, None),
        ("0123456789" * 5, "Wort", {}, None),
        ("Kyoto", "".join(map(chr, range(0x4E00, 0x4E80))), {}, None),
        ("Bangkok", "กรุงเทพมหานครอมรรัตนโกสินทร์มหินทรายุธยามหาดิลกภพนพรัตนราชธานีบูรีรมย์", {}, None),
        ("Thanks.", "Danke schön, " * 5, {}, "repeats"),
        ("Thanks.", "Danke schön, " * 4, {}, None),
        ("Thanks.", "Danke schön, " * 5, {"repeats": None}, None),
        ("Thanks.", "ありがとう" * 5, {}, "repeats"),
        ("Index .................. 1", "Inhalt 1000000000000000000000", {}, None),
        ("Coffee", "Coffee please", JAPANESE, "script"),
        ("Кофе", "コーヒー", JAPANESE, "script"),
        ("A coffee CD", "コーヒーのCD", JAPANESE, None),
        ("Twelve", "12", JAPANESE, None),
        ("Coffee", "Кофе", {"script": "Latin"}, "script"),
        ("Room 12", "Zimmer 21", {"numbers": True}, "numbers"),
        ("Room 12", "Zimmer 21", {}, None),
        ("Room 12", "Zimmer zwölf", {"numbers": True}, None),
        ("Room 12", "غرفة ١٢", {"numbers": True}, None),
        ("1.5 million", "150万", {"numbers": True}, None),
    ],
)
def test_each_pair_rule(encoder, decoder, options, reason):
    _, dropped = run(FilterKernel(FilterPairs(**options)._rules(), ("train",)), [(encoder, decoder)])
    assert dropped == ({reason: 1} if reason else {})


def test_filter_pairs_takes_very_long_hostile_lines():
    lines = ["<a " * 100_000, "ab cd " * 50_000, "x" * 300_000]
    _, dropped = run(FilterKernel(FilterPairs()._rules(), ("train",)), [(line, "Text") for line in lines])
    assert dropped == {"repeats": 2, "long_word": 1}


def test_filter_pairs_keeps_each_ntrex_language(corpora):
    def lines(path):
        return path.read_bytes().decode().split("\r\n")[:-1]

    english = lines(corpora / "ntrex" / "newstest2019-src.eng.txt")
    languages = sorted((corpora / "ntrex").glob("newstest2019-ref.*.txt"))
    assert len(languages) == 15
    for path in languages:
        for sides in ((english, lines(path)), (lines(path), english)):
            kept, dropped = run(
                FilterKernel(FilterPairs()._rules(), ("train",)), list(zip(*sides, strict=True))
            )
            assert len(kept) >= 0.95 * len(english), (path.name, dropped)


@given(st.lists(st.floats(0.001, 1000), min_size=1, max_size=6), st.integers(0, 10**12))
def test_apportioned_rows_add_up_and_keep_their_shares(weights, rows):
    counts = apportion({str(number): weight for number, weight in enumerate(weights)}, rows)
    assert sum(counts.values()) == rows
    assert list(counts.values()) == pytest.approx([rows * w / sum(weights) for w in weights], abs=1)


@pytest.mark.parametrize(("temperature", "counts"), [(1, [900, 100]), (2, [750, 250]), (1e-4, [1000, 0])])
def test_temperature(temperature, counts):
    assert list(apportion(temperature_weights({"a": 900, "b": 100}, temperature), 1000).values()) == counts


@given(st.lists(texts(AWKWARD + "ςσ«»_+$-。"), max_size=8))
def test_loose_text(rows):
    found = loosen(pa.array(["padding", *rows], pa.string())[1:]).cast(pa.string())
    assert found.to_pylist() == [row and oracles.loose(row) for row in rows]


def test_loose_text_of_every_ascii_character_of_invalid_bytes_and_of_many_chunks():
    every = "".join(map(chr, range(128)))
    rows = [every, "ΟΔΟΣ Α", "ΟΔΟΣΑ", *(f"«É {n}» " * 500 for n in range(600))]
    found = loosen(pa.array([b"A \xff!", *(row.encode() for row in rows)])).cast(pa.string())
    assert found.to_pylist() == ["a\ufffd", *map(oracles.loose, rows)]
    assert found[2] == found[3]


@given(st.lists(st.text("xy1 =+-*/().", max_size=9), max_size=8))
def test_loose_text_with_formulas(rows):
    assert loosen(pa.array(rows, pa.string())).cast(pa.string()).to_pylist() == list(map(oracles.loose, rows))


@given(st.lists(st.text("ae1٣ .-–*%,é$½\u200b", max_size=7), max_size=8))
@example(["-R$ 5", "-€\xa05", "-abcd$5", "-us$", "5", "-$  5", "a-R$5"])
@example(["-.5", "-$5", "-€5", "-½", "1e-5", "e-5", "1", "e-5", "-", "5", "-.", "5", "a-.5"])
def test_loose_text_with_numbers(rows):
    assert loosen(pa.array(rows, pa.string())).cast(pa.string()).to_pylist() == list(map(oracles.loose, rows))
    for_split = loosen(pa.array(rows, pa.string()), keep_numbers=False).cast(pa.string())
    assert for_split.to_pylist() == list(map(oracles.split_text, rows))
