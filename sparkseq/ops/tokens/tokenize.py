from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.tokens.tokenize import TokenizeKernel
from sparkseq.ops.tokens import _vocabs
from sparkseq.ops.tokens._vocabs import Source
from sparkseq.plan.node import name_object
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema, VocabUse

_CHANGED = " with "  # in a maker, before the options that change the vocabulary


@dataclass(frozen=True, kw_only=True)
class Tokenize(BuiltinOp):
    """Turns each text column `c` into `c_ids`: the tokenizer library's own ids, plus bos and eos if asked.

    Text that looks like a control token stays text. A null stays a null.
    """

    is_kernel: ClassVar[bool] = True

    columns: tuple[str, ...] | None = option("The columns to tokenize; by default the text columns.", None)
    vocab: Source | Mapping[str, Source] | None = option(
        "A name from train_vocab, a .model file, a tokenizer.json, a written dataset or hf:ORG/NAME, "
        "or one of these for each column. By default a column takes the vocabulary trained on it.",
        None,
    )
    add_bos: bool = option("Start each sequence with the bos id.", False)
    add_eos: bool = option("End each sequence with the eos id.", True)
    output: Literal["ids", "pieces"] = option("With pieces, the result is strings, in `c_pieces`.", "ids")
    keep_text: bool = option("Keep the text columns too.", False)
    extra_ids: int | None = option("Sentinels for span_corrupt, added to a vocabulary that has none.", None)
    pad_id: int | None = option("The id to pad with, in place of the vocabulary's own.", None)
    eos_id: int | None = option("The eos id, in place of the vocabulary's own.", None)
    bos_id: int | None = option("The bos id, in place of the vocabulary's own.", None)
    name: str | None = option(
        "What the dataset calls a vocabulary from outside; also picks one from a dataset with several.", None
    )

    def validate(self) -> None:
        at_least(0, **self._changes())
        if self.name is not None:
            _vocabs.check_name(self.name)
            if self.vocab is None or isinstance(self.vocab, Mapping):
                raise ConfigError(
                    "'name' goes with one 'vocab' from outside. A trained one is chosen by 'vocab'."
                )

    def check(self, schema: Schema) -> Schema:
        names, uses = self._vocab_names(schema)
        result = replace(schema, vocabs=uses)
        for column, name in names.items():
            if self.output == "ids":
                tokens = SequenceColumn(f"{column}_ids", name, bos=self.add_bos, eos=self.add_eos)
                result = result.with_sequence(tokens)
            else:
                result = result.with_column(f"{column}_pieces", Kind.OTHER)
        return result if self.keep_text else result.without(*names)

    def identity(self, step: Step, *inputs: Any) -> Any:
        supplied = _vocabs.load_supplied(self.vocab, inputs[0], self.name)
        for vocab in supplied:  # a missing or impossible id fails before any data is read
            vocab.changed(**self._changes()).bos_and_eos(self.add_bos, self.add_eos)
        return [vocab.identity() for vocab in supplied]

    def compile(self, step: Step, frame: Frame) -> Frame:
        names, _ = self._vocab_names(frame.schema)
        vocabs = dict(frame.vocabs)
        for column, source in self._sources(frame.schema).items():
            name = names[column]
            if name not in vocabs:
                assert source is not None
                preferred = column if isinstance(self.vocab, Mapping) else self.name
                vocabs[name] = _vocabs.load(source, frame.schema, preferred)
            vocabs[name] = vocabs[name].changed(**self._changes())
        kernel = TokenizeKernel(
            {column: vocabs[name] for column, name in names.items()},
            add_bos=self.add_bos,
            add_eos=self.add_eos,
            output=self.output,
            keep_text=self.keep_text,
        )
        return step.kernel(replace(frame, vocabs=vocabs), kernel)

    def _sources(self, schema: Schema) -> dict[str, Source | None]:
        default = tuple(self.vocab) if isinstance(self.vocab, Mapping) else None
        return _vocabs.chosen_sources(
            self.vocab, schema.text_columns(default if self.columns is None else self.columns)
        )

    def _changes(self) -> dict[str, int]:
        values = {name: getattr(self, name) for name in ("extra_ids", "pad_id", "eos_id", "bos_id")}
        return {name: value for name, value in values.items() if value is not None}

    def _vocab_names(self, schema: Schema) -> tuple[dict[str, str], dict[str, VocabUse]]:
        """The name of each column's vocabulary, and all vocabularies after this step."""
        names, uses = {}, dict(schema.vocabs)
        for column, source in self._sources(schema).items():
            if source is not None and _vocabs.is_supplied(source, schema):
                names[column] = self._add_supplied(source, column, uses)
                continue
            name = names[column] = source if isinstance(source, str) else _trained_on(column, schema)
            if self._changes():
                changed = self._changed(uses[name])
                if changed != uses[name] and any(made.vocab == name for made in schema.tokens.values()):
                    raise ConfigError(
                        f"{', '.join(self._changes())} would change the vocabulary {name!r}, which an "
                        "earlier tokenize has used. Give both steps the same values."
                    )
                uses[name] = changed
        return names, uses

    def _add_supplied(self, source: Source, column: str, uses: dict[str, VocabUse]) -> str:
        if isinstance(source, str):
            use = self._changed(VocabUse(repr(source)))
        else:
            use = self._changed(VocabUse(name_object(source), extra_ids=source.extra_ids))
        by_column = isinstance(self.vocab, Mapping)
        choices = [self.name] if self.name else [column] if by_column else ["shared", column]
        for name in choices:
            if uses.setdefault(name, use).maker == use.maker:
                return name
        raise ConfigError(
            f"another vocabulary is called {choices[-1]!r} already. Give this one a new 'name'."
        )

    def _changed(self, use: VocabUse) -> VocabUse:
        if not self._changes():
            return use
        maker = f"{use.maker.partition(_CHANGED + '{')[0]}{_CHANGED}{self._changes()}"
        return replace(use, maker=maker, extra_ids=max(use.extra_ids, self.extra_ids or 0))


def _trained_on(column: str, schema: Schema) -> str:
    names = [name for name, use in schema.vocabs.items() if column in use.columns] or list(schema.vocabs)
    if len(names) == 1:
        return names[0]
    if not names:
        raise ConfigError(
            "there is no vocabulary. Put train_vocab before this step, or set 'vocab' to a .model file, "
            "a tokenizer.json, a written dataset or hf:ORG/NAME."
        )
    raise ConfigError(f"column {column!r} could take any of {', '.join(names)}. Choose one with 'vocab'.")
