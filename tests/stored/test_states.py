"""Reader states that a release saved. `rest` has the sum of the ids of each row that it then gave."""

import json
from pathlib import Path

import pytest

import sparkseq as ss

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "saved", list(map(json.loads, (HERE / "states_66206da.jsonl").read_text().splitlines()))
)
def test_a_released_state_resumes_with_the_same_rows(saved):
    batches = ss.load(HERE / "format_1").batches(num_epochs=2, **saved["options"])
    batches.load_state_dict(saved["state"])
    key = "encoder_input_tokens" if "layout" in saved["options"] else "encoder_ids"
    assert [batch[key].sum(axis=1).tolist() for batch in batches] == saved["rest"]
