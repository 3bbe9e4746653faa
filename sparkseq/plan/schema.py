"""What is known about the rows at one point of a pipeline."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sparkseq.arrays.conversations import CONVERSATION_COLUMNS, MESSAGES
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import (
    HIDDEN_PREFIX,
    PASSAGES,
    SPLIT,
    TRAIN,
    are_sides,
    is_answer,
    is_hidden,
    is_request,
    is_tag,
)
from sparkseq.errors import ConfigError, suggest

_V = TypeVar("_V")

SIDES = ("encoder", "decoder")
_SOURCES = ("encoder", "text", MESSAGES)


class Kind(enum.Enum):
    TEXT = "text"
    INTEGERS = "an array of integers"
    OTHER = "of another type, such as a number, a struct or a list of texts"
    UNKNOWN = "not known before the data is read"


@dataclass(frozen=True)
class VocabUse:
    """A vocabulary under its name in the dataset."""

    maker: str  # equal only for the same vocabulary. Left empty, it becomes the digest of the step.
    columns: tuple[str, ...] = ()  # the text columns that it was trained on
    extra_ids: int = 0
    content: str = ""  # known once the step has run; equal for the same vocabulary, whoever made it
    stored: bool = False  # it came with a written dataset
    # Of such a dataset: the control tokens that were matched in its text, and an op that altered its ids.
    special: tuple[str, ...] = ()
    changed_by: str | None = None


@dataclass(frozen=True)
class Lineage:
    """Where the rows are from. Each source is known by the digest of its step."""

    sources: frozenset[str] = frozenset()
    held_out: frozenset[str] = frozenset()  # some of whose rows a step has held out
    sampled: frozenset[str] = frozenset()  # all of whose rows a vocabulary could learn from
    repeats: bool = False  # one example may be there in two forms, such as a pair and its mirror


@dataclass(frozen=True)
class Schema:
    """Each op's `check` runs twice: when the plan is built, and on the real column types."""

    columns: Mapping[str, Kind] = field(default_factory=dict)
    open: bool = False  # the data may bring more columns
    blank: bool = False  # there is no data to show the columns, so the schema stays open
    vocabs: Mapping[str, VocabUse] = field(default_factory=dict)
    tokens: Mapping[str, SequenceColumn] = field(default_factory=dict)
    splits: tuple[str, ...] | None = None  # None: no `split` column, or one that came with the data
    batch_size: int | None = None
    ordered: bool = True  # False: row i means nothing to the user, so pairing needs a key
    dropped: bool = False  # some step may have dropped rows
    multiplied: bool = False  # some step made several rows of one, or one of several
    history: frozenset[str] = frozenset()  # the names of the ops upstream
    lineage: Lineage = Lineage()
    separated: bool = False  # it is certain that no held-out row has its `source_column` in train
    may_part_mirrors: bool = False  # so it is among sources, but a held-out pair's mirror may be in train
    # The columns that a step has written anew, and whether two copies of a text may have come out unlike.
    rewritten: Mapping[str, bool] = field(default_factory=dict)
    # How many steps have changed the text so that a held-out one's copy may no longer equal it.
    veils: int = 0

    @property
    def has_trained_vocab(self) -> bool:
        """One that an earlier step of this run has learned."""
        return any(use.columns for use in self.vocabs.values())

    @property
    def may_hold_out(self) -> bool:
        return SPLIT in self.columns and self.splits != (TRAIN,)

    @property
    def source_column(self) -> str | None:
        """What a model is given of an example, while each row is one: text, a conversation, or their ids."""
        names = [*self._usual_texts()[:1], *(f"{name}_ids" for name in (*_SOURCES, "prompt", "input"))]
        found = next((name for name in names if name in self.columns), None)
        return None if any(column.packed for column in self.tokens.values()) else found

    def require(self, names: Iterable[str], kind: Kind | None = None) -> tuple[str, ...]:
        """Returns the names, if each is such a column or may turn out to be."""
        names = tuple(names)
        for name in names:
            if names.count(name) > 1:
                raise ConfigError(f"column {name!r} is named twice")
            found = self.columns.get(name)
            if found is None and not self.open:
                if f"{name}_ids" in self.tokens:
                    raise ConfigError(
                        f"no column {name!r}: tokenize turned it into '{name}_ids'. "
                        "Name that one, move this step before tokenize, or give tokenize keep_text: true."
                    )
                raise ConfigError(f"no column {name!r}. {suggest(name, self.columns)}")
            if kind and found not in (kind, Kind.UNKNOWN, None):
                hint = ". Convert it with compute, or explode a list." if found is Kind.OTHER else ""
                raise ConfigError(f"column {name!r} must be {kind.value}, but is {found.value}{hint}")
        return names

    def text_columns(self, chosen: Sequence[str] | None = None) -> tuple[str, ...]:
        """A text op's `columns`, checked. Empty only if the data has yet to show them."""
        if chosen is not None:
            return self._chosen(chosen, Kind.TEXT)
        names = self._plain_texts()
        if not names and not self.open:
            hint = "Text steps go before tokenize." if self.tokens else "Name some in the step."
            raise ConfigError(
                f"no column is called text, encoder or decoder; there are {self._list()}. {hint}"
            )
        return self.require(names, Kind.TEXT)

    def compared_columns(self, chosen: Sequence[str] | None = None) -> tuple[str, ...]:
        """As `text_columns`, for an op that takes conversations too."""
        names = self._usual_texts() if chosen is None else self._chosen(chosen, None)
        if not any(name in CONVERSATION_COLUMNS for name in names):
            return self.text_columns(chosen)
        self.require((name for name in names if name not in CONVERSATION_COLUMNS), Kind.TEXT)
        return tuple(names)

    def sequence_columns(self, chosen: Sequence[str] | None = None) -> tuple[str, ...]:
        """A sequence op's `columns`, checked. Empty only if the data has yet to show them."""
        if chosen is not None:
            return self._chosen(chosen, Kind.INTEGERS)
        usual = [name for name in ("encoder_ids", "decoder_ids", "text_ids") if name in self.columns]
        names = list(dict.fromkeys([*usual, *(name for name, ids in self.tokens.items() if not ids.follows)]))
        if not names and not self.open:
            raise ConfigError(
                f"no token columns among {self._list()}. Tokenize first, or name integer arrays in 'columns'."
            )
        return self.require(names, Kind.INTEGERS)

    def droppable_splits(self, chosen: Sequence[str]) -> tuple[str, ...]:
        """The `splits` option of an op that drops rows, checked."""
        known = self.splits or (None if self.open or SPLIT in self.columns else (TRAIN,))
        for name in chosen:
            if known and name not in (*known, TRAIN):
                raise ConfigError(f"the rows have no split {name!r} at this step. {suggest(name, known)}")
        return tuple(chosen)

    def refuse_after(self, ops: Iterable[str], because: str) -> None:
        for name in ops:
            if name in self.history:
                raise ConfigError(f"this cannot come after {name}: {because}. Move it before {name}.")

    def sequence(self, name: str) -> SequenceColumn:
        """Plain integers, unless a step has said more."""
        return self.tokens.get(name, SequenceColumn(name))

    def with_sequence(self, column: SequenceColumn, **changes: Any) -> Schema:
        """Adds or replaces the column, and its loss mask if it has one."""
        schema = self.with_column(column.name, Kind.INTEGERS)
        if column.loss:
            schema = schema.with_column(column.loss_column, Kind.INTEGERS)
        return replace(schema, tokens={**self.tokens, column.name: replace(column, **changes)})

    def with_column(self, name: str, kind: Kind) -> Schema:
        """Adds the column, or replaces it in place."""
        if not name or is_hidden(name):
            raise ConfigError(f"a column's name cannot be empty or start with {HIDDEN_PREFIX!r}: {name!r}")
        made = _without(self.tokens, [name])
        splits = None if name == SPLIT else self.splits
        separated = self.separated and name not in (*_SOURCES, SPLIT)
        return replace(
            self, columns={**self.columns, name: kind}, tokens=made, splits=splits, separated=separated
        )

    def rewriting(self, name: str, reads: Collection[str]) -> Schema:
        """Notes that a step makes this column from those."""
        texts = [read for read in reads if read in (name, *_SOURCES, *self.rewritten)]
        unlike = any(self.rewritten.get(text) or len({*reads}) > 1 for text in texts)
        varies = any(map(is_tag, reads)) or (
            name == "text" and (are_sides(reads) or any(is_answer(n) or is_request(n) for n in reads))
        )
        varies |= any(map(is_request, reads)) and any(read.lower() in PASSAGES for read in reads)
        unlike = unlike or (len({*reads}) > 1 and varies)
        mark = {name: unlike} if unlike or name in reads else {}
        is_join = sum(self.columns.get(read) is Kind.TEXT for read in {*reads}) > 1
        veils = self.veils + (is_join and name == "text" and not self.source_column)
        return replace(self, rewritten=_without(self.rewritten, [name]) | mark, veils=veils)

    def with_splits(self, names: Iterable[str]) -> Schema:
        return replace(self.with_column(SPLIT, Kind.TEXT), splits=tuple(dict.fromkeys(names)))

    def without(self, *names: str) -> Schema:
        return replace(self, columns=_without(self.columns, names), tokens=_without(self.tokens, names))

    def select(self, sources: Mapping[str, str]) -> Schema:
        """Only these columns, as {new name: old name}; what is known of each follows it."""

        def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new for new, old in sources.items() if old in names)

        selected = replace(
            self,
            open=False,
            columns={new: self.columns.get(old, Kind.UNKNOWN) for new, old in sources.items()},
            tokens={
                new: replace(self.tokens[old], name=new) for new, old in sources.items() if old in self.tokens
            },
            vocabs={name: replace(use, columns=renamed(use.columns)) for name, use in self.vocabs.items()},
            rewritten={new: self.rewritten[old] for new, old in sources.items() if old in self.rewritten},
            splits=self.splits if sources.get(SPLIT) == SPLIT else None,
        )
        is_same = sources.get(selected.source_column or "") == self.source_column
        return replace(selected, separated=self.separated and is_same)

    def _plain_texts(self) -> list[str]:
        return [name for name in SIDES if name in self.columns] or list({"text"} & set(self.columns))

    def _usual_texts(self) -> list[str]:
        """A field `text` that rides along with a conversation is not the example."""
        if MESSAGES in self.columns and ("read_chat" in self.history or not self._plain_texts()):
            return [name for name in CONVERSATION_COLUMNS if name in self.columns]
        return self._plain_texts()

    def _chosen(self, names: Sequence[str], kind: Kind | None) -> tuple[str, ...]:
        if not names:
            raise ConfigError("option 'columns' is empty. Name a column, or leave the option out.")
        return self.require(names, kind)

    def _list(self) -> str:
        return ", ".join(self.columns) or "none"


