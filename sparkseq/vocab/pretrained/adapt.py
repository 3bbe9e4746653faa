"""Makes a vocabulary file give the ids that `AutoTokenizer` gives for its folder, or says why it may not.

A file is changed only where its ids would differ, since its checksum is part of every fingerprint.
"""

from __future__ import annotations

import json
from typing import Any

from sparkseq.errors import DataError
from sparkseq.vocab import editing
from sparkseq.vocab.codec import sentinel_piece
from sparkseq.vocab.pretrained.config import CONFIG, GENERIC, TOKENIZER, ModelConfig, read_json
from sparkseq.vocab.pretrained.convert import as_spec
from sparkseq.vocab.spm.model_file import CONTROL, NORMAL, USER_DEFINED, ModelFile, append_pieces
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.tokenizer_json import spec as specs
from sparkseq.vocab.tokenizer_json.spec import Spec

_T5 = ("t5", "mt5", "umt5")
_LLAMA = ("llama", "codellama", "mistral")
# Other classes shift the ids of their SentencePiece file, or change the text first.
_PLAIN_SPM = (None, GENERIC, *_T5, *_LLAMA, "gemma", "gemma2")
# The normalizers and pre-tokenizers that these classes build, whatever tokenizer.json holds.
_STEPS_OF_CLASS = {
    "bert": ["BertNormalizer", "BertPreTokenizer"],
    "gpt2": ["ByteLevel"],
    "qwen2": ["NFC", "Split", "ByteLevel"],
    "roberta": ["ByteLevel"],
}
# The tokens that these classes put before and after a text, whatever tokenizer.json says.
_ENDS_OF_CLASS: dict[str | None, tuple[str | None, str]] = {
    **dict.fromkeys(_T5, (None, "eos_token")),
    **dict.fromkeys(("xlmroberta", "xlm-roberta"), ("bos_token", "eos_token")),
    **dict.fromkeys(("bert", "roberta"), ("cls_token", "sep_token")),
}
_ROBERTA_TOKENS = {
    "bos": "<s>",
    "cls": "<s>",
    "eos": "</s>",
    "sep": "</s>",
    "unk": "<unk>",
    "pad": "<pad>",
    "mask": "<mask>",
}
_TOKENS_OF_CLASS: dict[str | None, dict[str, str]] = {
    "gpt2": dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>"),
    **dict.fromkeys(("roberta", "xlmroberta", "xlm-roberta", "bart"), _ROBERTA_TOKENS),
}
_TAG_LANGUAGES = ("mbart", "mbart50", "plbart", "nllb", "m2m100", "seamlessm4t", "whisper")
_BERT_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def adapted(plain: Tokenizer, config: ModelConfig) -> Tokenizer:
    try:
        return _Adapter(plain, config).result()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(
            f"{CONFIG} or another file beside it is not as transformers writes it "
            f"({type(error).__name__}: {error}). Restore it from a good copy."
        ) from None


