import json

import pytest

import sparkseq as ss
from tests.kernels.chat.running import assistant, user


def test_preferences_and_other_fields_become_columns_for_sql(spark, tmp_path):
    records = [
        {"prompt": "q", "chosen": "a", "rejected": "b", "score": 1, "meta": {"tags": ["x"]}},
        {"messages": [user("plain"), assistant("a")]},
        {"chosen": [user("r"), assistant("c")], "rejected": [user("r"), assistant("d")], "score": 2.5},
    ]
    (path := tmp_path / "pairs.json").write_text(json.dumps(records))
    pairs = ss.read_chat(str(path), on_error="quarantine").where("messages[0].role = 'user'")
    data = pairs.write(tmp_path / "out", spark=spark, shuffle=False)
    found = [(row["chosen"], row["tools"], row["score"], row["meta"]) for row in data.rows("train")]
    assert found == [
        ([assistant("a", extra=None)], None, 1.0, {"tags": ["x"]}),
        ([assistant("c", extra=None)], None, 2.5, None),
    ]
    assert data.manifest["ledger"][0]["dropped"] == {"mixed_kinds": 1}
    with pytest.raises(ss.DataError, match="'scroe', which no record has"):
        ss.read_chat(str(path), columns=["scroe"], on_error="quarantine").write(tmp_path / "no", spark=spark)