def combine(schemas: Sequence[Schema]) -> Schema:
    """The schema of several inputs' rows together. The first to have a column says what it is."""
    columns: dict[str, Kind] = {}
    tokens: dict[str, SequenceColumn] = {}
    vocabs: dict[str, VocabUse] = {}
    for schema in schemas:
        columns |= _without(schema.columns, columns)
        tokens |= _without(schema.tokens, tokens)
        for name, use in schema.vocabs.items():
            known = vocabs.get(name, use)
            if known.maker != use.maker and not (use.content and known.content == use.content):
                raise ConfigError(
                    f"two different vocabularies are both called {name!r}. Tokenize after the nodes are "
                    "combined. Two that train_vocab makes can each have their own 'name'."
                )
            vocabs[name] = replace(use, columns=tuple(dict.fromkeys(known.columns + use.columns)))
    return Schema(
        columns=columns,
        tokens=tokens,
        vocabs=vocabs,
        open=any(schema.open for schema in schemas),
        splits=_combined_splits(schemas),
        batch_size=next((schema.batch_size for schema in schemas if schema.batch_size), None),
        ordered=all(schema.ordered for schema in schemas),
        dropped=any(schema.dropped for schema in schemas),
        multiplied=any(schema.multiplied for schema in schemas),
        separated=len(schemas) == 1 and schemas[0].separated,
        may_part_mirrors=any(schema.may_part_mirrors for schema in schemas),
        rewritten={name: unlike for schema in schemas for name, unlike in schema.rewritten.items()},
        history=frozenset().union(*(schema.history for schema in schemas)),
    )


