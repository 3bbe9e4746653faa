"""The columns that hold conversations, and the text in them, for Arrow and for Spark SQL."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkseq.arrays.ragged import is_list, offsets_of

MESSAGES = "messages"  # in a preference, the prompt
TOOLS = "tools"  # the definitions as JSON text, or null
REPLIES = ("chosen", "rejected")  # the messages that follow the prompt in a preference
CONVERSATION_COLUMNS = (MESSAGES, *REPLIES)

ROLES = ("system", "developer", "user", "assistant", "tool")

# A message's further keys, as a JSON object or null. A struct would turn 3 into 3.0 and add null keys.
EXTRA = "extra"
CONVERSATION = pa.list_(pa.struct([("role", pa.string()), ("content", pa.string()), (EXTRA, pa.string())]))


# Keys of a message that turn its loss off when they are 0 or false. Each is some trainer's name for that.
LOSS_KEYS = ("weight", "loss", "train", "training")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
# Fields whose `false` marks an answer as a bad one, as in data for KTO.
LABELS = ("label", "kto_tag")


def is_conversation(kind: pa.DataType) -> bool:
    """True of CONVERSATION, and of any other list of structs with text in `role` and `content`."""
    if not is_list(kind) or not pa.types.is_struct(kind.value_type):
        return False
    texts = {each.name for each in kind.value_type if each.type in (pa.string(), pa.large_string())}
    return {"role", "content"} <= texts


def message_texts(conversations: pa.Array) -> pa.Array:
    """Each row's contents as a list of strings. A null content is empty, and a null row has none."""
    contents = pc.struct_field(conversations.flatten(), "content").cast(pa.string()).fill_null("")
    return pa.ListArray.from_arrays(pa.array(message_offsets(conversations), pa.int32()), contents)


def conversation_text(conversations: pa.Array) -> pa.Array:
    """Each row's contents, joined by line feeds."""
    return pc.binary_join(message_texts(conversations), "\n")


def first_user_turn(conversations: pa.Array) -> pa.Array:
    """The content of each row's first user message, or null if it has none."""
    messages, offsets = conversations.flatten(), message_offsets(conversations)
    is_user = pc.equal(pc.struct_field(messages, "role"), "user").fill_null(False)
    users = np.append(np.flatnonzero(is_user.to_numpy(zero_copy_only=False)), len(messages))
    first = users[np.searchsorted(users, offsets[:-1])]
    return pc.struct_field(messages, "content").take(pa.array(first, mask=first >= offsets[1:]))


def message_offsets(conversations: pa.Array) -> np.ndarray:
    """Where each row starts in `conversations.flatten()`, and where the last one ends."""
    return offsets_of(pc.list_value_length(conversations).fill_null(0).to_numpy())


def as_json_values(array: pa.Array) -> list[Any]:
    """Values as JSON would hold them. A struct has every key in every row, so its nulls are left out."""

    def plain(value: Any, kind: pa.DataType) -> Any:
        if value is None:
            return None
        if pa.types.is_struct(kind):
            return {key: plain(item, kind[key].type) for key, item in value.items() if item is not None}
        if pa.types.is_map(kind):
            return {key: plain(item, kind.item_type) for key, item in value}
        return [plain(item, kind.value_type) for item in value] if is_list(kind) else value

    return [plain(value, array.type) for value in array.to_pylist()]


# The three kinds of text in Spark SQL, for `F.expr`. `column` is SQL too, so quote a name that needs it.


def message_texts_sql(column: str) -> str:
    return f"coalesce(transform({column}, m -> coalesce(m.content, '')), array())"


def conversation_text_sql(column: str) -> str:
    return f"array_join({message_texts_sql(column)}, chr(10))"


def first_user_turn_sql(column: str) -> str:
    return f"try_element_at(filter({column}, m -> m.role = 'user'), 1).content"
