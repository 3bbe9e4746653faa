"""The data card: a README whose front matter tells Hugging Face `datasets` where the shards are."""

from __future__ import annotations

import glob
import posixpath
import re
from collections.abc import Sequence
from typing import Any

import yaml

from sparkseq.dataset.format.file_lists import FileList


def data_card(manifest: dict[str, Any]) -> str:
    splits = manifest["splits"]
    names = _accepted_names(list(splits))
    # `datasets` refuses a split without rows.
    data_files = [
        {"split": names[name], "path": _patterns(split["files"])}
        for name, split in splits.items()
        if split["files"]
    ]
    front = {"tags": ["sparkseq"], "configs": [{"config_name": "default", "data_files": data_files}]}
    lines = [
        "---",
        yaml.safe_dump(front, sort_keys=False).rstrip(),
        "---",
        "",
        "# A dataset prepared by sparkseq",
        "",
        f"The files are in `{manifest['attempt']}`. `manifest.json` lists them, and the pipeline.",
        "`report.html` shows what each step did.",
        "",
        *_table(
            ["split", "rows", "examples", "tokens"],
            [
                [name, *(f"{n:,}" for n in (split["rows"], split["examples"], sum(split["tokens"].values())))]
                for name, split in splits.items()
            ],
        ),
        *_table(
            ["column", "type", "vocabulary"],
            [[name, entry["type"], entry.get("vocab", "")] for name, entry in manifest["columns"].items()],
        ),
        "```python",
        "import sparkseq as ss",
        "",
        'for batch in ss.load(path).batches("train", batch_size=32, shuffle=True):',
        "    ...",
        "```",
        "",
        "`datasets.load_dataset(path)` reads the same rows.",
    ]
    return "\n".join(lines) + "\n"


def _accepted_names(splits: list[str]) -> dict[str, str]:
    """`datasets` allows only word characters in the name of a split, and keeps "all" for itself."""
    names = {name: name for name in splits if re.fullmatch(r"\w+(\.\w+)*", name) and name.lower() != "all"}
    for name in splits:
        if name not in names:
            accepted = re.sub(r"\W", "_", name)
            while accepted in names.values() or accepted.lower() == "all":
                accepted += "_"
            names[name] = accepted
    return names


def _patterns(files: Sequence[dict[str, Any]]) -> list[str]:
    if isinstance(files, FileList):  # so many shards lie in numbered folders
        return [f"{glob.escape(files[0]['path'].rsplit('/', 2)[0])}/*/*.parquet"]
    folders = dict.fromkeys(posixpath.dirname(file["path"]) for file in files)
    return [f"{glob.escape(folder)}/*.parquet" for folder in folders]


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    escaped = [[re.sub(r"([\\`*|<>\[\]&])", r"\\\1", " ".join(cell.split())) for cell in row] for row in rows]
    return [*(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *escaped]), ""]
