"""What programs can see of sparkseq, as JSON.

`python -m tests.promises.surface FILE` records it. Run that at a release, and keep the earlier records.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import sys
import tempfile
from pathlib import Path

import sparkseq as ss
from sparkseq.cli.program import _build_parser

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests" / "stored"
MODULES = ["", ".functions", ".cli", ".config", ".dataset", ".vocab"]
PROTOCOLS = {"__init__", "__len__", "__iter__", "__next__", "__getitem__", "__eq__", "__hash__"}


def parameters(function):
    return [
        {"name": each.name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": repr(each.default)})
        for each in inspect.signature(function).parameters.values()
    ]


def members(label, cls, *, constructor):
    found = {}
    for name, member in inspect.getmembers(cls):
        inherited = any(getattr(base, name, None) is member for base in (object, ValueError, RuntimeError))
        if inherited or (name.startswith("_") and name not in PROTOCOLS):
            continue
        if name != "__init__" or constructor:
            found[f"{label}.{name}"] = parameters(member) if inspect.isroutine(member) else None
    return found


def python_names():
    """Each function's and method's parameters; None for anything else that can be named."""
    found = {}
    for module in (importlib.import_module(f"sparkseq{suffix}") for suffix in MODULES):
        for name in module.__all__:
            value, label = getattr(module, name), f"{module.__name__}.{name}"
            found[label] = None if inspect.isclass(value) else parameters(value)
            if inspect.isclass(value) and module is ss:
                found |= members(label, value, constructor=name == "NamedInput")
                found |= {f"{label} is a {base.__name__}": None for base in value.__mro__ if _is_error(base)}
    batches = ss.load(STORED / "format_1").batches()
    found |= members("batches()", type(batches), constructor=False)
    return found | members("iterator()", type(ss.read_text("a").iterator()), constructor=False)


def _is_error(cls):
    return issubclass(cls, Exception)


def yaml_keys():
    """Each op's keys, and those of `output`, with their defaults."""
    from sparkseq.pipeline import OPS
    from sparkseq.plan.options import default_of
    from sparkseq.plan.output import Output

    def keys(cls):
        defaults = {field.name: default_of(field) for field in dataclasses.fields(cls)}
        return {name: None if v is dataclasses.MISSING else repr(v) for name, v in defaults.items()}

    return {name: keys(cls) for name, cls in {**OPS, "output": Output}.items()}


def flags():
    def describe(action):
        return {
            "takes": action.nargs,
            "required": action.required,
            "default": None if action.default is argparse.SUPPRESS else action.default,
            "choices": sorted(action.choices or ()),
        }

    parser, commands = _build_parser()
    found = {}
    for name, each in {"sparkseq": parser, **commands}.items():
        places = iter(range(1, 99))
        found[name] = {
            flag: describe(action)
            for action in each._actions
            for flag in action.option_strings or [f"argument {next(places)}"]
        }
    return found


def plan_digests():
    """A rerun is skipped, and not refused, only while these stay the same."""
    names = ["translate", "presplit", "multilingual", "summarize", "language_model"]
    return {name: ss.from_yaml(ROOT / "conf" / f"{name}.yaml")._node.digest for name in names}


def chosen_rows(folder):
    """For several uses of `split` and `mix`, the numbers of the rows in each split, in source order."""
    odd = [
        "It costs 1.5 euros",
        "It costs 15 euros",
        "-40",
        "40",
        "8*2",
        "8-2",
        "ΟΔΟΣ",
        "οδος",
        "東京。",
        "?",
    ]
    english, german = (
        (STORED / "input" / f"pairs.{language}").read_text("utf-8", "ignore").splitlines()[:40] + odd
        for language in ("en", "de")
    )
    records = [
        {"n": n, "encoder": en, "decoder": de, "lang": "aab"[n % 3], "tags": [None, "x", "y"][n % 3 :]}
        for n, (en, de) in enumerate(zip(english, german, strict=True))
    ]
    (folder / "rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    rows = ss.read_jsonl(folder / "rows.jsonl")
    plans = {
        "fractions": rows.split(validation=0.25, test=0.25),
        "counts": rows.split(validation_rows=5, test_rows=7, seed=3),
        "by other columns": rows.split(test=0.4, by=["n", "tags", "decoder"]),
        "after swap": rows.swap(both=True).split(test=0.3),
        "mix by a column": rows.split(test=0.1).mix(by="lang", temperature=5),
        "mix of nodes": ss.mix(
            nodes=[rows.where("n < 10"), rows.where("n >= 10")], weights=[2, 1], rows=40, seed=1
        ),
    }
    chosen = {name: {} for name in plans}
    for name, plan in plans.items():
        for row in plan.iterator():
            split = row.get("split", "train")
            chosen[name][split] = f"{chosen[name].get(split, '')} {row['n']}".strip()
    return chosen


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"python": python_names(), "yaml": yaml_keys(), "flags": flags(), "digests": plan_digests()}
        parts["rows"] = chosen_rows(Path(scratch))
    sections = [
        f' "{title}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items())
        + "\n }"
        for title, part in parts.items()
    ]
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(sections) + "\n}\n")
