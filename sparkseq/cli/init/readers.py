"""Chooses the source op and its options, from a corpus's first file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sparkseq.cli.init import records as found_in
from sparkseq.cli.init.conversations import chat_reading, refuse_conversations
from sparkseq.cli.init.fields import Field, choose_fields, choose_split, note_others
from sparkseq.cli.init.files import Corpus
from sparkseq.cli.init.groups import doubt_turns, wholes_among
from sparkseq.cli.init.languages import tmx_reading
from sparkseq.cli.init.left_out import doubt_left_out, doubt_verdicts
from sparkseq.cli.init.names import FORMATS, holds_code, names_direction, suffix
from sparkseq.cli.init.notes import doubt, named
from sparkseq.cli.init.reading import GIVEN_SPLIT, READ_BYTES, Part, Reading, opened
from sparkseq.cli.init.second_look import (
    doubt_other_fields,
    doubt_plain_text,
    doubt_tagged_words,
    doubt_target,
    doubt_unpaired,
)
from sparkseq.cli.init.tables import table_fields
from sparkseq.cli.init.units import unit_options
from sparkseq.columns import is_tag
from sparkseq.engine.read.listing import InputFile
from sparkseq.errors import ConfigError, DataError
from sparkseq.formats.base import Block
from sparkseq.formats.batches import Fault
from sparkseq.formats.decoding import Decoded, codec_name
from sparkseq.formats.json.nested import OUTWARD
from sparkseq.formats.json.values import read_values
from sparkseq.formats.parquet import ParquetParser, first_schema
from sparkseq.formats.text import TextParser
from sparkseq.language_names import LANGUAGE
from sparkseq.vocab import Vocab

_OF_A_LIST = "If its items make one text, join them. If each answers a question of its own, use `explode`."
_LINES_SEEN = 200
_TABLE_BYTES = 4 << 20


def choose_reading(
    corpus: Corpus, asked: Sequence[str], encoding: str, vocab: Vocab | None
) -> tuple[Corpus, Reading]:
    """Adds to the corpus's notes. The corpus gains splits if its one file has a list for each."""
    try:
        encoding = codec_name(encoding)
    except LookupError:
        raise ConfigError(f"unknown encoding {encoding!r}. Try utf-8, latin-1 or cp1252.") from None
    sides = corpus.training_sides
    file = next((file for file in sides[0].files if file.size), sides[0].files[0])
    kind = None if len(sides) == 2 else FORMATS.get(suffix(file.name))
    if kind and kind != "tmx":
        doubt_other_fields(corpus, file, kind, encoding)
    if kind == "parquet":
        return _of_records(corpus, file, "read_parquet", _parquet_records(file), asked, vocab)
    with opened(file) as stream:
        block = Block(file.name)
        source = Decoded(stream, block, encoding)
        head = source.head.decode(errors="replace").lstrip("\ufeff")
        if not head.strip() and len(sides[0].files) == 1:
            raise DataError(f"{file.name} holds no text.")
        is_code = holds_code(file)
        if len(sides) == 1 and not is_code:
            kind = kind or _format_of(head)
            doubt_tagged_words(file.name, head, corpus.notes)
        if kind == "json":
            records = _json_records(file, source, block)
            corpus, reading = _of_records(corpus, file, "read_jsonl", records, asked, vocab)
        elif kind == "tmx":
            reading = tmx_reading(sides[0].files, asked, encoding, corpus.notes)
        elif kind == "csv":
            options, fields, keys = table_fields(file.name, _start(source), asked, corpus.notes)
            reading = _of_fields("read_csv", fields, asked, file, corpus.notes, keys)
            reading = replace(reading, options={**reading.options, **options})
        elif asked:
            raise ConfigError(
                f"--field is for JSON, CSV, TSV, TMX and Parquet, but {file.name} is plain text."
            )
        else:
            if not is_code:
                doubt_plain_text(file.name, head, corpus.notes)
            if len(sides) == 1 and not is_code:
                doubt_unpaired(sides[0].files, encoding, corpus.notes)
            if len(sides) == 2:
                doubt_target(sides[1].files[0], corpus.notes)
            options = unit_options(corpus, head, encoding)
            reading = Reading(op="read_text", options=options, texts={"text": [Part("text")]})
    if encoding != "utf-8":
        reading = replace(reading, options={**reading.options, "encoding": encoding})
    return corpus, reading


