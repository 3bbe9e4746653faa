"""The text of the config that `init` prints."""

from __future__ import annotations

import json
import math
import re
import textwrap
from typing import Any

from sparkseq.cli.init.files import Corpus, Side, as_pattern
from sparkseq.cli.init.readers import Reader
from sparkseq.cli.init.sizes import MODEL_TYPE, Lengths, Sizes
from sparkseq.cli.init.survey import Survey
from sparkseq.figures import count, file_size

_FIELDS_NAMED = 20
_PACKED_LENGTHS = (128, 2048)


def config_text(corpus: Corpus, found: Survey, sizes: Sizes) -> str:
    is_pair = len(sizes.lengths) == 2
    amount = count(found.rows, "pair" if is_pair else "text")
    if not found.is_whole:
        amount = f"about {round(found.rows, 2 - len(str(found.rows))):,} {'pairs' if is_pair else 'texts'}"
    sources, first_steps = _sources(corpus, found.reader)
    lines = [
        f"# Written by `sparkseq init` for {amount}, {file_size(found.text_bytes)} of text.",
        "# Save it as job.yaml, then: sparkseq run job.yaml",
        "# Relative paths start at the working directory. --set NAME=VALUE overrides a variable.",
        "vars:",
        f"  out: {_yaml(f'out/{corpus.name}')}",
        f"  vocab_size: {sizes.vocab_size}",
        *_length_variables(sizes.lengths),
        "",
        "nodes:",
        *_indented(sources, 2),
        "  dataset:",
        *_indented([*first_steps, *_cleaning(corpus, sizes), *_tokenizing(sizes)], 4),
        "",
        'output: {path: "${out}"}',
    ]
    return "\n".join(lines) + "\n"


def _length_variables(lengths: list[Lengths]) -> list[str]:
    def measured(each: Lengths) -> str:
        return f"tokens; in a sample the median is {each.median:,} and the longest {each.longest:,}"

    if len(lengths) == 1:
        length = min(max(lengths[0].limit, _PACKED_LENGTHS[0]), _PACKED_LENGTHS[1])
        return [f"  length: {length}  # {measured(lengths[0])}"]
    return [
        f"  {side}_length: {each.limit}  # {measured(each)}; {math.floor(each.share_within * 100)}% fit"
        for side, each in zip(("encoder", "decoder"), lengths, strict=True)
    ]


def _sources(corpus: Corpus, reader: Reader) -> tuple[list[str], list[str]]:
    """The nodes before `dataset`, and its first steps."""
    if None in corpus.parts:
        nodes, steps = _read(corpus.parts[None], reader, "")
        return nodes, _field_notes(reader) + steps
    lines = ["# The splits are those that the files' names give.", *_field_notes(reader)]
    for split, sides in corpus.parts.items():
        nodes, steps = _read(sides, reader, f"{split}_")
        lines += [*nodes, f"{split}:", *_indented([*steps, f"- assign_split: {{name: {split}}}"], 2)]
    return lines, [f"- concat: {{nodes: [{', '.join(map(str, corpus.parts))}]}}"]


def _read(sides: list[Side], reader: Reader, prefix: str) -> tuple[list[str], list[str]]:
    options = [{"path": _path(side), **reader.options} for side in sides]
    if len(sides) == 2:
        names = [f"{prefix}source", f"{prefix}target"]
        nodes = [f"{name}: {{read_text: {_yaml(each)}}}" for name, each in zip(names, options, strict=True)]
        return nodes, [f"- merge: {{encoder: [{names[0]}], decoder: [{names[1]}]}}  # line i with line i"]
    steps = [f"- {reader.op}:", *(f"    {name}: {_yaml(value)}" for name, value in options[0].items())]
    if reader.joined:
        kept = "[text]" if reader.joined == "text" else "[encoder, decoder]"
        steps += [
            f"- compute: {{column: {reader.joined}, expression: \"array_join(parts, ' ')\"}}  # from a list",
            f"- select: {{columns: {kept}}}",
        ]
    return [], steps


def _path(side: Side) -> str | list[str]:
    paths = [as_pattern(path) for path in (side.path if isinstance(side.path, list) else [side.path])]
    return paths[0] if len(paths) == 1 else paths


def _field_notes(reader: Reader) -> list[str]:
    columns = reader.options.get("columns")
    if columns is None:
        return []
    notes = [
        "Check `columns`" + (": a model reads `encoder` and writes `decoder`." if len(columns) == 2 else ".")
    ]
    if reader.options.get("header") is False:
        notes.append(
            "The first row looks like data, so fields go by number. If it is a header, set header: true."
        )
    elif reader.op == "read_csv":
        notes.append(
            "The first row is taken as a header. If it is data, set header: false and number the fields."
        )
    if others := [_yaml(name[:60]) for name in reader.other_fields]:
        more = f" and {len(others) - _FIELDS_NAMED} more" if len(others) > _FIELDS_NAMED else ""
        notes.append(f"Other fields, not read: {', '.join(others[:_FIELDS_NAMED])}{more}.")
    return [f"# {line}" for note in notes for line in textwrap.wrap(note, 100)]


def _cleaning(corpus: Corpus, sizes: Sizes) -> list[str]:
    is_pair = len(sizes.lengths) == 2
    steps = [
        "# - normalize: {}  # Unicode NFC, no control characters, trimmed",
        *["# - filter_pairs: {}  # drops copies, markup and other noise of crawled text"] * is_pair,
        f"- filter_length: {{min: 1}}  # drops {'a pair with an empty side' if is_pair else 'empty texts'}",
        "- dedup: {}",
    ]
    if None not in corpus.parts:
        return [*steps, "# - decontaminate: {}  # drops training rows that overlap the held-out ones"]
    if sizes.held_out is None:
        return [*steps, "# - split: {validation: 0.05, test: 0.05}  # once there are enough rows"]
    return [*steps, f"- split: {{validation: {sizes.held_out}, test: {sizes.held_out}}}"]


def _tokenizing(sizes: Sizes) -> list[str]:
    train = f'- train_vocab: {{vocab_size: "${{vocab_size}}", model_type: {MODEL_TYPE}'
    if sizes.surely_reached:
        steps = [train + "}"]
    else:
        steps = [
            "# There is so little text that the vocabulary may come out smaller than vocab_size.",
            train + ", params: {hard_vocab_limit: false}}",
        ]
    steps.append('- tokenize: {}  # for a pretrained model, drop train_vocab and give vocab: "hf:ORG/NAME"')
    if len(sizes.lengths) == 1:
        return [
            *steps,
            '- pack: {length: "${length}"}  # several texts to a row; a longer one goes on in the next',
        ]
    lengths = '{encoder: "${encoder_length}", decoder: "${decoder_length}"}'
    return [
        *steps,
        "# Drops longer training pairs; held-out ones all stay.",
        f"- filter_length: {{unit: tokens, max: {lengths}}}",
        "# Several pairs to a row, if your model keeps them apart (the t5x layout):",
        f"# - pack: {{length: {lengths}}}",
    ]


def _indented(lines: list[str], spaces: int) -> list[str]:
    return [" " * spaces + line for line in lines]


def _yaml(value: Any) -> str:
    """On one line, and safe in a terminal. Keys are our own words."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    text = json.dumps(value, ensure_ascii=False).replace("${", "$${")
    return re.sub(
        "[^ -~]", lambda found: found[0] if found[0].isprintable() else f"\\U{ord(found[0]):08x}", text
    )
