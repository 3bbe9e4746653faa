"""The op reference and the JSON Schema follow the ops."""

import dataclasses
import json

import pytest
import yaml

from scripts.generate import generated_files
from sparkseq.config.json_schema import schema_text
from sparkseq.pipeline import OPS
from tests.conftest import ROOT


@pytest.fixture(scope="module")
def validator():
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(schema_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_generated_files_are_current():
    stale = [path for path, text in generated_files().items() if (ROOT / path).read_text("utf-8") != text]
    assert not stale, "run: python scripts/generate.py"


@pytest.mark.parametrize("name", OPS)
def test_each_op_and_option_is_documented(name):
    assert not OPS[name].__doc__.startswith(f"{OPS[name].__name__}(")  # what a dataclass gets by default
    assert not [
        field.name for field in dataclasses.fields(OPS[name]) if field.init and not field.metadata.get("doc")
    ]


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.yaml")), ids=lambda path: path.name)
def test_the_schema_accepts_each_shipped_config(validator, path):
    validator.validate(yaml.safe_load(path.read_text("utf-8")))


@pytest.mark.parametrize(
    ("step", "is_valid"),
    [
        ("dedup", True),
        ("dedup:", True),
        ("use: {node: b}", True),
        ("then: {op: 'a:B', anything: 1}", True),
        ("filter_length: {max: {encoder: 5, decoder: '${n}'}, columns: text, unit: '${u}'}", True),
        ("read_text", False),
        ("read_text: {}", False),
        ("dedupe: {}", False),
        ("{dedup: {}, normalize: {}}", False),
        ("filter_length: {mx: 1}", False),
        ("filter_length: {max: many}", False),
        ("filter_length: {unit: word}", False),
    ],
)
def test_the_schema_judges_steps(validator, step, is_valid):
    assert validator.is_valid({"nodes": {"a": [yaml.safe_load(step)]}}) == is_valid
