"""What the sequence ops share: options given for each column, and the orders that would corrupt data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from sparkseq.arrays.ragged import MOST_ITEMS
from sparkseq.arrays.sequence_column import PREFERENCE_ROLES, SequenceColumn, preference
from sparkseq.columns import stem
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, suggest
from sparkseq.kernels.sequences.truncate import Cut
from sparkseq.plan.options import at_least
from sparkseq.plan.schema import Kind, Schema
from sparkseq.vocab.tokenizer import Tokenizer

Lengths: TypeAlias = int | Mapping[str, int]
Sides: TypeAlias = Literal["right", "left"] | Mapping[str, Literal["right", "left"]]

COLUMNS_DOC = "The integer arrays to work on; by default the token columns."
MOST_WIDTH = 1 << 24  # a row of 64 MiB, which is longer than any model's context


def check_lengths(minimum: int = 1, most: int = MOST_ITEMS, **options: Lengths | None) -> None:
    for name, value in options.items():
        if value == {}:
            raise ConfigError(f"option {name!r} is empty. Give a number, or one for each column.")
        for length in value.values() if isinstance(value, Mapping) else [value]:
            at_least(minimum, **{name: length})
            if length is not None and length > most:
                raise ConfigError(f"option {name!r} must be at most {most:,}, but is {length:,}")


def may_be_preferences(schema: Schema) -> bool:
    """Until the data is read, preferences are planned as conversations."""
    return schema.open and any(column.role == "conversation" for column in schema.tokens.values())


def chosen_columns(
    schema: Schema, columns: Sequence[str] | None, length: Lengths | None, *others: Any
) -> tuple[str, ...]:
    """The op's `columns`; without them, those that have a `length` of their own, else the token columns."""
    keys = {stem(key) for value in others if isinstance(value, Mapping) for key in value}
    if may_be_preferences(schema) and keys.intersection(PREFERENCE_ROLES):
        return ()
    if columns is not None or not isinstance(length, Mapping):
        return schema.sequence_columns(columns)
    named = [f"{key}_ids" if f"{key}_ids" in schema.columns else key for key in length]
    if schema.open and not schema.columns.keys() >= set(named):
        return ()  # only the data can tell whether a key means `c` or `c_ids`
    return schema.require(named, Kind.INTEGERS)


def column_named(option: str, key: str, columns: Sequence[str]) -> str:
    """Options may leave out a column's `_ids`."""
    for name in (key, f"{key}_ids"):
        if name in columns:
            return name
    hint = suggest(key, map(stem, columns))
    raise ConfigError(f"{option!r} names {key!r}, which is not a column of this step. {hint}")


def for_each(option: str, value: Any, columns: Sequence[str], **fallback: Any) -> dict[str, Any]:
    """Each column's value of an option. A mapping may leave columns out only if there is a `default`."""
    if not isinstance(value, Mapping) or not columns:
        return dict.fromkeys(columns, value)
    given = {column_named(option, key, columns): item for key, item in value.items()}
    if len(given) < len(value):
        raise ConfigError(f"{option!r} names one column twice, with and without '_ids'")
    for column in columns:
        if column not in given and not fallback:
            raise ConfigError(
                f"{option!r} has no value for {column!r}. Add one, or leave it out of 'columns'."
            )
    return {column: given.get(column, fallback.get("default")) for column in columns}


def with_new_column(schema: Schema, name: str, kind: Kind) -> Schema:
    if name in schema.columns:
        raise ConfigError(
            f"this adds the column {name!r}, which is there already. Rename that one with select."
        )
    return schema.with_column(name, kind)


def refuse_packed(schema: Schema, columns: Iterable[str]) -> None:
    """Also for a packed dataset that was read as plain Parquet."""
    is_packed = any(tokens.packed_length for tokens in schema.tokens.values())
    if is_packed or any(schema.sequence(column).segments_column in schema.columns for column in columns):
        raise ConfigError(
            "the rows are packed, and their segment lengths would no longer be true. Move this step before "
            "pack, or leave it out: the reader pads packed rows itself."
        )


def refuse_padded(schema: Schema, columns: Iterable[str]) -> None:
    is_stored = "read_dataset" in schema.history and "pad" not in schema.history
    for column in columns:
        if schema.sequence(column).padded:
            raise ConfigError(
                f"column {column!r} is padded, and this step would take the padding for tokens. "
                "Move this step before pad, or leave pad out."
                + " read_dataset takes the padding off if its 'columns' name no other list."
                * is_stored
            )


def refuse_windows(schema: Schema, columns: Iterable[str]) -> None:
    for column in columns:
        if (windows := schema.sequence(column).windows_column) in schema.columns:
            raise ConfigError(
                f"this step changes {column!r}, so {windows!r} would no longer match it. "
                "Move sequence_enumerate after this step."
            )


def refuse_preference(schema: Schema, columns: Iterable[str], because: str) -> None:
    if (three := preference(schema.tokens.values())) and any(column.name in columns for column in three):
        raise ConfigError(f"the rows are preferences, and {because}")


def refuse_cutting(schema: Schema, columns: Sequence[str]) -> None:
    """For an op that takes tokens out of these columns."""
    refuse_packed(schema, columns)
    refuse_padded(schema, columns)
    refuse_windows(schema, columns)


def vocab_of(frame: Frame, column: SequenceColumn) -> Tokenizer | None:
    return None if column.vocab is None else frame.vocabs[column.vocab]


def cuts_of(
    step: Step,
    frame: Frame,
    columns: Iterable[SequenceColumn],
    lengths: Mapping[str, int],
    sides: Mapping[str, str],
) -> dict[SequenceColumn, Cut]:
    cuts = {}
    for column in columns:
        vocab = vocab_of(frame, column)
        bos = vocab.bos_id if vocab and column.bos else None
        eos = vocab.eos_id if vocab and column.eos else None
        side, end = sides.get(column.name, "right"), None
        # A chat template's last token ends a turn, which a cut leaves unfinished.
        if vocab and not column.role:
            end = vocab.bos_id if side == "left" else vocab.eos_id
        cuts[column] = Cut(lengths[column.name], side, bos, eos, end)
        step.limit(column.name, lengths[column.name])
    return cuts
