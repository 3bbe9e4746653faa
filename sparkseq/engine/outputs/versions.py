"""The versions of the libraries that a dataset was written with."""

from __future__ import annotations

import contextlib
import sys
from importlib import metadata
from typing import Any

from sparkseq.version import __version__

_RECORDED = ("pyspark", "pyarrow", "numpy", "sentencepiece", "tokenizers", "jinja2")


def in_use() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in _RECORDED if name in sys.modules}
    return {"sparkseq": __version__, **loaded}


def differences(manifest: dict[str, Any]) -> str | None:
    """A warning, if the rows might come out differently today."""
    now = {"sparkseq": __version__}
    for vocab in manifest["vocabs"].values():
        library = "tokenizers" if vocab["path"].endswith(".json") else "sentencepiece"
        with contextlib.suppress(metadata.PackageNotFoundError):
            now[library] = in_use().get(library) or metadata.version(library)
    then = manifest["versions"]
    changed = [f"{name} {then[name]} (now {new})" for name, new in now.items() if then.get(name, new) != new]
    if not changed:
        return None
    return (
        f"the versions differ, but the dataset is left as it is. It was made by {' and '.join(changed)}. "
        "To write it again, pass --force (in Python, force=True)."
    )
