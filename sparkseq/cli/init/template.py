"""The text of the config that `init` prints."""

from __future__ import annotations

import math
from typing import Any

from sparkseq.arrays.conversations import MESSAGES, REPLIES, TOOLS, first_user_turn_sql
from sparkseq.cli.init.files import Corpus, Side
from sparkseq.cli.init.notes import as_yaml, comments, indented
from sparkseq.cli.init.reading import BETWEEN_PARTS, GIVEN_SPLIT, PASSAGE, Part, Reading
from sparkseq.cli.init.sizes import MODEL_TYPE, Lengths, Sizes
from sparkseq.cli.init.survey import Survey
from sparkseq.columns import SPLIT_WORDS, TRAIN, is_tag
from sparkseq.figures import count, file_size

_PACKED_LENGTHS = (128, 2048)
_SHORTEST_CHAT_ROW = 512


def config_text(corpus: Corpus, found: Survey, sizes: Sizes, vocab: str | None) -> str:
    reading = found.reading
    noun = "pair" if len(sizes.lengths) == 2 else "text"
    if reading.is_chat:
        noun = "preference" if reading.is_preference else "conversation"
    amount = count(found.rows, noun)
    if not found.is_whole:
        amount = f"about {round(found.rows, 2 - len(str(found.rows))):,} {noun}s"
    sources, first_steps = _sources(corpus, reading)
    steps = [*first_steps, *_cleaning(found, noun), *_splitting(found, sizes)]
    steps += _chat_tokenizing(reading) if reading.is_chat else _tokenizing(reading, sizes)
    lines = [
        f"# Written by `sparkseq init` for {amount}, {file_size(found.text_bytes)} of text.",
        "# Save it as job.yaml, then: sparkseq run job.yaml",
        "# Relative paths start at the working directory. --set NAME=VALUE overrides a variable.",
        "vars:",
        f"  out: {as_yaml(f'out/{corpus.name}')}",
        f"  vocab: {as_yaml(vocab)}" if vocab else f"  vocab_size: {sizes.vocab_size}",
        *_length_variables(sizes.lengths, reading),
        "",
        *comments(corpus.notes),
        "nodes:",
        *indented(sources, 2),
        "  dataset:",
        *indented(steps, 4),
        "",
        "output:",
        '  path: "${out}"',
        "  expect:  # a run that misses one of these publishes nothing, and exits with 4",
        "    min_rows: 1  # in train",
        *["    fail_on: [misaligned]  # the codes of warnings, or all"] * (noun == "pair"),
        "    # max_dropped: 0.3  # of the rows read; see the first run's ledger for what is usual",
    ]
    return "\n".join(lines) + "\n"


def _length_variables(lengths: list[Lengths], reading: Reading) -> list[str]:
    def measured(each: Lengths) -> str:
        return f"tokens; in a sample the median is {each.median:,} and the longest {each.longest:,}"

    if len(lengths) == 1:
        least, most = (_SHORTEST_CHAT_ROW, math.inf) if reading.is_chat else _PACKED_LENGTHS
        return [f"  length: {min(max(lengths[0].limit, least), most)}  # {measured(lengths[0])}"]
    return [
        f"  {side}_length: {each.limit}  # {measured(each)}; {math.floor(each.share_within * 100)}% fit"
        for side, each in zip(("encoder", "decoder"), lengths, strict=True)
    ]


def _sources(corpus: Corpus, reading: Reading) -> tuple[list[str], list[str]]:
    """The nodes before `dataset`, and its first steps."""
    if None in corpus.parts:
        lines, steps = _read(corpus.parts[None], reading, "")
        steps += _split_from_field() * reading.has_split
    else:
        lines, steps = [], [f"- concat: {{nodes: [{', '.join(map(str, corpus.parts))}]}}"]
        for split, sides in corpus.parts.items():
            nodes, own = _read(sides, reading, f"{split}_")
            # A held-out file stays held out, whatever its records say.
            by_field = reading.has_split and split == TRAIN
            own += _split_from_field() if by_field else [f"- assign_split: {{name: {split}}}"]
            lines += [*nodes, f"{split}:", *indented(own, 2)]
    for name, parts in reading.texts.items():
        if parts != [Part(name)]:
            steps += _step("compute", {"column": name, "expression": _joined(parts)})
    return lines, steps


def _read(sides: list[Side], reading: Reading, prefix: str) -> tuple[list[str], list[str]]:
    options = [
        {"path": side.path, **({"records": side.records} if side.records else {}), **reading.options}
        for side in sides
    ]
    if len(sides) == 1:
        return [], _step(reading.op, options[0])
    names = [f"{prefix}source", f"{prefix}target"]
    nodes = [f"{name}: {{read_text: {as_yaml(each)}}}" for name, each in zip(names, options, strict=True)]
    unit = reading.options.get("unit", "line")
    return nodes, [f"- merge: {{encoder: [{names[0]}], decoder: [{names[1]}]}}  # {unit} i with {unit} i"]


