"""The codes of warnings: in the list, in the manual, and in the places that warn."""

import ast
import json
import re
import shutil
from pathlib import Path
from typing import get_args

import sparkseq as ss
from sparkseq.findings import Code

ROOT = Path(__file__).parents[2]


def test_the_manual_lists_each_code_once_in_the_order_of_the_list():
    section = (ROOT / "docs/report.md").read_text().split("## Warnings")[1].split("\n## ")[0]
    assert re.findall(r"(?m)^\| `(\w+)` \|", section) == list(get_args(Code))


def test_the_codes_that_the_source_gives_are_those_of_the_list():
    given = set()
    for path in (ROOT / "sparkseq").rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
            place = {"warn": 0, "Finding": 0, "warn_of": 3}.get(name, len(call.args))
            for code in call.args[place : place + 1]:
                choices = [code.body, code.orelse] if isinstance(code, ast.IfExp) else [code]
                given |= {each.value for each in choices if isinstance(each, ast.Constant)}
    assert given == set(get_args(Code))


def test_a_dataset_without_codes_has_a_stand_in_for_each_warning(tmp_path):
    old = shutil.copytree(ROOT / "tests/stored/format_1", tmp_path / "old")
    stored = json.loads((old / "manifest.json").read_text())
    assert stored["warnings"]
    assert "warning_codes" not in stored
    both = ss.load([old, ROOT / "tests/stored/format_1"]).manifest
    assert both["warning_codes"] == ["uncoded"] * 2 * len(stored["warnings"])