class _Adapter:
    def __init__(self, plain: Tokenizer, config: ModelConfig) -> None:
        self.plain, self.config, self.options, self.family = plain, config, config.options, config.family()
        self.is_spm = plain.suffix == ".model"
        self.spec: Spec | None = (
            read_json(config.folder / TOKENIZER) if self.is_spm else json.loads(plain.model)
        )
        self.warnings: list[str] = []

    def result(self) -> Tokenizer:
        model = self._with_options(self.plain.model)
        scheme = None
        if self.family in _LLAMA and editing.prepends_blindly(model):
            scheme = "always" if self.options.get("legacy") else "first"
        model = self._with_tokens(model, scheme)
        vocab, tokens = Tokenizer(model), self.config.special_tokens()
        self._check_class()
        for name, token in tokens.items():
            if vocab.codec.find(token) is None:
                self._warn(f"its {name} {token!r} has no id in any of its files, so it is left out")
        unnamed = [text for text in self.config.unnamed_special_tokens() if not text.startswith("<extra_id_")]
        if missing := [text for text in unnamed if vocab.codec.find(text) is None]:
            self._warn(f"its special token {missing[0]!r} has no id in any of its files, so it is left out")
        if ordinary := _ordinary_pieces(vocab, [*tokens.values(), *unnamed]):
            self._warn(
                f"its special token {ordinary[0]!r} is an ordinary piece. transformers cuts text at it, "
                "and the vocabulary file, which is followed, does not"
            )
        settings = {
            "special_tokens": self._tokens_of_class(vocab) | tokens,
            "more_special_tokens": unnamed,
            "own_extra_ids": self.options.get("extra_ids", 100) if self.family in _T5 else None,
            "chat_template": self.config.chat_template(),
            "prepend_scheme": scheme if scheme and editing.prepends_blindly(model) else None,
            "ignores_digits": self._ignores_digits(),
            "frame": self._frame(vocab, tokens),
        }
        return vocab.with_settings(**settings, warnings=self.warnings)

    def _tokens_of_class(self, vocab: Tokenizer) -> dict[str, str]:
        """A chat template may print these, though no file names them."""
        usual = _TOKENS_OF_CLASS.get(self.family, {})
        named = {f"{role}_token": text for role, text in usual.items() if vocab.codec.find(text) is not None}
        return {name: text for name, text in named.items() if name not in self.options}

    def _ignores_digits(self) -> bool:
        """GPT2Tokenizer of transformers 5 leaves out a step that cuts at digits. Version 4 keeps it."""
        steps = [step["type"] for step in specs.pre_tokenizers(self.spec or {})]
        return self.family == "gpt2" and not self.is_spm and steps == ["Digits", "ByteLevel"]

    def _warn(self, problem: str) -> None:
        self.warnings.append(f"the vocabulary's ids may differ from AutoTokenizer's: {problem}.")

    def _not_followed(self, option: str) -> None:
        value = json.dumps(self.options[option])
        self._warn(f"{CONFIG} has {option}: {value}, but the vocabulary file does otherwise, and is followed")

    def _check_class(self) -> None:
        if "auto_map" in self.options:
            self._warn("the model brings its own tokenizer code, which sparkseq does not run")
        elif self.is_spm and self.spec is None and self.family not in _PLAIN_SPM:
            self._warn(
                f"transformers' {self.family} tokenizer may shift the ids of a SentencePiece file. "
                f"Give the {TOKENIZER} that its save_pretrained writes"
            )
        elif self.spec and not self.is_spm and self.family in _STEPS_OF_CLASS and not self._ignores_digits():
            own = [step["type"] for step in (*specs.normalizers(self.spec), *specs.pre_tokenizers(self.spec))]
            if own != (built := _STEPS_OF_CLASS[self.family]):
                self._warn(
                    f"transformers' {self.family} tokenizer cuts text with {', '.join(built)}, but "
                    f"{TOKENIZER} has {', '.join(own) or 'no such step'}, and is followed"
                )
        if self.family in _TAG_LANGUAGES or any(map(self.options.get, ("src_lang", "tgt_lang"))):
            self._warn(
                "its class puts the tag of a language around each text, and may add tokens for those. "
                f"`template` follows {TOKENIZER}, for a target too. Put the right tags into the text with "
                "format, and list them in tokenize's `special`"
            )

    def _with_options(self, model: bytes) -> bytes:
        wants_prefix = self.options.get("add_prefix_space")
        if not self.is_spm:
            model = self._json_with_options(model)
        elif self.options.get("do_lower_case") and self.plain.encode("A") != self.plain.encode("a"):
            self._not_followed("do_lower_case")
        if wants_prefix is False and (bare := editing.without_prefix(model)) != model:
            if self.family not in (GENERIC, *_T5):  # for these, transformers 4 follows it and 5 does not
                return bare
            self._not_followed("add_prefix_space")
        return model

    def _json_with_options(self, model: bytes) -> bytes:
        spec = json.loads(model)
        splitters, normalizers = specs.pre_tokenizers(spec), specs.normalizers(spec)
        targets = [
            ("add_prefix_space", step, "add_prefix_space")
            for step in splitters
            if step["type"] == "ByteLevel"
        ]
        for step in normalizers:
            if step["type"] == "BertNormalizer":
                targets += [(option, step, field) for option, field in _BERT_OPTIONS.items()]
                if self.family == "bert" and "do_lower_case" not in self.options and not step["lowercase"]:
                    self._warn(
                        f"without do_lower_case in {CONFIG}, transformers lowers the case, but {TOKENIZER} "
                        "keeps it, and is followed"
                    )
        for option, step, field in targets:
            wanted = self.options.get(option)
            own = (
                step.get("lowercase")
                if step.get(field) is None and field == "strip_accents"
                else step.get(field)
            )
            if wanted is not None and wanted != own:
                # After other splitters, ByteLevel would put a space before each of their parts.
                if self.family == GENERIC or (option == "add_prefix_space" and len(splitters) > 1):
                    self._not_followed(option)
                else:
                    step[field] = wanted
        may_lower = any(step["type"] in ("BertNormalizer", "Lowercase") for step in normalizers)
        if self.options.get("do_lower_case") and not may_lower and self.family != GENERIC:
            self._not_followed("do_lower_case")
        if self.family in ("albert", "xlnet"):
            kinds = {step["type"] for step in normalizers}
            for option, does in (("do_lower_case", may_lower), ("keep_accents", "StripAccents" not in kinds)):
                if self.options.get(option, does) != does:
                    self._not_followed(option)
        unknown = self.config.special_tokens().get("unk_token")
        if unknown and unknown != (spec["model"].get("unk_token") or unknown):
            self._warn(f"its unk_token is {unknown!r}, but {TOKENIZER} has another, and is followed")
        schemes = {editing.prepend_scheme(step) for step in splitters if step["type"] == "Metaspace"}
        if self.options.get("add_prefix_space") and schemes == {"never"}:
            self._not_followed("add_prefix_space")
        return model if spec == self.spec else editing.as_file(spec)

    def _with_tokens(self, model: bytes, scheme: str | None) -> bytes:
        tokens = self._tokens_that_fit()
        if not self.is_spm:
            spec = json.loads(model)
            own = {token["id"]: token for token in spec.get("added_tokens") or []}
            changed = [token for token in tokens if self._changes_ids(token, own.get(token["id"]))]
            return _with_added(spec, changed) if changed else model
        kinds = ModelFile.parse(model).kinds
        tokens = [
            t for t in tokens if t["id"] >= len(kinds) or not (t["special"] or kinds[t["id"]] == USER_DEFINED)
        ]
        if all(token["content"].startswith("<extra_id_") for token in tokens):
            return model  # sentinels alone are for `extra_ids` to add
        if all(token["special"] for token in tokens):
            return append_pieces(model, ((token["content"], 0.0, CONTROL) for token in tokens))
        # The text is cut at these, and each part gets a first space. No SentencePiece file can say that.
        return _with_added(as_spec(model, scheme), [{**token, "normalized": False} for token in tokens])

    def _changes_ids(self, token: Spec, own: Spec | None) -> bool:
        if own is None:
            return token["id"] >= len(self.plain) or not token["special"]
        has_flags = "added_tokens_decoder" in self.options
        return (
            has_flags and not own["special"] and any(token[flag] != own[flag] for flag in editing.TOKEN_FLAGS)
        )

    def _tokens_that_fit(self) -> list[Spec]:
        """The added tokens whose ids are the file's own, or follow on from them."""
        listed, size = {token["id"]: token for token in self.config.added_tokens()}, len(self.plain)
        if self.is_spm and self.family in _T5 and size not in listed:
            count = self.options.get("extra_ids", 100)
            for number in range(size, size + count):
                piece = sentinel_piece(size + count - 1 - number)
                if self.plain.codec.find(piece) is None and max(listed, default=0) >= size + count:
                    listed.setdefault(number, editing.added_token(number, piece, special=True))
        fitting, misfits = [], []
        for number, token in sorted(listed.items()):
            found = self.plain.codec.find(token["content"])
            if found == number or (found is None and number == size):
                fitting.append(token)
                size += found is None
            elif not (self.is_spm and token["content"].startswith("<extra_id_")):
                misfits.append(token)
        if misfits:
            self._warn(
                f"{len(misfits)} of its added tokens are left out, since their ids clash with its own or "
                f"leave a gap. The first is {misfits[0]['content']!r}, with id {misfits[0]['id']}"
            )
        return fitting

    def _frame(self, vocab: Tokenizer, tokens: dict[str, str]) -> dict[str, list[int]] | None:
        """The ids around each text, unless the file holds them itself or nothing says what they are."""
        asked = {role: self.options.get(f"add_{role}_token") for role in ("bos", "eos")}
        if self.spec is not None:
            before, after = editing.frame_of(self.spec.get("post_processor"))
            for role, ids in (("bos", before), ("eos", after)):
                if asked[role] is not None and asked[role] != bool(ids):
                    self._not_followed(f"add_{role}_token")
            if self.family in ("gptneox", "gpt_neox") and (before or after):
                self._warn(
                    f"transformers 5 puts no bos or eos around a text, but {TOKENIZER} does, and is followed"
                )
            own = {"before": before, "after": after}
            frame = self._with_renamed_ends(own, vocab, tokens)
            return frame if self.is_spm or frame != own else None
        if self.family in _T5:
            asked = {"bos": False, "eos": True}
        if asked == {"bos": None, "eos": None}:
            return None
        found: dict[str, Any] = {
            role: vocab.codec.find(tokens[f"{role}_token"])
            if f"{role}_token" in tokens
            else vocab.facts[f"{role}_id"]
            for role in asked
        }
        before, after = ([found[role]] if asked[role] and found[role] is not None else [] for role in asked)
        return {"before": before, "after": after}

    def _with_renamed_ends(
        self, frame: dict[str, list[int]], vocab: Tokenizer, tokens: dict[str, str]
    ) -> dict[str, list[int]]:
        """`add_special_tokens` names a new eos in the config, and leaves the old one in tokenizer.json."""
        ids = {name: found for name, text in tokens.items() if (found := vocab.codec.find(text)) is not None}
        if ends := _ENDS_OF_CLASS.get(self.family):
            return {
                side: [ids[name]] if name in ids and len(own) == 1 else own
                for (side, own), name in zip(frame.items(), ends, strict=True)
            }
        if self.family not in (None, GENERIC, "gpt2", *_LLAMA):
            for own, name in zip(frame.values(), ("bos_token", "eos_token"), strict=True):
                if own and name in ids and ids[name] not in own:
                    self._warn(
                        f"{TOKENIZER} does not put its {name} {tokens[name]!r} around a text, and is followed"
                    )
        return frame


def _ordinary_pieces(vocab: Tokenizer, texts: list[str]) -> list[str]:
    ids = {text: found for text in texts if (found := vocab.codec.find(text)) is not None}
    if vocab.suffix == ".json":
        added = {token["content"] for token in json.loads(vocab.model).get("added_tokens") or []}
        return [text for text in ids if text not in added]
    kinds = ModelFile.parse(vocab.model).kinds
    return [text for text, found in ids.items() if kinds[found] == NORMAL]


def _with_added(spec: Spec, tokens: list[Spec]) -> bytes:
    by_id = {token["id"]: token for token in [*(spec.get("added_tokens") or []), *tokens]}
    return editing.as_file({**spec, "added_tokens": [by_id[number] for number in sorted(by_id)]})
