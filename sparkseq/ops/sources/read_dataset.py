from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyarrow as pa

from sparkseq.arrays.conversations import CONVERSATION_COLUMNS
from sparkseq.arrays.sequence_column import SequenceColumn, padded_along
from sparkseq.columns import SPLIT, is_hidden
from sparkseq.dataset.format.checked import DamagedFile
from sparkseq.dataset.format.steps import step_records
from sparkseq.dataset.read.verify import miscounted
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.read.stored import Stored, real_path
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError, DataError, suggest
from sparkseq.plan.held_out import SPOILS_SPLIT, before_writing
from sparkseq.plan.node import digest_of
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import SIDES, Kind, Schema, VocabUse
from sparkseq.storage.glob import capture_names
from sparkseq.vocab.tokenizer import Tokenizer

_APART = "Read each kind with a read_dataset of its own, or name only what they share in 'columns'."
_STILL_MATTER = frozenset(["read_chat", "window"])  # to later steps, among the ops that made a dataset


@dataclass(frozen=True, kw_only=True)
class ReadDataset(BuiltinOp):
    """Reads datasets that sparkseq wrote, with their splits, vocabularies, loss masks and origins.

    Each row is one example again: packed rows are taken apart, chunks are joined, and padding is removed
    [where it can be](nightly.md#reading-a-dataset).
    See [Earlier datasets](nightly.md#reading-a-dataset).
    """

    starts_node: ClassVar[bool] = True

    path: tuple[str, ...] = option(
        "A dataset's folder or a glob, or a list of them. `{name}` matches like `*` and becomes a column. "
        "A glob leaves out the folder that the run writes."
    )
    split: tuple[str, ...] | None = option("The splits to read. Default: all.", None)
    allow_empty: bool = option("Accepts a path that matches no dataset, and a split with no rows.", False)
    columns: tuple[str, ...] | None = option(
        "The columns to read; by default all. Ids bring `c_loss`, but no labels or masks of your own.", None
    )

    def validate(self) -> None:
        for name in ("path", "split", "columns"):
            if (given := getattr(self, name)) is not None and not (given and all(given)):
                raise ConfigError(f"option {name!r} is empty")
        if len({frozenset(capture_names(path)) for path in self.path}) > 1:
            raise ConfigError("every path in the list must capture the same {names}")
        if SPLIT in (*capture_names(self.path[0]), *(self.columns or ())):
            raise ConfigError(f"the rows bring their own {SPLIT}. To choose some, use the option 'split'.")

    def check(self) -> Schema:
        schema = Schema(open=True)
        for name in capture_names(self.path[0]):
            schema = schema.with_column(name, Kind.TEXT)
        return schema

    def physical_steps(self) -> tuple[str, ...]:
        return ("list the datasets", "read their shards in place, as examples")

    def identity(self, step: Step) -> Any:
        """By content, so that an earlier day which is written again with the same rows changes nothing."""
        found = []
        for each in self._datasets(step):
            manifest, vocabs = each.store.manifest, each.store.manifest.get("vocabs", {})
            rows = {name: [file["sha256"] for file in split["files"]] for name, split in each.splits.items()}
            origins = [manifest["sources"]["sha256"], *(file["index"]["sha256"] for file in each.files)]
            models = {name: {**vocab, "path": None} for name, vocab in vocabs.items()}
            found.append([each.captures, manifest["columns"], models, rows, step.consulted or origins])
        return found

    def prepare(self, step: Step) -> None:
        self._datasets(step)

    def compile(self, step: Step) -> Frame:
        matched = self._datasets(step)
        filled = [each for each in matched if each.files]
        for each in filled[1:]:
            _check_alike(filled[0], each)
        if cut := [each.store.folder.shown for each in filled if each.was_cut and not each.has_chunks]:
            step.warn(
                "chunks_not_joined",
                f"{cut[0]} does not record which chunks of a long example belong together, so each is read "
                "as an example of its own. Writing it again records that.",
            )
        frame = step.read_datasets(filled, self._types(filled))
        splits = [name for each in matched for name in each.splits] if SPLIT in frame.df.columns else []
        schema = replace(
            step.schema.with_splits(splits) if splits else step.schema,
            blank=not filled,
            multiplied=any(each.form.packed for each in filled),
            ordered=not step.consulted and not any(each.store.manifest.get("shuffle") for each in filled),
            history=step.schema.history | _history(filled),
        )
        if not filled:
            step.schema = schema
            return frame
        store = filled[0].store
        entries = store.manifest.get("vocabs", {})
        vocabs = {name: Tokenizer.from_entry(entry, store.read(entry)) for name, entry in entries.items()}
        uses = {name: _use_of(vocab, filled) for name, vocab in vocabs.items()}
        step.schema = replace(schema, tokens=_tokens_of(filled[0]), vocabs=uses)
        return replace(frame, vocabs=vocabs)

    def _datasets(self, step: Step) -> list[Stored]:
        found: dict[str, Stored] = {}
        for pattern in self.path:
            if not (stores := step.find_datasets(pattern)) and not self.allow_empty:
                raise DataError(
                    f"no dataset is at {pattern}. Check the path; if that is expected, set allow_empty: true."
                )
            for store, captures in stores:
                for finding in miscounted(store):
                    raise DamagedFile(finding)
                each = Stored(store, captures, self.split, self.columns)
                # A link or a copy has the same files.
                key = str([each.files[0][fact] for fact in ("path", "sha256")]) if each.files else None
                if (twin := found.setdefault(key or real_path(store.folder), each)) is not each:
                    raise DataError(
                        f"{twin.store.folder.shown} and {store.folder.shown} are one dataset, whose rows "
                        "would come twice. Narrow 'path'."
                    )
        self._check_present(list(found.values()))
        return list(found.values())

    def _check_present(self, datasets: Sequence[Stored]) -> None:
        splits = {name: None for each in datasets for name in each.store.manifest["splits"]}
        for name in self.split if self.split and datasets else ():
            if name not in splits and not self.allow_empty:
                raise ConfigError(f"{self.path[0]} has no split {name!r}. {suggest(name, splits)}")
        if not self.allow_empty and not any(each.files for each in datasets):
            raise DataError(
                f"{self.path[0]} has no rows to read. If that is expected, set allow_empty: true."
            )
        columns = {name: None for each in datasets for name in each.store.manifest["columns"]}
        for name in self.columns if self.columns and datasets else ():
            if name not in columns:
                raise ConfigError(f"{self.path[0]} has no column {name!r}. {suggest(name, columns)}")

    def _types(self, filled: Sequence[Stored]) -> pa.Schema:
        types: dict[str, pa.DataType] = {}
        for each in filled:
            for name, kind in each.types().items():
                if types.setdefault(name, kind) != kind:
                    raise DataError(
                        f"column {name!r} is {kind} in {each.store.folder.shown}, but {types[name]} in a "
                        f"dataset before it. {_APART}"
                    )
        for name in capture_names(self.path[0]):
            if name in types:
                raise ConfigError(f"{{{name}}} in the path would replace column {name!r}. Rename it.")
            types[name] = pa.string()
        for name in self.columns if self.columns and not filled else ():
            types[name] = pa.list_(pa.int32()) if name.endswith("_ids") else pa.string()
        return pa.schema(sorted(types.items(), key=lambda field: is_hidden(field[0])))


