"""Model-written templates of each awkward form, tiny tokenizers, and an oracle for the ids and the mask.

In each template, ⟦ and ⟧ stand around what should have loss. sparkseq gets the template without them. The
oracle keeps them, renders with plain Jinja, and has the tokenizers library encode the whole text at once.
"""

import json
import re
from functools import cache

import jinja2
import pytest
import tokenizers

from sparkseq.vocab.tokenizer_json.byte_level.alphabet import ALPHABET
from sparkseq.vocab.tokenizer_json.library import LibraryTokenizer, is_version_1

LOOP = "{% for m in messages %}"
ASSISTANT = "{% if m.role == 'assistant' %}"
PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
OTHERS = "{% else %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
LAST_USER = (
    "{% set ns = namespace(last=-1) %}{% for m in messages %}{% if m.role == 'user' %}"
    "{% set ns.last = loop.index0 %}{% endif %}{% endfor %}"
)


def chatml(turn, before="", prompt=PROMPT):
    return before + LOOP + ASSISTANT + "<|im_start|>assistant\n" + turn + "\n" + OTHERS + prompt


TEMPLATES = {
    "chatml": chatml("⟦{{ m.content }}<|im_end|>⟧"),
    "default system": chatml(
        "⟦{{ m.content }}<|im_end|>⟧",
        "{% if messages[0].role != 'system' %}<|im_start|>system\nBe kind.<|im_end|>\n{% endif %}",
    ),
    "trims": chatml("⟦{{ m.content | trim }}<|im_end|>⟧"),
    "no generation prompt": chatml("⟦{{ m.content }}<|im_end|>⟧", prompt=""),
    "always a generation prompt": chatml("⟦{{ m.content }}<|im_end|>⟧", prompt="<|im_start|>assistant\n\n"),
    "forces reasoning": chatml(
        "⟦{{ m.content.split('</think>')[-1] }}<|im_end|>⟧", prompt=PROMPT.replace("\n", "\n<think>\n")
    ),
    "drops old reasoning": chatml(
        "⟦{% set parts = m.content.split('</think>') %}{% if loop.index0 > ns.last %}<think>"
        "{{ m.reasoning_content or (parts[0].split('<think>')[-1] if parts[1:] else '') }}</think>{% endif %}"
        "{{ parts[-1].lstrip() }}<|im_end|>⟧",
        LAST_USER,
    ),
    "another terminator at the end": chatml(
        "⟦{{ m.content }}{{ '<|return|>' if loop.last else '<|im_end|>' }}⟧"
    ),
    "eos after all": chatml(
        "⟦{{ m.content }}<|end|>⟧", prompt=PROMPT.replace("{% endif", "{% else %}{{ eos_token }}{% endif")
    ),
    "generation blocks": chatml("{% generation %}⟦{{ m.content }}<|im_end|>⟧{% endgeneration %}{{ '' }}"),
    "blocks without terminator": chatml("{% generation %}⟦{{ m.content }}{% endgeneration %}<|im_end|>⟧"),
    "instruction brackets": (
        LOOP + ASSISTANT + "⟦ {{ m.content | trim }} {{ eos_token }}⟧"
        "{% else %}{{ bos_token }}[INST] {{ m.content | trim }} [/INST]{% endif %}{% endfor %}"
    ),
    "moves the system prompt": (
        LAST_USER + "{{ bos_token }}" + LOOP + ASSISTANT + "⟦{{ m.content }}{{ eos_token }}⟧"
        "{% elif m.role != 'system' %}[INST]{% if loop.index0 == ns.last and messages[0].role == 'system' %}"
        "{{ messages[0].content }}\n\n{% endif %}{{ m.content }}[/INST]{% endif %}{% endfor %}"
    ),
    "no control tokens": (
        LOOP
        + ASSISTANT
        + "Assistant:⟦ {{ m.content }}\n\n⟧{% else %}{{ m.role | title }}: {{ m.content }}\n\n"
        "{% endif %}{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
    ),
    "tools": chatml(
        "⟦{{ m.content }}{% for call in m.tool_calls %}<call>{{ call.function | tojson }}</call>{% endfor %}"
        "{{ '<|end|>' if m.tool_calls else '<|im_end|>' }}⟧",
        "{% if tools %}<|im_start|>tools\n{{ tools | tojson }} {{ tools[0] }}<|im_end|>\n{% endif %}",
    ).replace("{{ m.role }}", "{{ m.role }}{{ m.name }}"),
}

SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|end|>", "<|return|>"]
ARGUMENTS = {"bos_token": "<s>", "eos_token": "</s>"}
# Some of these join the end of a header to the start of a content, or one turn to the next.
MERGES = ["\n \n", "t h", "th e", "_ the", "_ _", "] a", "_ a", "a n", ": _", "\n\n U", "s s", "t \n", ". \n"]
_NO_PREFIX = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
_PREPEND = [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
]
_METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
TOKENIZERS = {
    "bytes": {"pre_tokenizer": _NO_PREFIX},
    "bytes, unsplit": {"pre_tokenizer": {**_NO_PREFIX, "use_regex": False}},
    "bytes, NFC": {"pre_tokenizer": _NO_PREFIX, "normalizer": {"type": "NFC"}},
    "bytes, prefix space": {"pre_tokenizer": {**_NO_PREFIX, "add_prefix_space": True}},
    "llama 2": {"normalizer": {"type": "Sequence", "normalizers": _PREPEND}},
    "mistral": {"pre_tokenizer": _METASPACE},
    "swallows spaces": {"pre_tokenizer": _METASPACE},
}
# Every template with two tokenizers, and every tokenizer with each way in which a turn can lie in a text.
PAIRINGS = [
    (name, kind)
    for name in TEMPLATES
    for kind in TOKENIZERS
    if kind in ("bytes", "mistral") or name in ("chatml", "instruction brackets", "no control tokens")
]


@cache
def tokenizer_json(kind="bytes", ordinary=("<think>", "</think>"), **flags):
    if kind.startswith("bytes"):
        alphabet, spelling = sorted(ALPHABET), {"_": "Ġ", "\n": "Ċ"}
        decoder = _NO_PREFIX
    else:
        alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), *map(chr, range(33, 127)), "▁", "\n"]
        spelling = {"_": "▁"}
        steps = [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}]
        steps += [{"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]
        decoder = {"type": "Sequence", "decoders": steps}
    merges = [merge.translate(str.maketrans(spelling)) for merge in MERGES]
    pieces = [*SPECIAL, *ordinary, *alphabet, *(merge.replace(" ", "") for merge in merges)]
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | flags
    added = [
        {"id": at, "content": text, **plain, "special": text in SPECIAL}
        for at, text in enumerate([*SPECIAL, *ordinary])
    ]
    if kind == "swallows spaces":
        added[1]["lstrip"] = added[3]["rstrip"] = added[4]["rstrip"] = added[5]["rstrip"] = True
    model = {"type": "BPE", "vocab": {piece: at for at, piece in enumerate(pieces)}, "merges": merges}
    model["byte_fallback"] = not kind.startswith("bytes")
    spec = {"version": "1.0", "added_tokens": added, "decoder": decoder, "model": model, **TOKENIZERS[kind]}
    return json.dumps(spec)


def unmarked(template):
    return re.sub("[⟦⟧]", "{{ '' }}", template)


@cache
def reader(kind):
    return LibraryTokenizer(tokenizer_json(kind))


@cache
def library(kind):
    if is_version_1():
        pytest.skip("the oracle needs the offsets of tokenizers 0.x")
    return tokenizers.Tokenizer.from_str(tokenizer_json(kind))


@cache
def _compiled(template):
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(re.sub("{% (end)?generation %}", "", template))


def expected(template, kind, messages, tools=None, turns=None):
    """The ids and the mask. `turns` says which of the assistant's have loss, counting from 0."""
    text, spans = "", []
    for part in re.split(
        "(⟦[^⟧]*⟧)", _compiled(template).render(messages=messages, tools=tools, **ARGUMENTS)
    ):
        if part.startswith("⟦"):
            spans.append((len(text), len(text) + len(part) - 2))
        text += part.strip("⟦⟧")
    spans = spans if turns is None else [spans[turn] for turn in turns]
    encoded = library(kind).encode(text, add_special_tokens=False)
    places = []
    for token, (start, end) in zip(encoded.ids, encoded.offsets, strict=True):
        if token < len(SPECIAL):  # without the white space that it swallowed
            start = text.index(SPECIAL[token], start)
            end = start + len(SPECIAL[token])
        places.append((start, end))
    return encoded.ids, [int(any(start < b and end > a for a, b in spans)) for start, end in places]
