"""Finding a vocabulary's files: on a disk, behind a URI, in a written dataset or on the Hugging Face Hub."""

from __future__ import annotations

import importlib
import json
import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs

from sparkseq.errors import ConfigError, DataError, SparkseqError, require, suggest
from sparkseq.storage.uris import without_secrets
from sparkseq.vocab.spm.model_file import ModelFile

HUB_PREFIX = "hf:"
NOTE_SUFFIX = ".ids.json"  # beside a saved file: the special ids that the file itself cannot hold

_TOKENIZER = "tokenizer.json"
_TOKENIZER_CONFIGS = ("special_tokens_map.json", "tokenizer_config.json")
# Not fairseq's sentencepiece.bpe.model: the models that come with one shift its ids.
_SPM_NAMES = ("spiece.model", "sentencepiece.model", "spm.model", "tokenizer.model")
_SPM_NORMALIZERS = {"Precompiled", "Prepend", "Replace", "Strip"}  # what a converted model has of its own


class Found(NamedTuple):
    model: bytes
    entry: dict[str, Any] | None = None  # from a manifest or a note
    special_pieces: dict[str, str] | None = None  # from the files that transformers saves


class Place:
    """A local path or a URI."""

    def __init__(self, location: str) -> None:
        self.shown = without_secrets(location)
        if not re.match(r"[A-Za-z][A-Za-z0-9+.-]+://|file:/", location):
            self._filesystem, self._path = (
                fs.LocalFileSystem(),
                Path(location).expanduser().absolute().as_posix(),
            )
            return
        try:
            self._filesystem, self._path = fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", location))
        except (pa.ArrowException, OSError) as error:
            reason = str(error).replace(location.partition(":")[2], self.shown.partition(":")[2])
            raise ConfigError(f"cannot open {self.shown}: {reason}") from None

    def is_folder(self) -> bool:
        return self._filesystem.get_file_info(self._path).type == fs.FileType.Directory

    def read(self, tail: str = "") -> bytes | None:
        """The file at this path plus `tail`, if there is one."""
        return self._read(self._path.rstrip("/") + tail)

    def read_beside(self, name: str) -> bytes | None:
        return self._read(f"{self._path.rpartition('/')[0]}/{name}")

    def _read(self, path: str) -> bytes | None:
        if self._filesystem.get_file_info(path).type != fs.FileType.File:
            return None
        with self._filesystem.open_input_stream(path, compression=None) as stream:
            return stream.read()

    def write(self, content: bytes, tail: str = "") -> None:
        path = target = self._path + tail
        if isinstance(self._filesystem, fs.LocalFileSystem):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            path += f".{uuid.uuid4().hex}.tmp"  # a failed write must not cost the file that was there
        with self._filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(content)
        if path != target:
            os.replace(path, target)

    def remove(self, tail: str) -> None:
        if self.read(tail) is not None:
            self._filesystem.delete_file(self._path + tail)


def find(location: str, name: str | None, insist: bool) -> Found:
    if location.startswith(HUB_PREFIX):
        location = _download(location)
    place = Place(location)
    try:
        manifest = place.read("/manifest.json") if place.is_folder() else None
        if manifest is not None:
            return _in_dataset(place, _parse(manifest, f"{place.shown}/manifest.json"), name, insist)
        found = _in_model_folder(place) if place.is_folder() else _in_file(place)
    except OSError as error:
        raise SparkseqError(f"cannot read the vocabulary {place.shown}: {error}") from None
    if insist:
        raise ConfigError(
            f"name={name!r} picks a vocabulary of a written dataset, and {place.shown} is not one."
        )
    return found


def is_json(model: bytes) -> bool:
    # A SentencePiece file starts with a line feed and a length, which can be that of a brace.
    return re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', model[:1000]) is not None


