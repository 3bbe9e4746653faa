"""What the files beside a model's vocabulary say about it."""

from __future__ import annotations

import json
from typing import Any

from sparkseq.errors import DataError
from sparkseq.storage.location import Location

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


class ModelConfig:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.options = read_json(folder / CONFIG) or {}
        self._tokens_map = read_json(folder / TOKENS_MAP) or {}

    def special_tokens(self) -> dict[str, str]:
        """Such as `{"bos_token": "<s>"}`."""
        named = self.options.get("extra_special_tokens")
        sources = [self._tokens_map, self.options, named if isinstance(named, dict) else {}]
        return {
            key: text
            for source in sources
            for key, token in source.items()
            if key.endswith("_token") and (text := _text_of(token))
        }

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