def stack(schemas: Sequence[Schema]) -> Schema:
    """The schema of a union by column name. Other columns may be missing on some inputs; these may not."""
    whole = combine(schemas)
    if len({any(each.role for each in schema.tokens.values()) for schema in schemas if schema.tokens}) > 1:
        raise ConfigError(
            "one input has the ids of tokenize_chat and another those of plain text, which cannot share a "
            "column. Write them as two datasets, or make each text a conversation with compute, and put "
            "tokenize_chat after the nodes are combined."
        )
    for name, kind in whole.columns.items():
        essential = name in (*SIDES, "text") or name in whole.tokens
        for number, schema in enumerate(schemas, 1):
            found = schema.columns.get(name)
            if found is None and essential and not schema.open:
                raise ConfigError(
                    f"input {number} has no column {name!r}, only {schema._list()}. "
                    "Bring the inputs to the same columns first, with select."
                )
            if found and found is not kind and Kind.UNKNOWN not in (found, kind):
                raise ConfigError(
                    f"column {name!r} is {kind.value} in one input, {found.value} in another. "
                    "Cast one with compute, or leave it out with select."
                )
            if found and schema.tokens.get(name) != whole.tokens.get(name):
                raise ConfigError(
                    f"column {name!r} was tokenized, masked, padded or packed in different ways in two "
                    "inputs. Do that after the nodes are combined."
                )
    # Each input may have rewritten its text in a way of its own.
    return replace(whole, rewritten=dict.fromkeys(whole.rewritten, True)) if len(schemas) > 1 else whole


def _combined_splits(schemas: Sequence[Schema]) -> tuple[str, ...] | None:
    unknown = any(s.splits is None and (s.open or SPLIT in s.columns) for s in schemas)
    if unknown or not any(schema.splits for schema in schemas):
        return None
    return tuple(dict.fromkeys(name for schema in schemas for name in schema.splits or (TRAIN,)))


def _without(mapping: Mapping[str, _V], names: Iterable[str]) -> dict[str, _V]:
    gone = set(names)
    return {name: value for name, value in mapping.items() if name not in gone}
