"""Finding a vocabulary's files: on a disk, behind a URI, in a written dataset or on the Hugging Face Hub."""

from __future__ import annotations

import importlib
import json
import os
import re
from typing import Any, NamedTuple

from sparkseq.errors import ConfigError, DataError, SparkseqError, require, suggest
from sparkseq.storage.location import Location
from sparkseq.storage.paths import locate_to_read
from sparkseq.vocab.codec import SPECIAL_IDS
from sparkseq.vocab.pretrained.config import SIDE_FILES, TOKENIZER, ModelConfig, read_json
from sparkseq.vocab.spm.model_file import ModelFile
from sparkseq.vocab.tokenizer import Tokenizer

HUB_PREFIX = "hf:"
NOTE_SUFFIX = ".ids.json"  # beside a saved file: what the file itself cannot hold

# Not fairseq's sentencepiece.bpe.model: the models that come with one shift its ids.
_SPM_NAMES = ("spiece.model", "sentencepiece.model", "spm.model", "tokenizer.model")
_SPM_NORMALIZERS = {"Precompiled", "Prepend", "Replace", "Strip"}  # what a converted model has of its own


class Found(NamedTuple):
    model: bytes
    entry: dict[str, Any] | None = None  # from a manifest or a note
    settings: dict[str, Any] | None = None  # from the files that transformers saves


def load(path: str, name: str | None = None, *, name_is_required: bool = False) -> Tokenizer:
    """Unless it is required, `name` matters only for a dataset with several vocabularies."""
    location = locate_to_read(_download(path) if path.startswith(HUB_PREFIX) else path)
    return read(location, name, name_is_required=name_is_required)


def read(place: Location, name: str | None = None, *, name_is_required: bool = False) -> Tokenizer:
    try:
        is_folder = place.is_folder()
        manifest = read_json(place / "manifest.json") if is_folder else None
        if manifest is not None:
            found = _in_dataset(place, manifest, name, name_is_required)
        else:
            found = _in_file(_choose_file(place) if is_folder else place, with_settings=is_folder)
    except OSError as error:
        raise SparkseqError(f"cannot read the vocabulary {place.shown}: {error}") from None
    if name_is_required and manifest is None:
        raise ConfigError(
            f"name={name!r} picks a vocabulary of a written dataset, and {place.shown} is not one."
        )
    try:
        vocab = (
            Tokenizer(found.model, None, found.settings)
            if found.entry is None
            else Tokenizer.from_entry(found.entry, found.model)
        )
    except DataError as error:
        raise DataError(f"{place.shown}: {error}") from None
    tokens = (found.settings or {}).get("special_tokens", {})
    pieces = {role: tokens.get(role.replace("_id", "_token")) for role in SPECIAL_IDS}
    named = {role: vocab.codec.find(piece) for role, piece in pieces.items() if piece}
    return vocab.changed(**named)


def save(vocab: Tokenizer, file: Location) -> None:
    """The model goes last, so that whoever finds it finds its note too."""
    try:
        if file.is_folder():
            raise ConfigError(f"{file.shown} is a folder. Give a file name that ends in {vocab.suffix}.")
        if vocab.facts == vocab.facts_in_file() and not vocab.settings:
            _note_of(file).remove()
        else:
            _note_of(file).publish(json.dumps(vocab.entry(), indent=2).encode())
        file.publish(vocab.model)
    except OSError as error:
        raise SparkseqError(f"cannot save the vocabulary to {file.shown}: {error}") from None


def _note_of(file: Location) -> Location:
    return file.parent / (file.name + NOTE_SUFFIX)


def _in_file(file: Location, *, with_settings: bool) -> Found:
    if (model := file.read()) is None:
        raise ConfigError(
            f"there is no vocabulary at {file.shown}. Give a SentencePiece .model file, "
            "a tokenizer.json, a written dataset or hf:ORG/NAME."
        )
    if (note := read_json(_note_of(file))) is not None:
        return Found(model, entry=note)
    if not with_settings and not file.name.endswith(TOKENIZER):
        return Found(model)
    config = ModelConfig(file.parent)
    return Found(
        model, settings={"special_tokens": config.special_tokens(), "chat_template": config.chat_template()}
    )


