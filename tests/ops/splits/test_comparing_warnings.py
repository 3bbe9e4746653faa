"""Ops that compare rows say when a comparison may miss or merge too much."""

import json

import pytest

import sparkseq as ss
from tests.support.pipelines import source, write_lines


def test_dedup_says_that_it_ignores_what_mix_goes_by(warnings_of, tmp_path):
    lines = [json.dumps({"text": f"t{n % 6}", "lang": "ab"[n // 4]}) for n in range(8)]
    rows = ss.read_jsonl(write_lines(tmp_path / "a", lines))
    assert "differ in 'lang'" in warnings_of(rows.dedup().mix(by="lang", weights={"a": 1, "b": 1}))[1]


@pytest.mark.parametrize("op", ["decontaminate", "dedup", "near_dedup"])
def test_a_benchmark_that_lacks_a_step_gets_a_warning(warnings_of, tmp_path, op):
    benchmark = source(tmp_path / "b", ["Write to ann@example.com for a refund."])
    compare = getattr(source(tmp_path / "a", ["Write to ann@example.com for a refund.", "x"]).redact(), op)
    assert "through redact, but a node in 'against' has not" in warnings_of(compare(against=[benchmark]))[1]
    rows, said = warnings_of(compare(against=[benchmark.redact()]))
    assert len(rows) == 1 and "has not" not in said
