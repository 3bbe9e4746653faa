"""Writes docs/ops.md and conf/sparkseq.schema.json from the ops. Run: python scripts/generate.py"""

from __future__ import annotations

import dataclasses
import inspect
import json
from pathlib import Path
from typing import Any

from sparkseq.config.json_schema import OUTPUT_NODE_DOC, schema_text
from sparkseq.config.steps import step_classes
from sparkseq.plan.expect import Expect
from sparkseq.plan.options import default_of, describe_type, option_types
from sparkseq.plan.output import Output

ROOT = Path(__file__).resolve().parent.parent

_OPENING = """\
<!-- Made from the ops' dataclasses by `python scripts/generate.py`. Edit those, not this. -->

# Ops

An op's YAML keys are its Python keywords. Wherever a list is wanted, one item will do.
[Config files](config.md) says how steps make up a pipeline.
"""
_TABLE_HEAD = ["| option | takes | default | meaning |", "| --- | --- | --- | --- |"]


def generated_files() -> dict[str, str]:
    return {"docs/ops.md": reference(), "conf/sparkseq.schema.json": schema_text()}


def reference() -> str:
    classes = dict(sorted(step_classes().items(), key=lambda item: item[0] == "then"))
    index = [f"| [`{name}`](#{name}) | {_cell(_first_sentence(cls))} |" for name, cls in classes.items()]
    sections = [
        _OPENING,
        "\n".join(["| op | does |", "| --- | --- |", *index]) + "\n",
        *(_section(name, cls) for name, cls in classes.items()),
        _section("output", Output, f"| `node` | a node | | {OUTPUT_NODE_DOC} |"),
        _section("expect", Expect),
    ]
    return "\n".join(sections)


def _section(name: str, cls: type, *more_rows: str) -> str:
    rows, kinds = [], option_types(cls)
    for field in dataclasses.fields(cls):
        # In a config, the options of a user's op stand beside `op`.
        if field.init and (name, field.name) != ("then", "options"):
            takes, meaning = describe_type(kinds[field.name]), field.metadata.get("doc", "")
            rows.append(f"| `{field.name}` | {' | '.join(map(_cell, [takes, _default(field), meaning]))} |")
    table = ["", *_TABLE_HEAD, *rows, *more_rows] if rows else []
    return "\n".join([f"## {name}", "", inspect.getdoc(cls) or "", *table]) + "\n"


def _default(field: dataclasses.Field[Any]) -> str:
    default = default_of(field)
    if default is dataclasses.MISSING:
        return "required"
    if default is None or default in ((), {}):
        return ""
    return f"`{json.dumps(default, ensure_ascii=False).replace(chr(34), '')}`"


def _first_sentence(cls: type) -> str:
    paragraph = (inspect.getdoc(cls) or "").partition("\n\n")[0].replace("\n", " ")
    return paragraph.partition(". ")[0].rstrip(".") + "."


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("\n", " ")


if __name__ == "__main__":
    for path, text in generated_files().items():
        (ROOT / path).write_text(text, encoding="utf-8")
        print(f"wrote {path}")
