"""Runs the kernel on conversations that are written as transformers takes them."""

import json

import pyarrow as pa

from sparkseq.arrays.conversations import CONVERSATION
from sparkseq.kernels.chat.tokenize import TokenizeChatKernel
from sparkseq.vocab.tokenizer import Tokenizer
from tests.kernels.chat.forms import ARGUMENTS, TEMPLATES, reader, tokenizer_json, unmarked
from tests.kernels.sequences.running import batch_of, run


def user(content, **keys):
    return {"role": "user", "content": content, **keys}


def assistant(content, **keys):
    return {"role": "assistant", "content": content, **keys}


def system(content):
    return {"role": "system", "content": content}


def call(name, **arguments):
    return [{"type": "function", "function": {"name": name, "arguments": arguments}}]


def column(conversations):
    def stored(message):
        extra = {key: value for key, value in message.items() if key not in ("role", "content")}
        return message["role"], message.get("content"), json.dumps(extra) if extra else None

    return pa.array([each and [*map(stored, each)] for each in conversations], CONVERSATION)


def kernel(template="chatml", kind="bytes", vocab=None, arguments=None, **options):
    vocab = vocab or Tokenizer(tokenizer_json(kind).encode())
    templates = {"default": unmarked(TEMPLATES.get(template, template))}
    return TokenizeChatKernel(vocab, templates, ARGUMENTS | (arguments or {}), **options)


def tokenize(conversations, *arguments, tools=None, columns=None, batch_size=None, **options):
    columns = {"messages": column(conversations), **(columns or {})}
    if tools:
        columns["tools"] = pa.array([json.dumps(tools, ensure_ascii=False)] * len(conversations))
    return run(kernel(*arguments, **options), batch_of(**columns), batch_size)


def ids_and_masks(rows):
    return [(row["messages_ids"], row["messages_loss"]) for row in rows]


def text_of(ids):
    return reader("bytes").decode([ids])[0]


def learnt(row):
    return text_of([token for token, loss in zip(*ids_and_masks([row])[0], strict=True) if loss])


def warned(tally, words):
    """How many rows the warnings with these words count."""
    return sum(count for message, count in tally.warned.items() if words in message.text)