def _in_file(place: Place) -> Found:
    model = place.read()
    if model is None:
        raise ConfigError(
            f"there is no vocabulary at {place.shown}. Give a SentencePiece .model file, "
            "a tokenizer.json, a written dataset or hf:ORG/NAME."
        )
    note = place.read(NOTE_SUFFIX)
    if note is not None:
        return Found(model, entry=_parse(note, place.shown + NOTE_SUFFIX))
    if not place.shown.endswith(_TOKENIZER):
        return Found(model)
    return Found(model, special_pieces=_special_pieces(place, map(place.read_beside, _TOKENIZER_CONFIGS)))


def _in_dataset(place: Place, manifest: dict[str, Any], name: str | None, insist: bool) -> Found:
    entries = manifest.get("vocabs") or {}
    if not entries:
        raise ConfigError(f"the dataset {place.shown} has no vocabulary: it was written without tokenize.")
    if len(entries) == 1 and not insist:
        name = next(iter(entries))
    if name is None and "shared" not in entries:
        raise ConfigError(
            f"the dataset {place.shown} has the vocabularies {', '.join(entries)}. Pick one with 'name'."
        )
    name = name or "shared"
    if name not in entries:
        raise ConfigError(f"the dataset {place.shown} has no vocabulary {name!r}. {suggest(name, entries)}")
    model = place.read("/" + entries[name]["path"])
    if model is None:
        raise DataError(f"the dataset {place.shown} has lost {entries[name]['path']}. Write it again.")
    return Found(model, entry=entries[name])


def _in_model_folder(place: Place) -> Found:
    """The file whose ids the model in this folder expects. The SentencePiece one is faster, if it will do."""
    name, model = next(((n, model) for n in _SPM_NAMES if (model := place.read("/" + n))), ("", None))
    tokenizer = place.read("/" + _TOKENIZER)
    if tokenizer is not None and (
        model is None
        or place.read(f"/{_TOKENIZER}{NOTE_SUFFIX}") is not None
        or not _agree(model, _parse(tokenizer, f"{place.shown}/{_TOKENIZER}"))
    ):
        name, model = _TOKENIZER, tokenizer
    if model is None:
        raise ConfigError(
            f"{place.shown} holds no manifest.json, {_TOKENIZER} or {_SPM_NAMES[0]}. "
            "Give a finished dataset, or the path of the vocabulary file itself."
        )
    note = place.read(f"/{name}{NOTE_SUFFIX}")
    if note is not None:
        return Found(model, entry=_parse(note, f"{place.shown}/{name}{NOTE_SUFFIX}"))
    configs = (place.read("/" + config) for config in _TOKENIZER_CONFIGS)
    return Found(model, special_pieces=_special_pieces(place, configs))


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


def _special_pieces(place: Place, configs: Iterable[bytes | None]) -> dict[str, str]:
    pieces = {}
    for config in filter(None, configs):
        for key, token in _parse(config, f"a tokenizer setting beside {place.shown}").items():
            if key in ("pad_token", "eos_token", "bos_token", "unk_token") and token:
                pieces[key.replace("_token", "_id")] = token["content"] if isinstance(token, dict) else token
    return pieces


def _parse(content: bytes, where: str) -> dict[str, Any]:
    try:
        parsed = json.loads(content)
    except ValueError as error:
        raise DataError(f"{where} is not valid JSON ({error}). Restore it from a good copy.") from None
    if not isinstance(parsed, dict):
        raise DataError(f"{where} is not a JSON object. Restore it from a good copy.")
    return parsed


def _download(location: str) -> str:
    """The local copy of `hf:ORG/NAME[@REVISION][/FILE]`."""
    parts = re.fullmatch(r"(?://)?([\w.-]+(?:/[\w.-]+)?)(?:@([^/]+))?(?:/(.+))?", location[len(HUB_PREFIX) :])
    if parts is None:
        raise ConfigError(f"{location!r} is not of the form hf:ORG/NAME, as in hf:google-t5/t5-small.")
    repository, revision, file = parts.groups()
    hub = require("huggingface_hub", extra="hf", purpose=f"The vocabulary {location}")
    wanted = [*([file] if file else [_TOKENIZER, *_SPM_NAMES]), *_TOKENIZER_CONFIGS]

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
