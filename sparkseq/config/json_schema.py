"""The JSON Schema of a config, made from the ops, so that editors complete and check one."""

from __future__ import annotations

import dataclasses
import inspect
import json
import typing
from collections.abc import Mapping
from typing import Any, Literal

from sparkseq.config.steps import step_classes
from sparkseq.config.values import alternatives
from sparkseq.plan.expect import Expect
from sparkseq.plan.node import Ref
from sparkseq.plan.options import default_of, option_types
from sparkseq.plan.output import Output

OUTPUT_NODE_DOC = "The node to write. Default: the last one."

_TYPES = {str: "string", Ref: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_VARIABLE = {"$ref": "#/definitions/variable"}
_STEP = {"$ref": "#/definitions/step"}


def schema_text() -> str:
    return json.dumps(_config_schema(), indent=1, ensure_ascii=False) + "\n"


def _config_schema() -> dict[str, Any]:
    ops = {name: _options_schema(cls) for name, cls in step_classes().items()}
    # The options of a user's op stand beside `op`.
    ops["then"] |= {"additionalProperties": True, "properties": {"op": {"type": "string"}}}
    bare = [name for name, schema in ops.items() if not schema.get("required")]
    for name in bare:
        ops[name]["type"] = ["object", "null"]
    output = _options_schema(Output)
    output["description"] = "Where the dataset goes, and how it is stored."
    output["properties"]["node"] = {"description": OUTPUT_NODE_DOC, "type": "string"}
    step = {"properties": ops, "additionalProperties": False, "minProperties": 1, "maxProperties": 1}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sparkseq config",
        "type": "object",
        "properties": {
            "$schema": {"type": "string"},
            "vars": {"description": "Values for ${name}. --set overrides them.", "type": ["object", "null"]},
            "nodes": {
                "description": "Each node is one step or a list of steps.",
                "type": "object",
                "minProperties": 1,
                "additionalProperties": {"anyOf": [_STEP, {"type": "array", "items": _STEP, "minItems": 1}]},
            },
            "output": output,
        },
        "required": ["nodes"],
        "additionalProperties": False,
        "definitions": {
            "variable": {"type": "string", "pattern": r"\$\{[^}]+\}"},
            "step": {"anyOf": [{"type": "object", **step}, {"enum": bare}, _VARIABLE]},
        },
    }


def _options_schema(cls: type) -> dict[str, Any]:
    kinds = option_types(cls)
    properties, required = {}, []
    for field in dataclasses.fields(cls):
        if field.init:
            properties[field.name] = {
                "description": field.metadata.get("doc", ""),
                **_schema(kinds[field.name]),
            }
            default = default_of(field)
            if default is dataclasses.MISSING:
                required.append(field.name)
            elif isinstance(default, str | int | float):
                properties[field.name]["default"] = default
    return {
        "description": inspect.getdoc(cls),
        "type": "object",
        "properties": properties,
        **({"required": required} if required else {}),
        "additionalProperties": False,
    }


def _schema(kind: Any) -> dict[str, Any]:
    forms = _forms(kind)
    if {} in forms:
        return {}
    if {"type": "string"} not in forms:
        forms.append(_VARIABLE)
    forms = [form for index, form in enumerate(forms) if form not in forms[:index]]
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _forms(kind: Any) -> list[dict[str, Any]]:
    """The ways to write a value of this type. A class that only Python can give has none."""
    forms: list[dict[str, Any]] = []
    for each in alternatives(kind):
        origin, arguments = typing.get_origin(each), typing.get_args(each)
        if each is Any:
            forms.append({})
        elif origin is Literal:
            forms.append({"enum": list(arguments)})
        elif origin is tuple:
            forms += [{"type": "array", "items": _schema(arguments[0])}, *_forms(arguments[0])]
        elif origin is Mapping:
            forms.append({"type": "object", "additionalProperties": _schema(arguments[1])})
        elif each is Expect:
            forms.append(_options_schema(each))
        elif each in _TYPES:
            forms.append({"type": _TYPES[each]})
    return forms