def _format_of(head: str) -> str | None:
    if re.match(r"\s*(<[?!][^>]*>\s*)*<tmx[\s>]", head):
        return "tmx"
    lines = [line for line in head.split("\n") if line.strip()]
    lines = lines[:-1][:_LINES_SEEN] or lines  # the last may be cut short
    if re.match(r'\s*(\[\s*\{|\{\s*\n)\s*"', head) or (lines and all(re.match(r'\{\s*"', x) for x in lines)):
        return "json"
    tabs = {line.strip().count("\t") for line in lines}
    return "csv" if len(tabs) == 1 and tabs != {0} else None


def _start(source: Decoded) -> bytes:
    start = b""
    for chunk in source.chunks:
        start += chunk
        if len(start) > _TABLE_BYTES:
            return start[: start.rfind(b"\n") + 1] or start
    return start


def _json_records(file: InputFile, source: Decoded, block: Block) -> list[Any]:
    faults = []

    def values() -> Iterator[Any]:
        size = 0
        for line, text, value in read_values(source, block, TextParser().max_line_bytes):
            if isinstance(value, Fault):
                faults.append(f"{file.name}:{line}: {value.detail}")
            else:
                yield value
            if (size := size + len(text)) > READ_BYTES:
                return

    records = found_in.varied(values())
    if faults and not records:
        raise DataError(faults[0])
    return records


def _parquet_records(file: InputFile) -> list[Any]:
    with opened(file) as stream:
        parser = ParquetParser(target=first_schema(stream, None))
        for batch in parser.parse(stream, Block(file.name)):
            return found_in.varied(batch.select(parser.schema.names).to_pylist())
    return []


def _of_records(
    corpus: Corpus, file: InputFile, op: str, records: list[Any], asked: Sequence[str], vocab: Vocab | None
) -> tuple[Corpus, Reading]:
    notes, fields = corpus.notes, found_in.fields_of(records)
    if not asked and (chat := chat_reading(records, fields, file.name, vocab, notes)):
        return corpus, chat
    if op != "read_jsonl" or (asked and {field.name for field in fields}.issuperset(asked)):
        return corpus, _of_fields(op, fields, asked, file, notes)
    lists = found_in.lists_by_split(records) if None in corpus.parts else {}
    levels, inner = found_in.unwrap(records, next(iter(lists.values()), None))
    if levels and not asked:
        refuse_conversations(inner, file.name, levels[0])
    fields = found_in.fields_of(inner)
    if lists:
        (side,) = corpus.training_sides
        paths = {split: "[].".join([key, *levels[1:]]) for split, key in lists.items()}
        corpus = replace(corpus, parts={split: [replace(side, records=paths[split])] for split in paths})
        notes.append(f"The splits are the lists {named(lists.values())}.")
        fields = [
            field
            for field in fields
            if not re.match(rf"(\.\./)+({'|'.join(map(re.escape, lists.values()))})\[", field.name)
        ]
    elif len(inner) == len(corpus.training_sides[0].files) == 1:
        note = (
            f"{file.name} holds only one record. If its examples are the values of an object, or the items "
            "of lists side by side, read_jsonl cannot take them apart: save them one to a line."
        )
        notes.append(doubt(note))
    reading = _of_fields(op, fields, asked, file, notes)
    if levels and not lists:
        reading = replace(reading, options={"records": "[].".join(levels), **reading.options})
    return corpus, reading


