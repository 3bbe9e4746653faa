"""All examples are model-written, and their addresses and numbers made up."""

import collections
import gzip
import json
import random
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkseq.arrays.conversations import CONVERSATION
from sparkseq.errors import ConfigError
from sparkseq.kernels.private.finders import FINDERS
from sparkseq.kernels.private.redact import RedactKernel, Redactor
from tests.kernels.sequences.running import batch_of, run, values

ALL = Redactor(("email", "ip", "phone", "card"))

# What is to go stands between « and ».
FOUND = {
    "email": [
        "Write to «ann@example.com».",
        "<«Ann.O'Neil+news@mail.example.co.uk»>, '«b_2@example.org»'",
        "mailto:«ann@example.com»?cc=«bob%40example.com»",
        "«a@example.com»-«b@example.com»/«c@example.com»",
        "请联系«ann@example.cn»获取",
        "«jürgen@müller.example» «иван@пример.рф» «a@example.xn--p1ai»",
        r"first line\n«ann@example.com»\tnext",
        "...«ann＠example.jp»",
    ],
    "ip": [
        "«203.0.113.7» - - [10/Oct/2020:13:55:36]",
        "From «192.168.0.1»-«192.168.0.254», or «10.0.0.1».",
        "http://«1.2.3.4»:8080/x and «5.6.7.8»/24",
        "The server at «1.2.3.4» uses «8.8.8.8»; its IP was once «4.3.2.1».",
        "Connection from «5.6.7.8» closed",
        "ip.addr==«198.51.100.20»",
        "[«2001:db8::1»]:443, «fe80::1»%eth0, «2001:0db8:0000:0000:0000:ff00:0042:8329».",
        "mapped to «::ffff:203.0.113.7», in «2001:db8:2::»/64; addr:«2001:db8::7»",
        r"地址是«203.0.113.7»。\n«203.0.113.8»",
    ],
    "phone": [
        "«+1 (202) 555-0143», «(202) 555-0143», «202-555-0143», «202.555.0143» or «1-800-555-0143».",
        "«+44 20 7946 0958» / «020 7946 0958» / «+442079460958»",
        "«+49 (0)30 901820» und «030/9018201»; «01 23 45 67 89»; «+33.1.23.45.67.89»",
        "Tel: «5550143», or call us on «2025550143». Or «202 555 0143».",
        "On 2020-03-04 «202-555-0143» rang, and on 04.03.2020 «+44 20 7946 0958» did.",
        "«+44 20 7946 0958» «+44 20 7946 0959»",
    ],
    "card": [
        "«4111 1111 1111 1111», «4111-1111-1111-1111» and «4111111111111111».",
        "«3782 822463 10005» «5555555555554444» «6011111111111117»",
        "In 2021 «4111 1111 1111 1111» 123 12/25",
        "7,«4111111111111111»,9",
    ],
}
LEFT = [
    "version 1.2.3.4, v10.2.0.4, Version: 203.0.113.7, Python 3.10.4.1, upgrade to 2.6.32.71",
    "The server runs nginx 1.21.6.1. Chrome/120.0.0.0 Safari/537.36, numpy==1.26.40.1, kernel 2.6.32.71",
    "lib-2.6.32.71, 4.8.100.1-beta, 10.0.19041.1, 1.3.6.1.4.1.311, 256.1.1.1, see 3.2.1.4, 1.250.000.000 €",
    "12:30:45, 00:1a:2b:3c:4d:5e, std::vector, Face::add, a[100::2], 43:51:43:a1:b5:fc:8b:b7",
    "logo@2x.png, lodash@4.17.21, pkg@1.0.0-beta.rc, @handle, a @ b.com, root@localhost, x@y.z",
    "2020-03-04, 04.03.2020, 03/04/2020, 04-03-2020 12:30, 01.02.20 10.30,",
    "1990-2020, 2020-03-04T12:30:45+01:00",
    "Call on 2020-03-04. Call 04.03.2020. Phone: 20200304. Call 09.00-17.00. 01.2019-03.2020",
    "ISBN 978-3-16-148410-0, 0-306-40615-2, 1 234 567 890, 3.1415926535, +12 000 000 000, +0.123456789",
    "1600000000, 123-45-6789, 100 200 300 4000, 01 02 03 04 05 06 07 08 09, 12 + 3456789012",
    "4111 1111 1111 1112, 0.4111111111111111, 94111111111111111, 2019 2020 2021 2022, 1234567812345670",
]


def redacted(texts, redactor=ALL):
    rows, tally = run(RedactKernel(redactor, ("text",), False), batch_of(text=pa.array(texts, pa.string())))
    return values(rows, "text"), +tally.counted


@pytest.mark.parametrize("kind", FOUND)
def test_each_kind_is_replaced_and_counted(kind):
    texts = [re.sub("[«»]", "", text) for text in FOUND[kind]]
    expected = [re.sub("«.*?»", f"<{kind.upper()}>", text) for text in FOUND[kind]]
    for redactor in (ALL, Redactor((kind,))):
        assert redacted(texts, redactor) == (expected, {kind: "".join(FOUND[kind]).count("«")})
    assert redacted(texts, Redactor(tuple(set(FINDERS) - {kind}))) == (texts, {})
    assert redacted(expected) == (expected, {})


def test_versions_dates_and_other_numbers_stay():
    assert redacted([*LEFT, None, ""]) == ([*LEFT, None, ""], {})


def test_a_card_needs_its_check_digit():
    numbers = [f"510510510510510{digit}" for digit in range(10)]
    assert redacted(numbers)[0] == ["<CARD>", *numbers[1:]]


