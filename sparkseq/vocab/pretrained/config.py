"""What the files beside a model's vocabulary say about it."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from sparkseq.errors import DataError
from sparkseq.storage.location import Location
from sparkseq.vocab.editing import TOKEN_FLAGS, added_token

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
TOKENS_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
MODEL_CONFIG = "config.json"
CHAT_TEMPLATE = "chat_template.jinja"
CHAT_TEMPLATE_JSON = "chat_template.json"
MORE_TEMPLATES = "additional_chat_templates"
SIDE_FILES = (
    *(CONFIG, TOKENS_MAP, ADDED_TOKENS, MODEL_CONFIG),
    *(CHAT_TEMPLATE, CHAT_TEMPLATE_JSON, f"{MORE_TEMPLATES}/*.jinja"),
)
# Not fairseq's sentencepiece.bpe.model: the models that come with one shift its ids.
SPM_NAMES = ("spiece.model", "sentencepiece.model", "spm.model", "tokenizer.model")
NOTE_SUFFIX = ".ids.json"  # beside a file that sparkseq saved: what the file itself cannot hold
GENERIC = "pretrained"  # the family whose class takes tokenizer.json as it is


class ModelConfig:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.options = read_json(folder / CONFIG) or {}
        self._tokens_map = read_json(folder / TOKENS_MAP) or {}

    def special_tokens(self) -> dict[str, str]:
        """Such as `{"bos_token": "<s>"}`."""
        named = self.options.get("extra_special_tokens")
        sources = [self.options, named if isinstance(named, dict) else {}]
        # The map overrules a config of the older form only, as in transformers.
        sources.insert(0 if "added_tokens_decoder" in self.options else 1, self._tokens_map)
        return {
            key: text
            for source in sources
            for key, token in source.items()
            if key.endswith("_token") and (text := _text_of(token))
        }

    def unnamed_special_tokens(self) -> list[str]:
        lists = (
            source.get(key)
            for source in (self._tokens_map, self.options)
            for key in ("additional_special_tokens", "extra_special_tokens")
        )
        texts = (_text_of(token) for each in lists if isinstance(each, list) for token in each)
        return list(dict.fromkeys(filter(None, texts)))

    def family(self) -> str | None:
        """The tokenizer's class or else the model's type, as in `t5`. None if no file names either."""
        model: dict[str, Any] = {}
        with contextlib.suppress(DataError):  # a file of this name may be anything
            model = read_json(self.folder / MODEL_CONFIG) or {}
        name = self.options.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type")
        if name == "TokenizersBackend":
            return GENERIC
        return re.sub("Tokenizer(Fast)?$", "", name).lower() if isinstance(name, str) else None

    def added_tokens(self) -> list[dict[str, Any]]:
        """In the form of tokenizer.json."""
        if "added_tokens_decoder" in self.options:
            return [
                added_token(int(number), token["content"], special=bool(token.get("special")))
                | {"normalized": not token.get("special")}
                | {flag: token[flag] for flag in TOKEN_FLAGS if flag in token}
                for number, token in self.options["added_tokens_decoder"].items()
            ]
        special = {*self.special_tokens().values(), *self.unnamed_special_tokens()}
        tokens = []
        for text, number in (read_json(self.folder / ADDED_TOKENS) or {}).items():
            is_special = text in special or text.startswith("<extra_id_")
            tokens.append(added_token(int(number), text, special=is_special) | {"normalized": not is_special})
        return tokens

    def chat_template(self) -> str | dict[str, str] | None:
        """One template, or several by name. Files of their own come before the config, as in transformers."""
        more = self.folder / MORE_TEMPLATES
        names = [entry.base_name for entry in more.entries()] if more.is_folder() else []
        files = {name.removesuffix(".jinja"): more / name for name in names if name.endswith(".jinja")}
        files = {"default": self.folder / CHAT_TEMPLATE, **files}
        found: Any = {name: text for name, file in files.items() if (text := _read_text(file))}
        found = found or self.options.get("chat_template")
        found = found or (read_json(self.folder / CHAT_TEMPLATE_JSON) or {}).get("chat_template")
        if isinstance(found, list):
            found = {each["name"]: each["template"] for each in found}
        return found["default"] if isinstance(found, dict) and list(found) == ["default"] else found or None


def _text_of(token: Any) -> str | None:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else None


def _read_text(file: Location) -> str:
    try:
        return (file.read() or b"").decode().replace("\r\n", "\n")
    except UnicodeError as error:
        raise DataError(f"{file.shown} is not UTF-8 ({error}). Save it in that encoding.") from None


def read_json(file: Location) -> dict[str, Any] | None:
    if (content := file.read()) is None:
        return None
    try:
        parsed = json.loads(content)
    except ValueError as error:
        raise DataError(f"{file.shown} is not valid JSON ({error}). Restore it from a good copy.") from None
    if not isinstance(parsed, dict):
        raise DataError(f"{file.shown} is not a JSON object. Restore it from a good copy.")
    return parsed
