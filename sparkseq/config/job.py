"""A whole config: its variables, its nodes and its output."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sparkseq.config.document import Value, read_document
from sparkseq.config.nodes import Nodes
from sparkseq.config.steps import located
from sparkseq.config.values import read_options
from sparkseq.config.variables import fill_in
from sparkseq.errors import ConfigError, suggest
from sparkseq.pipeline import Pipeline
from sparkseq.plan.options import build, option_types
from sparkseq.plan.output import Output
from sparkseq.plan.schema import Schema

_SECTIONS = ("vars", "nodes", "output")
_SCHEMA_KEY = "$schema"  # how a JSON file names its schema to an editor


@dataclass(frozen=True)
class Job:
    file: str
    pipeline: Pipeline
    output: Output | None

    def required_output(self) -> Output:
        if self.output is None:
            raise ConfigError(
                f"{self.file} does not say where to write. Add a line: output: {{path: out/data}}"
            )
        return self.output


def read_job(path: str | os.PathLike[str], given: Mapping[str, Any] | None = None) -> Job:
    if not isinstance(path, str | os.PathLike) or "\n" in os.fspath(path):
        raise ConfigError(f"a config is given by the path of its file, but this is {path!r:.60}.")
    file = os.fspath(path)
    document = read_document(file)
    for key, value in document.mapping("a config").items():
        if key not in (*_SECTIONS, _SCHEMA_KEY):
            raise value.error(f"unknown key {key!r:.60}. {suggest(key, _SECTIONS)}")
    sections = fill_in(document, given or {}).mapping("a config")
    if "nodes" not in sections or not sections["nodes"].mapping("'nodes'"):
        raise sections.get("nodes", document).error(
            "the config has no 'nodes'. `sparkseq init FILE` prints one to start from."
        )
    nodes = Nodes(sections["nodes"].mapping("'nodes'"))
    output = sections.get("output")
    keys = dict(output.mapping("'output'")) if output else {}
    chosen = keys.pop("node", None)
    root = nodes.root(chosen)
    return Job(file, Pipeline(root), _output(output, keys, root.schema) if output and keys else None)


def _output(section: Value, keys: Mapping[str, Value], schema: Schema) -> Output:
    kinds = option_types(Output)
    inner = keys["expect"].data if "expect" in keys else None
    with located(section, {**(inner if isinstance(inner, Mapping) else {}), **keys}, "output"):
        for key in keys:
            if key not in kinds:
                raise ConfigError(f"unknown option {key!r}. {suggest(key, ['node', *kinds])}")
        output = build(Output, read_options(keys, kinds))
        if output.expect:
            output.expect.check(schema)
        return output
