"""Files on the Hugging Face Hub."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Iterable
from typing import Any

from sparkseq.errors import ConfigError, SparkseqError, require

HUB_PREFIX = "hf:"


def download(location: str, what: str, usual: Iterable[str], beside: Iterable[str] = ()) -> str:
    """The local copy of `hf:ORG/NAME[@REVISION][/FILE]`: that file, or a folder with the `usual` ones."""
    parts = re.fullmatch(r"(?://)?([\w.-]+(?:/[\w.-]+)?)(?:@([^/]+))?(?:/(.+))?", location[len(HUB_PREFIX) :])
    if parts is None:
        raise ConfigError(f"{location!r} is not of the form hf:ORG/NAME, as in hf:google-t5/t5-small.")
    repository, revision, file = parts.groups()
    hub = require("huggingface_hub", extra="hf", purpose=f"{what} {location}")
    wanted = [*([file] if file else usual), *beside]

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
