"""Each spelling of a record gives the same conversation, from JSON and from Parquet."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkseq.formats.chat.messages import USUAL_ROLES
from sparkseq.formats.chat.parser import JsonChatParser, ParquetChatParser, stored_fields
from sparkseq.formats.chat.records import detect_format, is_preference
from tests.formats.reading import read
from tests.kernels.chat.running import assistant, call, system, user

Q, A, B = user("q"), assistant("a"), assistant("b")
HUMAN, GPT = {"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}


def from_json(records, /, roles=None, **options):
    text = records if isinstance(records, str) else "".join(json.dumps(each) + "\n" for each in records)
    parser = JsonChatParser(roles=USUAL_ROLES | (roles or {}), **{"preferences": False, **options})
    return read(parser, text, block_bytes=300)


def from_parquet(records, columns=None, preferences=False):
    table = pa.Table.from_batches([pa.RecordBatch.from_struct_array(pa.array(records))])
    pq.write_table(table, stream := io.BytesIO())
    stream.seek(0)
    stored = stored_fields(stream, columns, 1 << 20)
    parser = ParquetChatParser(roles=USUAL_ROLES, stored=stored, columns=columns, preferences=preferences)
    return read(parser, stream.getvalue(), seekable=True)


def plain(stored):
    return [
        {"role": each["role"], "content": each["content"], **json.loads(each["extra"] or "{}")}
        for each in stored
    ]


CONVERSATIONS = [
    ("messages", {"messages": [Q, A]}, [Q, A]),
    ("messages", {"messages": json.dumps([Q, A]), "system": "s"}, [system("s"), Q, A]),
    ("messages", {"messages": [json.dumps(Q), json.dumps(A)], "system": ""}, [Q, A]),
    ("messages", {"messages": [system("s"), user(""), A], "system": "s"}, [system("s"), user(""), A]),
    (
        "messages",
        {"messages": [user([{"type": "text", "text": "q"}, {"type": "text", "text": " r"}]), assistant([])]},
        [user("q r"), assistant("")],
    ),
    ("messages", {"messages": [user("q", name="n"), assistant("a", weight=0)]}, None),
    ("messages", {"messages": [Q, assistant(None, tool_calls=call("f", x=1))]}, None),
    ("sharegpt", {"conversations": [{"from": "system", "value": "s"}, HUMAN, GPT]}, [system("s"), Q, A]),
    ("sharegpt", {"conversation": [{**Q, "role": "User"}, A]}, [Q, A]),
    (
        "sharegpt",
        {
            "conversations": [
                HUMAN,
                {"from": "function_call", "value": '{"name": "f", "arguments": {"x": 3}}'},
                {"from": "observation", "value": "7"},
            ]
        },
        [Q, assistant("", tool_calls=call("f", x=3)), {"role": "tool", "content": "7"}],
    ),
    ("alpaca", {"instruction": "q", "input": "", "output": "a"}, [Q, A]),
    ("alpaca", {"instruction": "q", "context": "c", "response": 42}, [user("q\nc"), assistant("42")]),
    (
        "alpaca",
        {"instruction": "i", "input": "x", "output": "b", "system": "s", "history": [["q", "a"]]},
        [system("s"), Q, A, user("i\nx"), B],
    ),
    ("prompt_completion", {"prompt": "q", "completion": "a"}, [Q, A]),
    ("prompt_completion", {"prompt": "[1]", "completion": "[]"}, [user("[1]"), assistant("[]")]),
    ("prompt_completion", {"system_prompt": "s", "question": "q", "response": "a"}, [system("s"), Q, A]),
    ("prompt_completion", {"prompt": [Q, A, Q], "completion": [B]}, [Q, assistant("a", weight=0), Q, B]),
]


@pytest.mark.parametrize("reader", [from_json, from_parquet])
@pytest.mark.parametrize(("format", "record", "messages"), CONVERSATIONS)
def test_conversations(reader, format, record, messages):
    assert (detect_format(record), is_preference(record)) == (format, False)
    (row,) = reader([record]).rows
    assert plain(row["messages"]) == (messages or record["messages"])
    assert set(row) <= {"messages", "tools", "_ss_fields"}
    assert row["tools"] is None and not row.get("_ss_fields")


@pytest.mark.parametrize("reader", [from_json, from_parquet])
@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"prompt": "q", "chosen": "a", "rejected": "b"}, [[Q], [A], [B]]),
        ({"prompt": [Q], "chosen": [A], "rejected": [B]}, [[Q], [A], [B]]),
        ({"instruction": "q", "input": "", "chosen": "a", "rejected": "b"}, [[Q], [A], [B]]),
        ({"system": "s", "question": "q", "chosen": "a", "rejected": "b"}, [[system("s"), Q], [A], [B]]),
        ({"input": "q", "chosen": "a", "rejected": "b"}, [[Q], [A], [B]]),
        ({"conversations": [HUMAN], "chosen": GPT, "rejected": {**GPT, "value": "b"}}, [[Q], [A], [B]]),
        ({"chosen": [Q, A, Q, A], "rejected": [Q, A, Q, B]}, [[Q, A, Q], [A], [B]]),
        ({"chosen": [Q, A, Q, A], "rejected": [Q, B]}, [[Q], [A, Q, A], [B]]),
        ({"chosen": [Q, A], "rejected": [Q, A]}, [[Q], [A], [A]]),
        ({"messages": [Q, A], "chosen": "a", "rejected": "b"}, [[Q], [A], [B]]),
        ({"messages": [Q, A, Q], "chosen": "a", "rejected": "b"}, [[Q, A, Q], [A], [B]]),
        ({"prompt": "q", "messages": [Q, A], "chosen": [Q, A], "rejected": [Q, B]}, [[Q], [A], [B]]),
        (
            {"chosen": "\n\nHuman: q\n\nAssistant: a", "rejected": "\n\nHuman: q\n\nAssistant: b"},
            [[Q], [A], [B]],
        ),
    ],
)
def test_preferences(reader, record, expected):
    assert detect_format(record) and is_preference(record)
    (row,) = reader([record], preferences=True).rows
    assert [plain(row[name]) for name in ("messages", "chosen", "rejected")] == expected


@pytest.mark.parametrize(
    ("record", "problem", "words"),
    [
        (
            {"messages": [Q, {"role": "bot", "content": "a"}]},
            "unknown_role",
            "message 2 of 'messages' has the role",
        ),
        ({"messages": [user([{"type": "image_url", "image_url": {}}])]}, "not_text", "'image_url'"),
        ({"messages": [user("<image>q"), A], "images": ["a.png"]}, "not_text", "'images'"),
        ({"messages": []}, "malformed_conversation", "no messages"),
        ({"messages": [None]}, "malformed_conversation", "is null"),
        ({"messages": [{"content": "q"}]}, "malformed_conversation", "no role"),
        ({"messages": [{"role": ["user"], "content": "q"}]}, "malformed_conversation", "no role"),
        ({"messages": [Q, assistant(None)]}, "malformed_conversation", "no content"),
        ({"messages": [user({"a": 1})]}, "malformed_conversation", "neither text"),
        ({"messages": [Q, assistant("a", weight=0.5)]}, "malformed_conversation", "weight 0.5"),
        ({"messages": [Q, assistant("a", tool_calls="f()")]}, "malformed_conversation", "`tool_calls`"),
        ({"messages": [Q, A], "tools": "search"}, "malformed_conversation", "'tools' is"),
        ({"messages": [system("s"), Q], "system": "t"}, "malformed_conversation", "Keep one"),
        ({"messages": "[{"}, "malformed_conversation", "not a list"),
        ({"messages": [Q], "chosen": "a"}, "malformed_conversation", "two replies"),
        (
            {"conversations": [{"from": "function_call", "value": "f(1)"}]},
            "malformed_conversation",
            "function call",
        ),
        ({"instruction": "q", "output": "a", "history": ["q"]}, "malformed_conversation", "'history'"),
        ({"instruction": "q", "output": True}, "malformed_conversation", "not text"),
        ({"chosen": [Q, A], "rejected": [user("r"), A]}, "malformed_conversation", "message 1"),
        ({"chosen": "a", "rejected": "b"}, "malformed_conversation", "no prompt"),
        ({"prompt": "q", "chosen": "a", "rejected": "b"}, "mixed_kinds", "files of their own"),
        ({"instruction": "q", "output": None}, "missing_field", "The record has instruction."),
        ({"messages": [user("\ud83d")]}, "lone_surrogate", "surrogate"),
        ({"messages": json.dumps([user("\ud83d")])}, "lone_surrogate", "surrogate"),
        ([Q, A], "not_an_object", "not a JSON object"),
    ],
)
def test_a_bad_record_has_its_line_and_bytes(record, problem, words):
    good = {"messages": [user("😀"), A]}
    result = from_json([good, good, record, good])
    assert result.lines == [1, 2, 4]
    assert result.bad == [(3, problem, json.dumps(record).encode())]
    assert words in result.details[0]


def test_a_bad_row_of_parquet_and_a_bad_item_of_an_array():
    records = [
        {"messages": [Q, A], "n": 1},
        {"messages": [{**Q, "role": "x"}], "n": 2},
        {"messages": [Q], "n": 3},
    ]
    result = from_parquet(records)
    assert ([row["n"] for row in result.rows], [bad[:2] for bad in result.bad]) == (
        [1, 3],
        [(2, "unknown_role")],
    )
    assert from_json(json.dumps(records)).details[0].startswith("in record 2 of the file, message 1")


def test_tools_and_arguments_stay_as_written():
    tools = '[{"z": 3, "a": 3.0, "é": null, "big": 100000000000000000000}, {"z": 0.5}]'
    calls = (
        '[{"function": {"name": "f", "arguments": "{\\"x\\":1}"}}, {"function": {"arguments": {"y": 1.0}}}]'
    )
    messages = f'[{{"role": "assistant", "tool_calls": {calls}}}]'
    lines = [f'{{"tools": {each}, "messages": {messages}}}' for each in (tools, json.dumps(tools), '"[]"')]
    rows = from_json("\n".join(lines)).rows
    assert [row["tools"] for row in rows] == [tools, tools, None]
    assert rows[0]["messages"][0]["extra"] == f'{{"tool_calls": {calls}}}'
    stored = [{"messages": [Q], "tools": [{"name": "f", "x": 1}, {"name": "g"}]}]
    assert json.loads(from_parquet(stored).rows[0]["tools"]) == stored[0]["tools"]


def test_further_roles_and_a_given_format():
    record = {"messages": [{"role": "bot", "content": "b"}], "prompt": "q", "completion": "a"}
    (row,) = from_json([record], {"bot": "assistant"}).rows
    assert (plain(row["messages"]), row["_ss_fields"]) == ([B], [("prompt", "q"), ("completion", "a")])
    assert plain(from_json([record], format="prompt_completion").rows[0]["messages"]) == [Q, A]
    assert "'instruction' is missing" in from_json([record], format="alpaca").details[0]


@pytest.mark.parametrize("reader", [from_json, from_parquet])
def test_columns_rename_and_choose(reader):
    record = {"ask": "q", "reply": {"text": "a"}, "system": "s", "id": "7", "other": 1, "label": False}
    result = reader([record], columns=(("prompt", "ask"), ("completion", "reply.text"), ("key", "id")))
    (row,) = result.rows
    assert plain(row.pop("messages")) == [system("s"), Q, A]
    assert dict(row.pop("_ss_fields", [])) | row == {"tools": None, "key": "7"}
    assert "`label: false`" in result.warnings[0]
    (row,) = reader([{"chosen": [Q, A], "rejected": [Q, B]}], columns=(("messages", "chosen"),)).rows
    assert plain(row["messages"]) == [Q, A]


def test_other_records_have_no_format():
    for record in ({"text": "a"}, {"messages": 3}, {"instruction": "q"}, {"chosen": True, "rejected": False}):
        assert detect_format(record) is None


def test_records_inside_a_wrapper():
    wrapper = [{"system": "s", "data": [{"messages": [Q, A]}, {"messages": [3]}]}]
    assert "Set `records: data`" in from_json(wrapper).details[0]
    result = from_json(wrapper, records="data", columns=(("system", "../system"),))
    assert [plain(row["messages"]) for row in result.rows] == [[system("s"), Q, A]]
    assert "at data[1], message 1" in result.details[0]
