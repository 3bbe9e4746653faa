"""Writing a folder that `AutoTokenizer.from_pretrained` opens."""

from __future__ import annotations

import json
import logging
import random
from typing import Any

import numpy as np

from sparkseq.errors import ConfigError, SparkseqError
from sparkseq.storage.location import Location
from sparkseq.vocab import editing
from sparkseq.vocab.codec import SPECIAL_IDS
from sparkseq.vocab.pretrained import config
from sparkseq.vocab.pretrained.convert import SPACE, as_spec
from sparkseq.vocab.spm.model_file import NORMAL, UNIGRAM, USER_DEFINED, ModelFile
from sparkseq.vocab.tokenizer import Tokenizer
from sparkseq.vocab.tokenizer_json import spec as specs
from sparkseq.vocab.tokenizer_json.library import LibraryTokenizer
from sparkseq.vocab.tokenizer_json.spec import Spec

log = logging.getLogger("sparkseq")

TRIAL_ROWS = 1000
# transformers or sparkseq would read these together with the new files, or in place of them.
_OTHER_FILES = (
    *(config.TOKENS_MAP, config.ADDED_TOKENS, config.CHAT_TEMPLATE, config.CHAT_TEMPLATE_JSON),
    *(config.MORE_TEMPLATES, config.TOKENIZER + config.NOTE_SUFFIX, *config.SPM_NAMES),
)
_MORE_ROLES = {"mask_token": ("[MASK]", "<mask>"), "cls_token": ("[CLS]",), "sep_token": ("[SEP]",)}


def save_pretrained(vocab: Tokenizer, folder: Location, add_bos: bool | None, add_eos: bool | None) -> None:
    vocab = vocab.with_own_sentinels()
    spec, doubts = (_from_json(vocab), []) if vocab.suffix == ".json" else _from_sentencepiece(vocab)
    own = vocab.frame() or ([], [])
    given = vocab.bos_and_eos(bool(add_bos), bool(add_eos))
    frame = tuple(
        ids if wanted is None else [] if token is None else [token]
        for ids, wanted, token in zip(own, (add_bos, add_eos), given, strict=True)
    )
    if frame != editing.frame_of(spec.get("post_processor")):
        spec["post_processor"] = editing.framing(
            *([*zip(vocab.pieces(ids), ids, strict=True)] for ids in frame)
        )
    added = {token["content"] for token in spec.get("added_tokens") or []}
    options = _options(vocab, added)
    for name, piece in options.items():
        if name.endswith("_token") and piece not in added:
            doubts.append(f"in text that holds {piece!r}, an ordinary piece that is to be its {name}")
    try:
        if folder.is_file():
            raise ConfigError(f"{folder.shown} is a file. Give save_pretrained a folder.")
        if others := [name for name in _OTHER_FILES if (folder / name).exists()]:
            raise ConfigError(
                f"{folder.shown} holds {', '.join(others)}, which would be read as part of this vocabulary. "
                "Remove what belongs to the old one, or give another folder."
            )
        # Both are written before either is replaced, as a folder with one of each would still load.
        with (folder / config.CONFIG).draft() as draft:
            draft.write(json.dumps(options, indent=2, ensure_ascii=False).encode())
            (folder / config.TOKENIZER).publish(editing.as_file(spec))
            draft.move(folder / config.CONFIG)
    except OSError as error:
        raise SparkseqError(f"cannot save the vocabulary to {folder.shown}: {error}") from None
    if doubts:
        log.warning(
            "AutoTokenizer can give other ids for %s than this vocabulary: %s.",
            folder.shown,
            "; ".join(doubts),
        )


