"""The models that tell languages: py3langid's own, and fastText files. Each process loads one once."""

from __future__ import annotations

import functools
import hashlib
import os
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparkseq.errors import ConfigError, DataError, require
from sparkseq.storage.hub import HUB_PREFIX, download
from sparkseq.storage.paths import locate_to_read, without_secrets

_FASTTEXT_MAGIC = 793712314
_FASTTEXT_HEADER = struct.Struct("<2i12id3i")  # magic and version, the training options, and three counts
_SUPERVISED = 3
_CENTROIDS = 256
_MOST_GUESSES = 8


@dataclass(frozen=True)
class Model:
    labels: tuple[str, ...]
    guesses: Callable[[str], Iterable[tuple[str, float]]]  # the likeliest labels, with their probabilities
    sha256: str


@functools.lru_cache(maxsize=2)
def load(source: str | None, sha256: str | None = None) -> Model:
    """An executor gives the checksum that the driver found, and gets that model or an error."""
    model = open_model(source)
    if sha256 not in (None, model.sha256):
        raise ConfigError(
            f"an executor has another {without_secrets(source or 'py3langid')} than the driver, so rows "
            "would be judged differently. Give all machines the same."
        )
    return model


def open_model(source: str | None) -> Model:
    """Reads a file afresh, since it may have changed."""
    if source is None:
        return _default_model()
    path = source
    if source.startswith(HUB_PREFIX):
        path = download(source, "The language model", ["model.bin"])
        path = os.path.join(path, "model.bin") if os.path.isdir(path) else path
    file = locate_to_read(path)
    if not file.is_file():
        raise ConfigError(
            f"there is no language model at {without_secrets(source)}. Give a fastText file that every "
            "machine can read, or hf:ORG/NAME/FILE."
        )
    if file.is_local:
        return _fasttext_model(file.path, file.shown)
    with file.open() as remote, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(remote, copy)
        copy.flush()
        return _fasttext_model(copy.name, file.shown)


@functools.cache
def _default_model() -> Model:
    langid = require("py3langid.langid", extra="language", purpose="The op language")
    if not hasattr(langid.LanguageIdentifier, "from_model_file"):
        raise ConfigError("the op language needs py3langid 0.4 or later. Run: pip install -U py3langid")
    identifier = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
    checksum = _checksum(Path(str(langid.__file__)).parent / langid.MODEL_FILE)
    return Model(tuple(identifier.labels), lambda text: identifier.rank(text)[:_MOST_GUESSES], checksum)


def _fasttext_model(path: str, shown: str) -> Model:
    fasttext = require("fasttext", extra="fasttext", purpose="A fastText model")
    _check_whole(path, shown)
    # The wrapper's own `predict` fails under numpy 2 in the makers' last release.
    predict = fasttext.load_model(path).f.predict

    def guesses(text: str, most: int = _MOST_GUESSES, least: float = 0.0) -> list[tuple[str, float]]:
        found = predict(text + "\n", most, least, "replace")
        return [(label.removeprefix("__label__"), probability) for probability, label in found]

    return Model(tuple(label for label, _ in guesses("a", -1, -1.0)), guesses, _checksum(path))


def _check_whole(path: str, shown: str) -> None:
    """fastText would read a file that was cut short without a word, or never return."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        header = _FASTTEXT_HEADER.unpack(file.read(_FASTTEXT_HEADER.size).ljust(_FASTTEXT_HEADER.size, b"\0"))
        magic, width, kind, labels = header[0], header[2], header[9], header[-1]
        if magic != _FASTTEXT_MAGIC or kind != _SUPERVISED:
            raise DataError(f"{shown} is not a fastText classifier. Give a file such as lid.176.bin.")

        def ends_with(layout: str, *values: Any, floats: int) -> bool:
            file.seek(max(size - 4 * floats - struct.calcsize(layout), 0))
            return file.read(struct.calcsize(layout)) == struct.pack(layout, *values)

        # The last matrix is plain, or quantized with its norms, or quantized without.
        if not (
            ends_with("<2q", labels, width, floats=labels * width)
            or ends_with("<4i", 1, 1, 1, 1, floats=_CENTROIDS)
            or ends_with("<i", width, floats=3 + width * _CENTROIDS)
        ):
            raise DataError(f"the fastText model {shown} is cut short or damaged. Download it again.")


def _checksum(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
