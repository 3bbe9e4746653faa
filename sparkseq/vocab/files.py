"""Finding a vocabulary's files: on a disk, behind a URI, in a written dataset or on the Hugging Face Hub."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from sparkseq.errors import ConfigError, DataError, SparkseqError, suggest
from sparkseq.storage.hub import HUB_PREFIX, download
from sparkseq.storage.location import Location
from sparkseq.storage.paths import locate_to_read, obstacle_to, where_it_looked
from sparkseq.vocab.codec import SPECIAL_IDS
from sparkseq.vocab.pretrained.adapt import adapted
from sparkseq.vocab.pretrained.config import (
    NOTE_SUFFIX,
    SIDE_FILES,
    SPM_NAMES,
    TOKENIZER,
    ModelConfig,
    read_json,
)
from sparkseq.vocab.spm.model_file import ModelFile
from sparkseq.vocab.tokenizer import Tokenizer

_FAIRSEQ_NAME = "sentencepiece.bpe.model"
_KINDS = {".model": "a SentencePiece model", ".json": "a tokenizer.json"}
_SPM_NORMALIZERS = {"Precompiled", "Prepend", "Replace", "Strip"}  # what a converted model has of its own


class Found(NamedTuple):
    model: bytes
    entry: dict[str, Any] | None = None  # from a manifest or a note
    file: Location | None = None  # if a model's other files may lie beside it


def load(path: str, name: str | None = None, *, name_is_required: bool = False) -> Tokenizer:
    """Unless it is required, `name` matters only for a dataset with several vocabularies."""
    if path.startswith(HUB_PREFIX):
        path = download(path, "The vocabulary", [TOKENIZER, *SPM_NAMES], SIDE_FILES)
    return read(locate_to_read(path), name, name_is_required=name_is_required)


def read(place: Location, name: str | None = None, *, name_is_required: bool = False) -> Tokenizer:
    try:
        is_folder = place.is_folder()
        manifest = read_json(place / "manifest.json") if is_folder else None
        if manifest is not None:
            found = _in_dataset(place, manifest, name, name_is_required)
        else:
            found = _in_file(_choose_file(place) if is_folder else place)
    except OSError as error:
        raise SparkseqError(f"cannot read the vocabulary {place.shown}: {error}") from None
    if name_is_required and manifest is None:
        raise ConfigError(
            f"name={name!r} picks a vocabulary of a written dataset, and {place.shown} is not one."
        )
    try:
        if found.entry is not None:
            return Tokenizer.from_entry(found.entry, found.model)
        vocab = Tokenizer(found.model)
        return vocab if found.file is None else _as_its_model_has_it(vocab, found.file, is_folder)
    except DataError as error:
        raise DataError(f"{place.shown}: {error}") from None
    except OSError as error:
        raise SparkseqError(f"cannot read the vocabulary {place.shown}: {error}") from None


def _as_its_model_has_it(vocab: Tokenizer, file: Location, folder_was_given: bool) -> Tokenizer:
    is_bare_spm = vocab.suffix == ".model" and not folder_was_given
    if is_bare_spm and (other := read_json(file.parent / TOKENIZER)) and not _agree(vocab.model, other):
        doubt = f"{file.name} gives other ids than the {TOKENIZER} beside it. Give their folder."
        return vocab.with_settings(warnings=[doubt])
    config = ModelConfig(file.parent)
    vocab, tokens = adapted(vocab, config), config.special_tokens()
    if is_bare_spm:  # it keeps its own special ids
        return vocab
    pieces = {role: tokens.get(role.replace("_id", "_token")) for role in SPECIAL_IDS}
    return vocab.changed(**{role: vocab.codec.find(piece) for role, piece in pieces.items() if piece})


def check_suffix(name: str, suffix: str) -> None:
    """Refuses to call a file of one kind by the suffix of the other."""
    if name.lower().endswith(tuple(_KINDS.keys() - {suffix})):
        more = f" For a {TOKENIZER} that transformers opens, call Vocab.save_pretrained(folder)."
        raise ConfigError(
            f"the vocabulary is {_KINDS[suffix]}, so it cannot be saved as {name}. "
            f"Give a name that ends in {suffix}.{more}"
        )


def save(vocab: Tokenizer, file: Location) -> None:
    """The model goes last, so that whoever finds it finds its note too."""
    check_suffix(file.name, vocab.suffix)
    try:
        if obstacle := obstacle_to(file):
            raise ConfigError(f"cannot save the vocabulary to {file.shown}, as {obstacle}.")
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


def _in_file(file: Location) -> Found:
    if (model := file.read()) is None:
        raise ConfigError(
            f"there is no vocabulary at {file.shown}. Give a SentencePiece .model file, "
            f"a tokenizer.json, a written dataset or hf:ORG/NAME.{where_it_looked(file)}"
        )
    if (note := read_json(_note_of(file))) is not None:
        return Found(model, entry=note)
    is_models_own = file.name.endswith(TOKENIZER) or file.name in (*SPM_NAMES, _FAIRSEQ_NAME)
    return Found(model, file=file if is_models_own else None)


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
    for file in (folder / name for name in SPM_NAMES):
        if model := file.read():
            parsed = read_json(tokenizer)
            will_do = parsed is None or (not _note_of(tokenizer).is_file() and _agree(model, parsed))
            return file if will_do else tokenizer
    if not tokenizer.is_file():
        raise ConfigError(
            f"{folder.shown} holds no manifest.json, {TOKENIZER} or {SPM_NAMES[0]}. "
            "Give a finished dataset, or the path of the vocabulary file itself. For a model that has only "
            "vocab.txt, vocab.json or sentencepiece.bpe.model, give the folder that "
            "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER) writes."
        )
    return tokenizer


def _agree(model: bytes, tokenizer: dict[str, Any]) -> bool:
    """False where tokenizer.json shifts ids, adds tokens or changes the text first."""
    try:
        pieces = [piece.decode() for piece in ModelFile.parse(model).pieces]
    except (ValueError, LookupError, TypeError):
        return False  # other libraries write a tokenizer.model too
    vocab = tokenizer.get("model", {}).get("vocab", {})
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
