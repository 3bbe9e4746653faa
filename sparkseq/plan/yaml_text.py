"""A plan as the text of a config."""

from __future__ import annotations

import re
from typing import Any

import yaml

from sparkseq.errors import ConfigError
from sparkseq.plan.tree import Tree


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Quoted unless plainly a word, so that no YAML version reads it as a number or a date.
        style = None if re.fullmatch(r"[A-Za-z_][\w./-]*", data, re.ASCII) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=style)


_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(tree: Tree) -> str:
    for node in tree.steps:
        try:
            node.op.check_portable()
            _escaped(tree.options_of(node))
        except ConfigError as error:
            raise ConfigError(f"{tree.where(node)}: {error}") from None
    config = _escaped(tree.to_config())
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    if isinstance(value, str):
        return value.replace("${", "$${")
    if value is None or isinstance(value, int | float):
        return value
    raise ConfigError(f"a {type(value).__name__} cannot be written as YAML. Save it, and give its path.")