def _options(vocab: Tokenizer, added: set[str]) -> dict[str, Any]:
    tokens = {name: piece for name, pieces in _MORE_ROLES.items() for piece in pieces if piece in added}
    tokens |= {
        name: piece for name, piece in vocab.special_tokens.items() if vocab.codec.find(piece) is not None
    }
    tokens |= vocab.named({role: vocab.facts[role] for role in SPECIAL_IDS})
    sentinels = vocab.pieces(map(vocab.sentinel, range(vocab.extra_ids)))
    more = [piece for piece in (*vocab.settings.get("more_special_tokens", ()), *sentinels) if piece in added]
    template: Any = vocab.chat_template
    if isinstance(template, dict):
        template = [{"name": name, "template": text} for name, text in template.items()]
    return {
        # The one class that takes tokenizer.json as it is, under the name that transformers 4 and 5 know.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", *["token_type_ids"] * ("[SEP]" in added), "attention_mask"],
        **tokens,
        **({"additional_special_tokens": more} if more else {}),
        **({"chat_template": template} if template else {}),
    }


def _from_json(vocab: Tokenizer) -> Spec:
    spec = json.loads(vocab.model)
    if not specs.is_first_format(spec):
        raise ConfigError(
            f"this tokenizer.json has format {spec['version']}, which transformers cannot open. "
            "Load the file as the model was published."
        )
    if spec["model"].get("dropout"):
        spec["model"]["dropout"] = None
    if scheme := vocab.prepend_scheme:
        kept = [step for step in specs.normalizers(spec) if step["type"] != "Prepend"]
        first = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": scheme, "split": False}
        spec["normalizer"] = {"type": "Sequence", "normalizers": kept}
        spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [first, *specs.pre_tokenizers(spec)]}
    return {**spec, "padding": None, "truncation": None}


def _from_sentencepiece(vocab: Tokenizer) -> tuple[Spec, list[str]]:
    """The converted file, and the cases in which the two libraries are known to disagree."""
    file, spec = ModelFile.parse(vocab.model), as_spec(vocab.model, vocab.prepend_scheme)
    _try_out(vocab, file, spec)
    # tokenize_chat cut the text at these, so apply_chat_template has to as well.
    symbols = vocab.settings.get("turn_symbols", ())
    spec["added_tokens"] += [
        editing.added_token(number, piece.decode(), special=True)
        for number, piece in enumerate(file.pieces)
        if piece.decode() in symbols
    ]
    doubts = []
    if file.model_type == UNIGRAM:
        doubts.append("where two spellings of a word score almost the same, as `0 00` and `00 0` do")
    if file.character_map:
        doubts.append("where normalization meets a combining mark, as in decomposed (NFD) text")
    if doubts:
        doubts[-1] += ". To rule that out, train byte_bpe, or bpe with lossless: true"
    return spec, doubts


def _try_out(vocab: Tokenizer, file: ModelFile, spec: Spec) -> None:
    """Refuses a conversion that gets text made of the model's own pieces wrong."""

    def texts_of(kind: int) -> list[str]:
        return [file.pieces[at].decode().replace(SPACE, " ") for at in np.flatnonzero(file.kinds == kind)]

    pick, normal = random.Random(0), texts_of(NORMAL) or ["a"]
    # Text that fails for a symbol, or for unknown words, would fail again and again.
    strict = [f"a{symbol}b {symbol} c" for symbol in texts_of(USER_DEFINED)] + ["\ue000 \ue001\ue002 \ue003"]
    rows = strict + ["".join(pick.choices(normal, k=5)).lstrip() for _ in range(TRIAL_ROWS)]
    theirs = LibraryTokenizer(json.dumps(spec)).encode(rows).to_arrow().to_pylist()
    wrong = [
        row for row, a, b in zip(rows, vocab.encode(rows), theirs, strict=True) if sorted(a) != sorted(b)
    ]
    if len(wrong) > TRIAL_ROWS // 50 or (wrong and wrong[0] in strict):
        raise ConfigError(
            f"as a tokenizer.json, this SentencePiece model would give other ids, as for {wrong[0]!r}. "
            "That happens to user symbols that normalization changes, and to a word model without "
            "byte_fallback. Train with lossless: true, or use Vocab.save and the sentencepiece library."
        )
