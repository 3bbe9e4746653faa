"""Warnings of what looks wrong in a dataset, from its counts alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from sparkseq.arrays.sequence_column import SequenceColumn, sequence_columns
from sparkseq.columns import TRAIN
from sparkseq.dataset.format.steps import StepRecord, step_records
from sparkseq.figures import count, percent
from sparkseq.findings import Finding
from sparkseq.plan.op import BuiltinOp

MOST_DROPPED = 0.5
MOST_TOO_LONG = 0.05
MOST_CUT = 0.1
MOST_BLANK = 0.05
MOST_UNKNOWN = 0.01
MOST_BYTE_FALLBACK = 0.1
LEAST_FILL = 0.7
# Fewer than these are chance, whatever their share.
FEWEST_ROWS = 5
FEWEST_TOKENS = 10
FEWEST_PACKED_ROWS = 20

Ops = Mapping[str, type[BuiltinOp]]  # by name


def review(manifest: dict[str, Any], ops: Ops) -> list[Finding]:
    steps, splits = step_records(manifest), manifest["splits"]
    columns = sequence_columns(manifest.get("columns", {}))
    warnings = [*_emptiness(splits, steps, ops), *_drops(steps, ops), *_cuts(splits, steps, ops)]
    # The ends of a sequence that was cut in parts can be as short as a blank one.
    is_cut_in_parts = any(step.entry["limits"] and step.entry["added"] for step in steps)
    for column in columns:
        if column.vocab:
            warnings += _coverage(splits, column)
            warnings += [] if is_cut_in_parts else _blanks(splits, column)
    return [*warnings, *_packing(splits.get(TRAIN), [column for column in columns if column.packed])]


def _emptiness(splits: dict[str, Any], steps: list[StepRecord], ops: Ops) -> Iterator[Finding]:
    empty = [name for name, split in splits.items() if not split["rows"]]
    if len(empty) == len(splits):
        emptied = [step for step in steps if step.entry["rows_in"] and not step.entry["rows_out"]]
        if emptied:
            yield Finding(
                "empty", f"{emptied[-1].title}: no row came out, so the dataset is empty. Check that step."
            )
        else:
            yield Finding("empty", "the dataset is empty: the input has no rows. Check the sources.")
        return
    for name in empty:
        offered = (ops[step.op].advice_for(f"empty {name}", step.options) for step in steps)
        advice = next(filter(None, offered), "Check its input, and the steps that name it in 'splits'.")
        if name == TRAIN:
            advice = "Hold out less, and check the steps that drop rows."
        yield Finding("empty" if name == TRAIN else "empty_split", f"the split {name!r} is empty. {advice}")


def _drops(steps: list[StepRecord], ops: Ops) -> Iterator[Finding]:
    branches = Counter(step.continues for step in steps if step.continues)
    for step in steps:
        op, rows, reasons = ops[step.op], step.entry["rows_in"] + step.entry["added"], step.entry["dropped"]
        if not reasons or op.drops_on_purpose or (op.shares_rows_out and branches[step.continues or ""] > 1):
            continue
        if is_most := step.dropped > MOST_DROPPED * rows:
            reason = max(reasons, key=reasons.get)
            lost, why = step.dropped, f"as {reason}" if len(reasons) == 1 else f"most often as {reason}"
        elif (lost := reasons.get("too_long", 0)) >= FEWEST_ROWS and lost > MOST_TOO_LONG * rows:
            reason, why = "too_long", "as too_long"
        else:
            continue
        advice = op.advice_for(reason, step.options)
        yield Finding(
            "most_dropped" if is_most else "too_long",
            f"{step.title}: dropped {lost:,} of {count(rows, 'row')} ({percent(lost, rows)}), {why}. "
            f"{advice or 'Look at the dropped rows in the report, and loosen the step if they are good.'}",
        )


def _cuts(splits: dict[str, Any], steps: list[StepRecord], ops: Ops) -> Iterator[Finding]:
    stored = sum(sum(split["tokens"].values()) for split in splits.values())
    for step in steps:
        if not (cut := step.entry["tokens_cut"]):
            continue
        # Only stored tokens are counted, and later steps may have dropped rows or copied them.
        examples = step.entry["rows_out"] + step.entry["merged"]
        kept = examples * sum(step.entry["limits"].values())
        if stored:
            mean = stored / sum(split["examples"] for split in splits.values())
            kept = min(kept, max(stored, mean * examples))
        if cut >= FEWEST_TOKENS and cut > MOST_CUT * (cut + kept):
            usual = f"If that text matters, raise {'total' if 'total' in step.options else 'length'!r}."
            advice = ops[step.op].advice_for("tokens_cut", step.options) or usual
            found = f"cut off {cut:,} tokens, about {percent(cut, cut + kept)} of all. {advice}"
            yield Finding("tokens_cut", found).at(step.title)


def _coverage(splits: dict[str, Any], column: SequenceColumn) -> Iterator[Finding]:
    faults = (
        (
            "unknown",
            MOST_UNKNOWN,
            Finding(
                "unknown_tokens",
                "are unknown, so their text is lost. Use a vocabulary that was trained on such text, "
                "or train one with byte_fallback: true.",
            ),
        ),
        (
            "byte_fallback",
            MOST_BYTE_FALLBACK,
            Finding(
                "byte_fallback",
                "are single bytes, as the vocabulary lacks their characters. Train it on such text, "
                "or raise 'character_coverage' and 'vocab_size'.",
            ),
        ),
    )
    for kind, most, (code, finding) in faults:
        counts = [(s[kind][column.name], s["tokens"][column.name], name) for name, s in splits.items()]
        high = [found for found in counts if found[0] >= FEWEST_TOKENS and found[0] > most * found[1]]
        if high:
            faulty, tokens, name = max(high)
            yield Finding(code, f"{column.name}: {percent(faulty, tokens)} of the tokens in {name} {finding}")


def _blanks(splits: dict[str, Any], column: SequenceColumn) -> list[Finding]:
    if not (train := splits.get(TRAIN)):
        return []
    frame = column.bos + column.eos
    blank = sum(examples for length, examples in train["lengths"][column.name] if length <= frame)
    if blank < FEWEST_ROWS or blank <= MOST_BLANK * train["examples"]:
        return []
    return [
        Finding(
            "blank_examples",
            f"{column.name}: {blank:,} of {train['examples']:,} examples in train "
            f"({percent(blank, train['examples'])}) have no text. Check the input, or drop them with "
            "filter_length before tokenize.",
        )
    ]


def _packing(train: dict[str, Any] | None, columns: list[SequenceColumn]) -> Iterator[Finding]:
    if not columns or not train or train["rows"] < FEWEST_PACKED_ROWS:
        return
    per_row = {column.name: train["tokens"][column.name] / train["rows"] for column in columns}
    lengths = {column.name: column.packed_length or 1 for column in columns}
    if columns[0].packed_total:
        both = " + ".join(lengths)
        per_row, lengths = {both: sum(per_row.values())}, {both: max(lengths.values())}
    fullest = max(lengths, key=lambda name: per_row[name] / lengths[name])
    if per_row[fullest] < LEAST_FILL * lengths[fullest]:
        remedy = "" if len(columns) > 1 else ", or use strategy: concat"
        yield Finding(
            "poor_packing",
            f"{fullest}: packed rows in train are only {percent(per_row[fullest], lengths[fullest])} full. "
            f"Raise the 'length' of pack, so that more examples fit a row{remedy}.",
        )
        return
    for name, length in lengths.items() if len(lengths) > 1 else ():
        enough = -(-max(train["longest"][name], int(per_row[name] * 1.25), 1) // 8) * 8
        if enough <= length / 2:
            yield Finding(
                "poor_packing",
                f"{name}: packed rows in train are only {percent(per_row[name], length)} full, as {fullest} "
                f"fills up first. In pack, give it a 'length' of its own: {enough} would do.",
            )