def _tokens_of(dataset: Stored) -> dict[str, SequenceColumn]:
    """Without its padding, a list that was padded along with the ids is a plain list again."""
    along = padded_along(dataset.store.manifest)
    tokens = (replace(each, follows=name in along) for name, each in dataset.form.tokens.items())
    kept = {each.name: each for each in tokens if each.padded or not each.follows}
    return kept if not all(each.follows for each in kept.values()) else dict(dataset.form.tokens)


def _history(datasets: Sequence[Stored]) -> frozenset[str]:
    ops = {step["op"] for each in datasets for step in each.steps}
    if not any(each.form.tokens for each in datasets):
        ops.discard("train_vocab")
    return (_STILL_MATTER & ops).union(map(before_writing, ops & SPOILS_SPLIT.keys()))


def _check_alike(first: Stored, other: Stored) -> None:
    """As in concat, other columns than text and tokens are null where a dataset lacks them."""
    both = f"{first.store.folder.shown} and {other.store.folder.shown} cannot be read as one"
    essential = {"text", *SIDES, *CONVERSATION_COLUMNS, *first.form.tokens, *other.form.tokens}
    for name in sorted(essential & ({*first.form.names} ^ {*other.form.names})):
        raise DataError(f"{both}: only one has the column {name!r}. {_APART}")
    for name in sorted(essential):
        if (tokens := first.form.tokens.get(name)) != other.form.tokens.get(name):
            raise DataError(f"{both}: {name!r} was tokenized, masked or padded in different ways. {_APART}")
        if tokens and tokens.vocab and _vocab_facts(first, tokens.vocab) != _vocab_facts(other, tokens.vocab):
            raise DataError(f"{both}: {name!r} has another vocabulary in each. {_APART}")


def _vocab_facts(dataset: Stored, name: str) -> list[Any]:
    entry = dataset.store.manifest["vocabs"][name]
    return [entry.get(fact) for fact in ("sha256", "pad_id", "eos_id", "bos_id")]


def _use_of(vocab: Tokenizer, datasets: Sequence[Stored]) -> VocabUse:
    steps = [step for each in datasets for step in step_records(each.store.manifest)]
    special = {token for step in steps if step.op == "tokenize" for token in step.options.get("special", ())}
    changed = (
        step.op
        for step in steps
        if step.entry["tokens_cut"]
        or step.op == "span_corrupt"
        or (step.op == "window" and step.entry["added"])
    )
    return VocabUse(
        digest_of(vocab.identity()),
        extra_ids=vocab.extra_ids,
        stored=True,
        special=tuple(sorted(special)),
        changed_by=next(changed, None),
    )
