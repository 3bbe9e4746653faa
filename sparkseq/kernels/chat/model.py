"""A vocabulary and its chat templates, made ready once in each process."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sparkseq.errors import ConfigError
from sparkseq.kernels.chat.renderer import Renderer
from sparkseq.kernels.chat.template import ChatTemplate
from sparkseq.kernels.chat.turns import turn_markup
from sparkseq.kernels.chat.vocabulary import ChatVocabulary
from sparkseq.vocab.tokenizer import Tokenizer

# A model may have several templates. These are the two that transformers chooses between by itself.
DEFAULT, TOOL_USE = "default", "tool_use"


@dataclass(frozen=True)
class ChatModel:
    vocabulary: ChatVocabulary
    plain: Renderer
    with_tools: Renderer

    def renderer(self, tools: Any) -> Renderer:
        return self.with_tools if tools else self.plain

    @staticmethod
    def of(vocab: Tokenizer, templates: Mapping[str, str], arguments: Mapping[str, Any]) -> ChatModel:
        """`arguments` are the templates' variables, special tokens such as `eos_token` among them."""
        if DEFAULT not in templates:
            raise ConfigError(
                f"the vocabulary has the chat templates {', '.join(templates)}, but none called {DEFAULT!r}. "
                "Give one as 'template'."
            )
        texts = templates[DEFAULT], templates.get(TOOL_USE)
        return _built(vocab.model, json.dumps([vocab.entry(), arguments], default=str), *texts)


@lru_cache(2)
def _built(model: bytes, settings_json: str, default: str, tool_use: str | None) -> ChatModel:
    entry, arguments = json.loads(settings_json)
    vocab = Tokenizer.from_entry(entry, model)
    template = ChatTemplate(default, arguments)
    markup = turn_markup(template)

    def marks_turns(token: str) -> bool:
        # Not `</think>`, say, which a template expects in the data, nor a run of line feeds.
        is_markup = token in markup and not token.isspace() and not token.isalnum() and len(token) > 1
        return is_markup and not any(token in text for text in template.sought)

    vocabulary = ChatVocabulary(vocab, marks_turns)
    vocabulary.check_use(vocabulary.controls.pattern.findall(markup))
    eos = arguments.get("eos_token")
    plain = Renderer(template, vocabulary.controls, eos)
    if tool_use is None:
        return ChatModel(vocabulary, plain, plain)
    return ChatModel(vocabulary, plain, Renderer(ChatTemplate(tool_use, arguments), vocabulary.controls, eos))