@given(st.lists(st.sampled_from([*"@.:-+() /a1", "25", "203", "0958", "4111", "com", "db8", "::", "tel"])))
def test_the_quick_search_hides_no_match(pieces):
    text = "".join(pieces)
    assert redacted([text])[0] == [ALL.text(text, collections.Counter())]


@pytest.mark.parametrize("unit", ["a", "a@", "a.", "@a.", "1", "1.", "1 ", "1:", "+1", "(1", "4111 ", "a-"])
def test_long_runs_come_to_an_end(unit):
    """A search that is quadratic in them would take minutes."""
    tail = " ann@example.com, 203.0.113.7, 202-555-0143"
    assert redacted([unit * (50_000 // len(unit)) + tail])[0][0].endswith(" <EMAIL>, <IP>, <PHONE>")


def test_a_match_deep_in_another_column_is_warned_of():
    meta = [{"by": "ann@example.com", "score": 1.0}, {"by": "Ann", "score": float("nan")}, None]
    batch = batch_of(text=["a", "b", "c"], meta=meta, links=[["203.0.113.7"], ["a@example.com"], []])
    rows, tally = run(RedactKernel(ALL, ("text",), True), batch)
    assert rows[0]["meta"] == meta[0] and not tally.counted
    assert sorted((found.text.split()[1], count) for found, count in tally.warned.items()) == [
        ("'links'", 2),
        ("'meta'", 1),
    ]


def test_keys_that_become_alike_keep_their_values():
    votes = {"ann@example.com": 1, "bob@example.com": 2, "<EMAIL> 2": 3}
    redacted = json.loads(ALL.json(json.dumps(votes), collections.Counter()))
    assert redacted == {"<EMAIL>": 1, "<EMAIL> 3": 2, "<EMAIL> 2": 3}


@pytest.mark.parametrize(
    ("content", "private"),
    [
        ("Tél. +33\xa06\xa039\xa098\xa076\xa054", "98"),
        ("Host:\u202f203.0.113.7", "113"),
        (json.dumps({"to": "josé@example.com"}), "jos"),
        (json.dumps({"arguments": json.dumps({"phone": "5550143"})}), "555"),
    ],
)
def test_the_escapes_of_a_quoted_message_hide_nothing(content, private):
    assert private not in ALL(str({"role": "user", "content": content}))
    assert "4111" not in ALL(str({"content": "Pay with 4111\xa01111\xa011"})[:-2] + "…")
    assert ALL(harmless := str({"content": "5\xa0km \ud83d"})) == harmless


def test_tool_calls_stay_json():
    harmless = {"n": 3, "version": "2.6.32.71", "half": "\ud83d"}
    private = {"to": "Hi,\nann@example.com", "card": 4111111111111111, "phone_number": "5550143"}
    arguments = json.dumps(private | harmless)
    call = json.dumps({"tool_calls": [{"function": {"arguments": arguments}}]})
    talk = [
        {"role": "user", "content": "I am ann@example.com", "extra": '{"name":  "Ann"}'},
        {"role": "assistant", "content": None, "extra": call},
    ]
    batch = batch_of(
        messages=pa.array([talk, None, [], talk], CONVERSATION), tags=[["203.0.113.7"], [None], None, []]
    )
    rows, tally = run(RedactKernel(ALL, ("messages", "tags"), False), batch[1:])
    assert values(rows, "messages")[:2] == [None, []] and values(rows, "tags") == [[None], None, []]
    user, assistant = rows[2]["messages"]
    assert user == {**talk[0], "content": "I am <EMAIL>"} and assistant["content"] is None
    found = json.loads(json.loads(assistant["extra"])["tool_calls"][0]["function"]["arguments"])
    assert found == {"to": "Hi,\n<EMAIL>", "card": "<CARD>", "phone_number": "<PHONE>", **harmless}
    assert +tally.counted == {"email": 2, "card": 1, "phone": 1}
    with pytest.raises(ConfigError, match="'card' must hold text and no map, but is int64"):
        RedactKernel(ALL, ("card",), False).schema(batch_of(card=[4111111111111111]).schema)


@pytest.mark.parametrize(
    "value", ["ann.lee@example.com", "203.0.113.7", "+44 20 7946 0958", "4111 1111 1111 1111"]
)
def test_a_quotation_that_ends_inside_a_match_shows_none_of_it(value):
    for cut in range(1, len(value) + 1):
        assert ALL(f"Use this: {value[:cut]}…") in ("Use this:…", "Use…")


def test_values_planted_in_real_text_go_and_little_else(corpora):
    with gzip.open(corpora / "bench/globalvoices/globalvoices.en-ca.en.gz", "rt", encoding="utf-8") as file:
        lines = [line.strip() for line in file]
    clean = [line for line, after in zip(lines, redacted(lines)[0], strict=True) if line == after]
    assert len(lines) - len(clean) <= 10
    rng = random.Random(0)
    planted = [f"{line} ({'.'.join(str(rng.randrange(256)) for _ in range(4))})" for line in clean[:3000]]
    assert redacted(planted)[1]["ip"] >= 2990
    with gzip.open(corpora / "bench/mono/debian-handbook.en-US.gz", "rt", encoding="utf-8") as file:
        handbook = file.read()
    sections, [after] = re.compile(r"Section \d+\.\d+\.\d+\.\d+"), redacted([handbook])[0]
    assert sections.findall(after) == sections.findall(handbook) != []
    assert "192.168." in handbook and not re.search(r"192\.168\.\d+\.\d", after)
