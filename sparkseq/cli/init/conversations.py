"""Records that are conversations, instructions or preferences, for `read_chat`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparkseq.arrays.conversations import LABELS, MESSAGES
from sparkseq.arrays.ragged import lengths_of
from sparkseq.cli.init.fields import Field, choose_split, note_others
from sparkseq.cli.init.groups import wholes_among
from sparkseq.cli.init.left_out import doubt_verdicts, left_out
from sparkseq.cli.init.notes import doubt, named
from sparkseq.cli.init.reading import GIVEN_SPLIT, PASSAGE, Reading
from sparkseq.errors import ConfigError, DataError
from sparkseq.formats.chat.records import FIELDS, detect_format, is_preference
from sparkseq.kernels.base import Tally
from sparkseq.kernels.chat.model import DEFAULT
from sparkseq.kernels.chat.tokenize import IDS, PREFERENCE_IDS, TokenizeChatKernel
from sparkseq.vocab.vocab import Vocab, as_tokenizer

_EXAMPLE = "--vocab hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def chat_reading(
    records: Sequence[Any], fields: Sequence[Field], file: str, vocab: Vocab | None, notes: list[str]
) -> Reading | None:
    """None if the records are no conversations, or are to be read as plain pairs."""
    objects = [record for record in records if isinstance(record, dict)]
    format, renamed = _format_of(objects)
    if format is None:
        return None
    preferences = sum(map(is_preference, objects)) > len(objects) / 2
    keys = dict.fromkeys(key for record in objects for key in record)
    columns = renamed | {key: key for key in keys if key in FIELDS[format] and key not in renamed}
    label = next((key for key in LABELS if any(record.get(key) is False for record in objects)), None)
    if vocab is None or not as_tokenizer(vocab).chat_template:
        wanted = f"pass a model that has a chat template, as in {_EXAMPLE}, or its folder."
        has_turns = any(
            isinstance(record.get(key), list)
            and any(isinstance(item, dict | list | str) for item in record[key])
            for record in objects
            for key in columns.values()
            if key != "history"
        )
        if preferences or has_turns or format in ("messages", "sharegpt"):
            lacks = "" if vocab is None else " That vocabulary has none."
            raise ConfigError(
                f"{file} holds {'preferences' if preferences else 'conversations'}, which are tokenized "
                f"with the chat template of the model that you will train.{lacks} So {wanted}"
            )
        notes.append(
            doubt(f"These records are read as plain pairs. To fine-tune a chat model on them, {wanted}")
        )
        if label:
            note = (
                f"Some records have {named([label])}: false, which usually marks a bad answer. They are kept."
            )
            notes.append(doubt(note))
        return None
    if label:
        columns[label] = label
        note = (
            f"Some records have {named([label])}: false, which usually marks a bad answer, so the step "
            "`where` keeps them out of training. If it means something else, remove that step."
        )
        notes.append(doubt(note))
    others = [field for field in fields if re.split(r"[.\[]", field.name)[0] not in columns.values()]
    if split := choose_split(others, notes):
        columns[GIVEN_SPLIT] = split.name
    others = [field for field in others if field is not split]
    if not preferences:
        doubt_verdicts(None, others, notes)
    if beside := left_out([], others):
        note = (
            f"The text in {named(beside)} is not read. If the model needs it, put it into the prompt in the "
            "files, or make plain pairs: name each part of the input with --field, and then the output."
        )
        notes.append(doubt(note))
    note_others(others, notes)
    inputs = (field for field in fields if field.name in ("input", "context") and format == "alpaca")
    passage = next((f for f in inputs if f.may_be_passage and _is_shared(f)), None)
    return Reading(
        op="read_chat",
        options={"columns": columns | ({PASSAGE: passage.name} if passage else {})},
        shared=PASSAGE if passage else None,
        wholes=wholes_among(others),
        is_preference=preferences,
        label=label,
    )


def _is_shared(field: Field) -> bool:
    texts = [text for text in field.texts if text]
    return len({*texts}) < len(texts)


def refuse_conversations(records: Sequence[Any], file: str, wrapper: str) -> None:
    objects = [record for record in records if isinstance(record, dict)]
    has_turns = _format_of(objects)[0] in ("messages", "sharegpt") or _are_turns(objects)
    if has_turns or any(map(is_preference, objects)):
        raise DataError(
            f"{file} holds conversations inside {wrapper!r}, where read_chat cannot reach them. "
            "Save that list as a file of its own."
        )


def _format_of(records: Sequence[dict[str, Any]]) -> tuple[str | None, dict[str, str]]:
    """The format of most records, and the `columns` that it needs if their turns have an unusual name."""
    for format, _ in Counter(map(detect_format, records)).most_common(1):
        if format:
            return format, {}
    for key, value in records[0].items() if records else ():
        if _are_turns(value):
            return "messages", {MESSAGES: key}
    return None, {}


def _are_turns(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and (
        {"role", "content"} <= first.keys() or {"from", "value"} <= first.keys()
    )


class _Counts(Tally):
    """Keeps no examples of dropped rows, as a sample's rows have no origin."""

    def drop(self, batch: pa.RecordBatch, mask: np.ndarray, reason: str) -> pa.RecordBatch:
        self.dropped += Counter({reason: int(mask.sum())})
        return batch.filter(pa.array(~mask))


def conversation_lengths(sample: pa.Table, vocab: Vocab, is_preference: bool) -> list[int]:
    """In tokens, by the chat template. A preference is as long as its prompt with the longer answer."""
    tokenizer, tally = as_tokenizer(vocab), _Counts()
    given = tokenizer.chat_template or {}
    templates = {DEFAULT: given} if isinstance(given, str) else given
    kernel = TokenizeChatKernel(tokenizer, templates, tokenizer.special_tokens, preferences=is_preference)
    lengths: list[int] = []
    for batch in kernel.run(iter(sample.to_batches()), tally):
        prompt, *answers = (lengths_of(batch[name]) for name in (PREFERENCE_IDS if is_preference else [IDS]))
        lengths += (prompt + (np.maximum(*answers) if answers else 0)).tolist()
    if not lengths:
        reasons = [finding.text for finding in tally.warned] or list(tally.dropped)
        raise DataError(
            f"the chat template gives nothing to train on for any of {len(sample):,} conversations "
            f"({'; '.join(reasons).rstrip('.')}). Check the records and --vocab."
        )
    return lengths