def _in_dataset(place: Location, manifest: dict[str, Any], name: str | None, name_is_required: bool) -> Found:
    entries = manifest.get("vocabs") or {}
    if not entries:
        raise ConfigError(f"the dataset {place.shown} has no vocabulary: it was written without tokenize.")
    if len(entries) == 1 and not name_is_required:
        name = next(iter(entries))
    if name is None and "shared" not in entries:
        raise ConfigError(
            f"the dataset {place.shown} has the vocabularies {', '.join(entries)}. Pick one with 'name'."
        )
    name = name or "shared"
    if name not in entries:
        raise ConfigError(f"the dataset {place.shown} has no vocabulary {name!r}. {suggest(name, entries)}")
    model = (place / entries[name]["path"]).read()
    if model is None:
        raise DataError(f"the dataset {place.shown} has lost {entries[name]['path']}. Write it again.")
    return Found(model, entry=entries[name])


def _choose_file(folder: Location) -> Location:
    """The file whose ids the model in this folder expects. The SentencePiece one is faster, if it will do."""
    tokenizer = folder / TOKENIZER
    for file in (folder / name for name in _SPM_NAMES):
        if model := file.read():
            parsed = read_json(tokenizer)
            will_do = parsed is None or (not _note_of(tokenizer).is_file() and _agree(model, parsed))
            return file if will_do else tokenizer
    if not tokenizer.is_file():
        raise ConfigError(
            f"{folder.shown} holds no manifest.json, {TOKENIZER} or {_SPM_NAMES[0]}. "
            "Give a finished dataset, or the path of the vocabulary file itself."
        )
    return tokenizer


def _agree(model: bytes, tokenizer: dict[str, Any]) -> bool:
    """False where tokenizer.json shifts ids, adds tokens or changes the text first."""
    try:
        pieces = [piece.decode() for piece in ModelFile.parse(model).pieces]
    except (ValueError, LookupError, TypeError):
        return False  # other libraries write a tokenizer.model too
    vocab = tokenizer["model"]["vocab"]
    ids = vocab if isinstance(vocab, dict) else {piece: number for number, (piece, _) in enumerate(vocab)}
    normalizer = tokenizer.get("normalizer") or {"normalizers": []}
    return (
        all(ids.get(piece) == number for number, piece in enumerate(pieces))
        and all(step["type"] in _SPM_NORMALIZERS for step in normalizer.get("normalizers", [normalizer]))
        and all(
            token["id"] < len(pieces) or token["content"].startswith("<extra_id_")
            for token in tokenizer.get("added_tokens", [])
        )
    )


def _download(location: str) -> str:
    """The local copy of `hf:ORG/NAME[@REVISION][/FILE]`."""
    parts = re.fullmatch(r"(?://)?([\w.-]+(?:/[\w.-]+)?)(?:@([^/]+))?(?:/(.+))?", location[len(HUB_PREFIX) :])
    if parts is None:
        raise ConfigError(f"{location!r} is not of the form hf:ORG/NAME, as in hf:google-t5/t5-small.")
    repository, revision, file = parts.groups()
    hub = require("huggingface_hub", extra="hf", purpose=f"The vocabulary {location}")
    wanted = [*([file] if file else [TOKENIZER, *_SPM_NAMES]), *SIDE_FILES]

    class Silent(importlib.import_module("huggingface_hub.utils").tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})

    try:
        folder = hub.snapshot_download(
            repository, revision=revision, allow_patterns=wanted, tqdm_class=Silent
        )
    except Exception as error:  # the hub's errors have no common base across its versions
        reason = str(error).strip().partition("\n")[0]
        raise SparkseqError(
            f"cannot fetch {location}: {reason}\nCheck the name and the network, set HF_TOKEN for a "
            "private model, or download the file and give its path."
        ) from None
    return os.path.join(folder, file) if file else folder