def _of_fields(
    op: str,
    fields: Sequence[Field],
    asked: Sequence[str],
    file: InputFile,
    notes: list[str],
    keys: Mapping[str, str | int] | None = None,
) -> Reading:
    chosen = choose_fields(fields, asked, file.name, notes)
    used = [field for made_of in chosen.values() for field in made_of]
    others = [field for field in fields if field not in used]
    if not asked:
        doubt_left_out(used, fields, notes)
    if not asked and len(used) == 2:
        _doubt_direction(used[0].own_name, used[1].own_name, file, notes)
    if len(chosen) == 2:
        doubt_verdicts(used[-1], others, notes)
    notes.append(
        "Check `columns`" + (": a model reads `encoder` and writes `decoder`." if len(chosen) == 2 else ".")
    )
    most = max(len(field.texts) for field in fields)
    columns: dict[str, str | int] = {}
    texts: dict[str, list[Part]] = {name: [] for name in chosen}
    optional, shared = [], None
    for name, made_of in chosen.items():
        for field in made_of:
            path, between_items = (keys or {}).get(field.name, field.name), None
            # A list of inputs is most often one text's sentences, and a list of outputs is alternatives.
            if field.kind == "texts" and name == "decoder":
                path = f"{path}[0]"
                note = f"{named([field.name])} is a list, of which only the first item is read."
                asks_several = any(each.kind == "texts" and each.is_request for each in used)
                is_choice = re.search("answer|ref", field.name, re.IGNORECASE) and not asks_several
                notes.append(note if is_choice else doubt(f"{note} {_OF_A_LIST}"))
            elif field.kind == "texts":
                between_items = "\n" if _holds_lines(field) else " "
            lacks_answers = name == "decoder" and "[0]" in str(path) and len(field.texts) < most
            if lacks_answers:
                notes.append(doubt("Some records have no answer. They are dropped, unless held out already."))
            is_whole = len(made_of) == 1 and not between_items and not lacks_answers
            column = name if is_whole else _column_for(field, columns)
            columns[column] = path
            texts[name].append(Part(column, between_items))
            is_needed = len(made_of) == 1 or (field.is_request and len(field.texts) == most)
            optional += [column] * (lacks_answers or not is_needed)
            is_passage = len(made_of) > 1 and not between_items and field.may_be_passage
            if field.name.startswith(OUTWARD) or is_passage:
                shared = column
    if split := choose_split(others, notes):
        columns[GIVEN_SPLIT] = (keys or {}).get(split.name, split.name)
        optional.append(GIVEN_SPLIT)
    if len(chosen) == 1:
        doubt_turns(others, notes)
    note_others([field for field in others if field is not split], notes)
    options = {"columns": columns, **({"optional": optional} if optional and op == "read_jsonl" else {})}
    given = [part.column for part in texts.get("encoder", ())]
    untagged = tuple(column for column in given if not is_tag(column)) if any(map(is_tag, given)) else ()
    return Reading(
        op=op, options=options, texts=texts, shared=shared, untagged=untagged, wholes=wholes_among(others)
    )


def _doubt_direction(given: str, output: str, file: InputFile, notes: list[str]) -> None:
    are_languages = all(re.fullmatch(LANGUAGE, side) for side in (given, output))
    if names_direction(file.name, output, given):
        but = f"{file.name} names the other direction"
    elif are_languages and not names_direction(file.name, given, output):
        but = "no name says that this is the direction"
    else:
        return
    note = f"The model reads {given} and writes {output}, but {but}."
    notes.append(doubt(f"{note} Choose with --field INPUT --field OUTPUT."))


def _holds_lines(field: Field) -> bool:
    """The items of a list were joined by a space, so an indented one shows as more."""
    is_indented = any(re.search(r" (  |\t)", text) for text in field.texts)
    return is_indented or bool(re.search("choices|options|lines|code|dialog|turns|utterances", field.name))


def _column_for(field: Field, taken: Mapping[str, Any]) -> str:
    """A name that needs no quoting in SQL, and means nothing to sparkseq."""
    name = field.own_name.replace(" ", "_")
    is_free = re.fullmatch("[a-z][a-z_]{0,30}", name) and f"{name}_field" not in taken
    return f"{name}_field" if is_free else f"field_{len(taken) + 1}"