def _step(op: str, options: dict[str, Any]) -> list[str]:
    return [f"- {op}:", *(f"    {name}: {as_yaml(value)}" for name, value in options.items())]


def _joined(parts: list[Part]) -> str:
    """SQL for one text, in which an empty or missing part leaves no trace."""
    texts = [
        part.column if part.between_items is None else f"array_join({part.column}, {part.between_items!r})"
        for part in parts
    ]
    if len(texts) == 1:
        return f"coalesce(string({texts[0]}), '')"
    present = ", ".join(f"nullif(string({text}), '')" for text in texts)
    return f"concat_ws({BETWEEN_PARTS!r}, {present})"


def _split_from_field() -> list[str]:
    tidied = f"lower(trim(coalesce({GIVEN_SPLIT}, '')))"
    return [
        f'- compute: {{column: {GIVEN_SPLIT}, expression: "{tidied}"}}',
        "- compute:",
        "    column: split",
        "    expression: >-",
        "      CASE",
        *(
            f"      WHEN {GIVEN_SPLIT} IN {words + ('',) * (split == TRAIN)} THEN '{split}'"
            for split, words in SPLIT_WORDS.items()
        ),
        f"      ELSE {GIVEN_SPLIT} END",
    ]


def _cleaning(found: Survey, noun: str) -> list[str]:
    if found.reading.is_chat:
        label = found.reading.label
        return [*[f'- where: {{condition: "{label} IS NOT FALSE"}}'] * bool(label), "- dedup: {}"]
    empty = "a pair with an empty side" if noun == "pair" else "empty texts"
    shifted = "# - drop_misaligned: {}  # drops stretches whose lines do not go together"
    return [
        *[shifted] * (noun == "pair" and found.reading.op in ("read_text", "read_tmx")),
        "# - normalize: {}  # Unicode NFC, no control characters, trimmed",
        *["# - filter_pairs: {}  # drops copies, markup and other noise of crawled text"] * (noun == "pair"),
        f"- filter_length: {{min: 1}}  # drops {empty}",
        "- dedup: {}",
    ]


def _splitting(found: Survey, sizes: Sizes) -> list[str]:
    if found.has_held_out:
        return ["# - decontaminate: {}  # drops training rows that overlap the held-out ones"]
    if sizes.held_out is None:
        return ["# - split: {validation: 0.05, test: 0.05}  # once there are enough rows"]
    shares = f"validation: {sizes.held_out}, test: {sizes.held_out}"
    if by := found.reading.shared or ", ".join(found.reading.untagged):
        steps = []
        if found.reading.may_lack_shared:  # the records without it would all be one group
            key = f"coalesce(nullif(string({by}), ''), {_prompt(found.reading)})"
            steps, by = _step("compute", {"column": "split_key", "expression": key}), "split_key"
        return [*steps, f"- split: {{{shares}, by: [{by}]}}  # keeps records that share it together"]
    return [f"- split: {{{shares}}}"]


def _prompt(reading: Reading) -> str:
    if reading.is_chat:
        return first_user_turn_sql(MESSAGES)
    return _joined([part for part in next(iter(reading.texts.values())) if not is_tag(part.column)])


def _tokenizing(reading: Reading, sizes: Sizes) -> list[str]:
    steps = []
    if set(reading.options.get("columns", ())) - set(reading.texts):
        steps.append(f"- select: {{columns: [{', '.join(reading.texts)}]}}")
    if sizes.vocab_size is None:
        steps.append('- tokenize: {vocab: "${vocab}"}')
    else:
        steps += [
            "- train_vocab:",
            '    vocab_size: "${vocab_size}"',
            f"    model_type: {MODEL_TYPE}",
            "    lossless: true  # keeps newlines, indentation, joiners and all that NFKC would change",
            *["    params: {hard_vocab_limit: false}  # with so little text, it may come out smaller"]
            * (not sizes.surely_reached),
            '- tokenize: {}  # for a pretrained model, drop train_vocab and give vocab: "hf:ORG/NAME"',
        ]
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


def _chat_tokenizing(reading: Reading) -> list[str]:
    own = ", ".join((MESSAGES, TOOLS, *REPLIES * reading.is_preference))
    select = [f"- select: {{columns: [{own}]}}"] * (PASSAGE in reading.options["columns"])
    if reading.is_preference:
        return [
            *select,
            '- tokenize_chat: {vocab: "${vocab}"}',
            '- filter_length: {unit: tokens, max_total: "${length}"}  # drops longer training rows',
        ]
    return [
        *select,
        '- tokenize_chat: {vocab: "${vocab}"}  # the loss is on what the assistant says',
        '- pack: {length: "${length}", overflow: truncate}  # several to a row; a longer one loses its end',
    ]
