from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import pyarrow as pa

from sparkseq.arrays.conversations import MESSAGES, REPLIES, TOOLS, is_conversation
from sparkseq.arrays.sequence_column import SequenceColumn
from sparkseq.columns import TRAIN
from sparkseq.engine.execute.frame import Frame
from sparkseq.engine.step import Step
from sparkseq.errors import ConfigError
from sparkseq.kernels.chat.model import DEFAULT
from sparkseq.kernels.chat.template import DEFAULT_DAY, OWN_VARIABLES, TODAY
from sparkseq.kernels.chat.tokenize import IDS, PREFERENCE_IDS, TokenizeChatKernel
from sparkseq.ops.tokens import _vocabs
from sparkseq.ops.tokens._vocabs import Source
from sparkseq.plan.node import name_object
from sparkseq.plan.op import BuiltinOp
from sparkseq.plan.options import option
from sparkseq.plan.schema import Schema, VocabUse
from sparkseq.storage.paths import locate_to_read
from sparkseq.vocab.editing import without_digit_cuts
from sparkseq.vocab.tokenizer import Tokenizer


@dataclass(frozen=True, kw_only=True)
class TokenizeChat(BuiltinOp):
    """Turns `messages` into `messages_ids`, by the model's chat template, and the loss mask `messages_loss`.

    A preference gives `prompt_ids`, `chosen_ids` and `rejected_ids`. Text that looks like a control token
    stays text.
    """

    is_kernel: ClassVar[bool] = True
    is_costly: ClassVar[bool] = True
    names_vocabs: ClassVar[bool] = True
    drops_rows: ClassVar[bool] = True
    advice: ClassVar[Mapping[str, str]] = {
        "no_loss": "Check that the conversations have turns of the assistant, with a weight other than 0.",
        "equal_answers": "Check that 'chosen' and 'rejected' differ in what the template prints.",
        "template_error": "Change the rows as the template's message asks, or give another template.",
    }

    vocab: Source | None = option(
        "hf:ORG/NAME, a tokenizer.json, a .model file, a written dataset or a name from train_vocab. "
        "By default, the one that the pipeline trained.",
        None,
    )
    template: str | None = option(
        "Jinja text, or a file that holds it. By default, the vocabulary's own.", None
    )
    template_args: Mapping[str, Any] | None = option(
        "Variables for the template, as in `{enable_thinking: false}`. `today` is the date that it sees.",
        None,
    )
    train_on: Literal["assistant", "last", "all"] = option(
        "What has loss: each turn of the assistant, only its last, or every token.", "assistant"
    )
    keep_text: bool = option("Keep the messages and tools too.", False)
    splits: tuple[str, ...] = option(
        "The splits that lose rows without loss, and equal pairs. A row that gets no ids goes from any.",
        (TRAIN,),
    )

    def validate(self) -> None:
        for name in set(self.template_args or ()).intersection(OWN_VARIABLES):
            raise ConfigError(f"'template_args' cannot set {name!r}, which tokenize_chat gives the template")

    def check(self, schema: Schema) -> Schema:
        schema.droppable_splits(self.splits)
        name, uses = self._vocab_name(schema)
        texts = schema.require((MESSAGES, *REPLIES) if _holds_preferences(schema) else (MESSAGES,))
        result = replace(schema if self.keep_text else schema.without(*texts, TOOLS), vocabs=uses)
        if not _holds_preferences(schema):
            return result.with_sequence(SequenceColumn(IDS, name, loss=True, role="conversation"))
        if self.train_on != "assistant":
            raise ConfigError("preferences have no loss mask, so leave 'train_on' out")
        for column, role in zip(PREFERENCE_IDS, ("prompt", *REPLIES), strict=True):
            result = result.with_sequence(SequenceColumn(column, name, role=role))
        return result

    def identity(self, step: Step, *inputs: Any) -> Any:
        # A fault in the template shows here, before any data is read.
        supplied = _vocabs.load_supplied(self.vocab, inputs[0])
        kernels = [self._kernel(_as_in_transformers(vocab), inputs[0]) for vocab in supplied]
        for kernel in kernels:
            kernel.model  # noqa: B018
        used = [[kernel.vocab.entry(), kernel.templates, kernel.arguments] for kernel in kernels]
        return json.dumps([self._given_template(), used], sort_keys=True, default=str)

    def compile(self, step: Step, frame: Frame) -> Frame:
        name, _ = self._vocab_name(frame.schema)
        vocabs = dict(frame.vocabs)
        if name not in vocabs:
            assert self.vocab is not None
            vocabs[name] = _vocabs.load(self.vocab, frame.schema, None)
            _vocabs.refuse_rival_tokens(vocabs[name])
        vocabs[name] = _as_in_transformers(vocabs[name])
        if template := self._given_template():  # so that save_pretrained writes the one that made the ids
            vocabs[name] = vocabs[name].with_settings(chat_template=template)
        for warning in vocabs[name].warnings:
            step.warn("tokenizer_differs", warning)
        kernel = self._kernel(vocabs[name], frame.schema)
        vocabs[name] = vocabs[name].with_settings(turn_symbols=kernel.model.vocabulary.turn_symbols)
        renderer = kernel.model.plain
        if "strftime_now" in renderer.template.names and TODAY not in kernel.arguments:
            step.warn(
                "template_date",
                f"the template asks for today's date, and gets {DEFAULT_DAY}, so that every run gives the "
                f"same ids. To choose the day, set `template_args: {{{TODAY}: {DEFAULT_DAY}}}`.",
            )
        if not renderer.style.terminators:
            step.warn(
                "no_stop_token",
                "the template ends the assistant's turn with no control token of this vocabulary, so a model "
                "will not learn to stop at one. Check that the template and the vocabulary belong together.",
            )
        if "read_jsonl" in frame.schema.history and _has_tool_structs(frame.arrow):
            step.warn(
                "tool_arguments",
                "read_jsonl gives the tools and calls of all rows one type, so `3` can reach the template as "
                "`3.0`, and keys in another order. read_chat keeps them as they were written.",
            )
        return step.kernel(replace(frame, vocabs=vocabs), kernel)

    def _kernel(self, vocab: Tokenizer, schema: Schema) -> TokenizeChatKernel:
        templates = self._given_template() or vocab.chat_template
        if not templates:
            raise ConfigError(
                "the vocabulary has no chat template. Give one as 'template', or take the vocabulary of a "
                "model that was tuned to chat, with the tokenizer_config.json beside it."
            )
        return TokenizeChatKernel(
            vocab,
            {DEFAULT: templates} if isinstance(templates, str) else templates,
            {**vocab.special_tokens, **(self.template_args or {})},
            train_on=self.train_on,
            preferences=_holds_preferences(schema),
            keep_text=self.keep_text,
            splits=self.splits,
        )

    def _given_template(self) -> str | None:
        if self.template is None or "{{" in self.template or "{%" in self.template:
            return self.template
        if (text := locate_to_read(self.template).read()) is None:
            raise ConfigError(f"'template' is neither Jinja text nor a file: {self.template[:200]!r}")
        try:
            return text.decode("utf-8-sig")
        except UnicodeError:
            raise ConfigError(f"the template {self.template} is not UTF-8 text") from None

    def _vocab_name(self, schema: Schema) -> tuple[str, dict[str, VocabUse]]:
        """What the dataset calls the vocabulary, and all vocabularies after this step."""
        uses = dict(schema.vocabs)
        if self.vocab is None or not _vocabs.is_supplied(self.vocab, schema):
            return self.vocab if isinstance(self.vocab, str) else _only_vocab(schema), uses
        if isinstance(self.vocab, str):
            use = VocabUse(repr(self.vocab))
        else:
            use = VocabUse(name_object(self.vocab), extra_ids=self.vocab.extra_ids)
        for name in ("shared", MESSAGES):
            if uses.setdefault(name, use).maker == use.maker:
                return name, uses
        raise ConfigError(f"other vocabularies are called 'shared' and {MESSAGES!r} already. Rename one.")


def _as_in_transformers(vocab: Tokenizer) -> Tokenizer:
    if not vocab.settings.get("ignores_digits"):
        return vocab
    return Tokenizer(
        without_digit_cuts(vocab.model), vocab.facts, {**vocab.settings, "ignores_digits": False}
    )


def _has_tool_structs(arrow: pa.Schema) -> bool:
    keys = [key for each in arrow if is_conversation(each.type) for key in each.type.value_type]
    return any(
        each.name in (TOOLS, "tool_calls") and pa.types.is_nested(each.type) for each in (*arrow, *keys)
    )


def _only_vocab(schema: Schema) -> str:
    names = [name for name, use in schema.vocabs.items() if MESSAGES in use.columns] or list(schema.vocabs)
    if len(names) != 1:
        raise ConfigError("set 'vocab' to the model's vocabulary, as in hf:ORG/NAME or a tokenizer.json")
    return names[0]


def _holds_preferences(schema: Schema) -> bool:
    return any(name in schema.columns for name in REPLIES)
