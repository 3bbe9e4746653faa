from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.findings import Finding
from sparkseq.kernels.tokens.controls import ControlTokens
from sparkseq.kernels.tokens.special import SpecialEncoder, control_tokens
from sparkseq.kernels.tokens.tokenize import Encoding, TokenizeKernel
from sparkseq.ops.shared.sequence_doubts import warn_of_lists_for_old_ids
from sparkseq.ops.tokens import _vocabs
from sparkseq.ops.tokens._vocabs import Source
from sparkseq.plan.node import name_object
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import at_least, option
from sparkseq.plan.schema import Kind, Schema, VocabUse
from sparkseq.vocab.tokenizer import Tokenizer

_CHANGED = " with "  # in a maker, before the options that change the vocabulary
_OTHER_EOS = (
    "the model's form ends in another token than its eos, and that token becomes the vocabulary's eos. To "
    "end each text with the model's eos, leave 'template' out."
)
_NO_TEMPLATE = (
    "'template' needs a model's own form, and nothing says what this vocabulary's is. Give hf:ORG/NAME or "
    "a folder with the tokenizer.json that save_pretrained writes, or use add_bos and add_eos."
)


@dataclass(frozen=True, kw_only=True)
class Tokenize(BuiltinOp):
    """Turns each text column `c` into `c_ids`: the tokenizer library's own ids, plus bos and eos if asked.

    Text that looks like a control token stays text, unless `special` names it. A null stays a null.
    """

    is_kernel: ClassVar[bool] = True
    is_costly: ClassVar[bool] = True
    names_vocabs: ClassVar[bool] = True

    columns: tuple[str, ...] | None = option("The columns to tokenize; by default the text columns.", None)
    vocab: Source | Mapping[str, Source] | None = option(
        "A name from train_vocab, a .model file, a tokenizer.json, a written dataset or hf:ORG/NAME, "
        "or one of these for each column. By default a column takes the vocabulary trained on it.",
        None,
    )
    add_bos: bool = option("Start each sequence with the bos id.", False)
    add_eos: bool = option("End each sequence with the eos id.", True)
    template: bool = option(
        "In place of add_bos and add_eos, add what the model's own tokenizer adds, such as `[CLS]`.", False
    )
    joined: bool = option(
        "Encode a pair as one text and cut it at the boundary, with bos and eos only at the outer ends.",
        False,
    )
    special: tuple[str, ...] = option("Control tokens to match in the text, such as `<|im_end|>`.", ())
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
        if self.output == "pieces" and (self.joined or self.special):
            raise ConfigError("'joined' and 'special' go with output: ids")
        if self.template and (self.bos_id, self.eos_id) != (None, None):
            raise ConfigError("'template' adds the model's own tokens, so leave 'bos_id' and 'eos_id' out")
        if self.name is not None:
            _vocabs.check_name(self.name)
            if self.vocab is None or isinstance(self.vocab, Mapping):
                raise ConfigError(
                    "'name' goes with one 'vocab' from outside. A trained one is chosen by 'vocab'."
                )

    def check(self, schema: Schema) -> Schema:
        names, uses = self._vocab_names(schema)
        if self.joined and (len(names) != 2 or len(set(names.values())) > 1) and (names or not schema.open):
            raise ConfigError(
                "'joined' takes a prompt and its completion with one vocabulary, but this step has "
                f"{', '.join(f'{column} ({name})' for column, name in names.items())}. Name two in 'columns'."
            )
        if self.template and any(uses[name].columns for name in names.values()):
            raise ConfigError(_NO_TEMPLATE)
        result = replace(schema, vocabs=uses)
        for number, (column, name) in enumerate(names.items()):
            if self.output == "ids":
                # What a template adds shows only with the vocabulary, so `compile` corrects this.
                starts, ends = self._outer_ends(number)
                bos, eos = (
                    starts and self.add_bos and not self.template,
                    ends and (self.add_eos or self.template),
                )
                result = result.with_sequence(
                    SequenceColumn(f"{column}_ids", name, bos, eos, joined=self.joined)
                )
            else:
                result = result.with_column(f"{column}_pieces", Kind.OTHER)
        return result if self.keep_text else result.without(*names)

    def identity(self, step: Step, *inputs: Any) -> Any:
        supplied = _vocabs.load_supplied(self.vocab, inputs[0], self.name)
        # A missing or impossible id fails here, before any data is read.
        encodings = [self._encoding(vocab) for vocab in supplied]
        identities: list[Any] = [vocab.identity() for vocab in supplied]
        if self.template or self.special:
            identities += [[before, after, vocab.prepend_scheme] for vocab, before, after in encodings]
        return identities

    def compile(self, step: Step, frame: Frame) -> Frame:
        names, _ = self._vocab_names(frame.schema)
        vocabs, encodings = dict(frame.vocabs), {}
        for number, (column, source) in enumerate(self._sources(frame.schema).items()):
            name = names[column]
            if name not in vocabs:
                assert source is not None
                preferred = column if isinstance(self.vocab, Mapping) else self.name
                vocabs[name] = _vocabs.load(source, frame.schema, preferred)
                _vocabs.refuse_rival_tokens(vocabs[name])
            is_eos_named = "eos_token" in vocabs[name].settings.get("special_tokens", {})  # or else a guess
            own_eos = vocabs[name].eos_id if is_eos_named else None
            vocabs[name], before, after = whole = self._encoding(vocabs[name])
            if self.template and after and own_eos not in (None, *after):
                step.warn("template_ends", _OTHER_EOS)
            for warning in self._warnings(whole):
                step.warn(*warning)
            starts, ends = self._outer_ends(number)
            encodings[column] = made = Encoding(vocabs[name], before if starts else [], after if ends else [])
            if self.output == "ids":
                tokens = step.schema.tokens[f"{column}_ids"]
                step.schema = step.schema.with_sequence(tokens, bos=bool(made.before), eos=bool(made.after))
        if self.output == "ids":
            warn_of_lists_for_old_ids(step, frame, [f"{column}_ids" for column in names])
        by_vocab = {name: self._unmatched(vocabs[name]) for name in {*names.values()}}
        unmatched = {column: by_vocab[name] for column, name in names.items()}
        kernel = TokenizeKernel(encodings, self.output, self.keep_text, self.special, self.joined, unmatched)
        return step.kernel(replace(frame, vocabs=vocabs), kernel)

    def _unmatched(self, vocab: Tokenizer) -> ControlTokens:
        tokens = control_tokens(vocab.with_own_sentinels())
        return ControlTokens({text: at for text, at in tokens.items() if text not in self.special})

    def _outer_ends(self, number: int) -> tuple[bool, bool]:
        """Whether the column of this number starts a text, and whether it ends one."""
        return (number == 0, number == 1) if self.joined else (True, True)

    def _encoding(self, vocab: Tokenizer) -> Encoding:
        vocab = vocab.changed(**self._changes())
        if self.special:
            SpecialEncoder(vocab, self.special)  # checks the tokens
        if not self.template:
            if self.add_bos and vocab.bos_id is None and (bos := vocab.special_tokens.get("bos_token")):
                vocab = vocab.changed(bos_id=vocab.codec.find(bos))  # GPT-2's class alone names its bos
            return Encoding.of(vocab, self.add_bos, self.add_eos)
        if (frame := vocab.frame()) is None:
            raise ConfigError(_NO_TEMPLATE)
        before, after = frame
        # The steps that cut sequences keep the bos and the eos.
        ends = {"bos_id": before[0] if before else None, "eos_id": after[-1] if after else None}
        return Encoding(vocab.changed(**ends).with_settings(**vocab.settings), before, after)

    def _warnings(self, encoding: Encoding) -> Iterator[Finding]:
        vocab, before, after = encoding
        yield from (Finding("tokenizer_differs", text) for text in vocab.warnings)
        if self.extra_ids and vocab.extra_ids != (
            own := vocab.settings.get("own_extra_ids", vocab.extra_ids)
        ):
            yield Finding(
                "tokenizer_differs",
                f"the model has {own} sentinels. With {vocab.extra_ids}, they get other ids than it knows.",
            )
        if not self.template:
            # Text that was formatted elsewhere may hold those tokens already.
            if not self.special and (form := encoding.missed_form()):
                yield Finding(
                    "template_ends",
                    f"the model's own tokenizer gives each text the form `{form}`, which these ids lack. "
                    "Set template: true to get it.",
                )
            return
        if self.joined and before and after:
            yield Finding(
                "template_ends",
                "joined makes one text of the two, without the separator that the model's own form for a "
                "pair has. To get that, put it there with format, and list it in 'special'.",
            )
        if max(len(before), len(after)) > 1:
            yield Finding(
                "template_ends",
                "the template adds several tokens at one end, and truncate keeps only the outermost.",
            )
        if self.add_eos and not after and vocab.eos_id is not None:
            yield Finding(
                "template_ends",
                "the model's own tokenizer adds no eos, so nothing marks the end of a text. To get one, use "
                "add_bos and add_eos in place of 'template'. If none is wanted, set add_eos: false.",
            )
        if (self.add_bos and not before) or (not self.add_eos and after):
            yield Finding(
                "template_ends",
                "'template' takes the place of add_bos and add_eos, which have no effect here.",
            )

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
