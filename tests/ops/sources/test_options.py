import pytest

import sparkseq as ss


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (ss.read_text, {"encoding": "base64"}, "unknown encoding"),
        (ss.read_csv, {"delimiter": "tab"}, "must be one character"),
        (ss.read_csv, {"delimiter": '"'}, "no quote mark"),
        (ss.read_csv, {"header": False, "columns": ["source"]}, "no field named 'source'"),
        (ss.read_csv, {"columns": {"text": -1}}, "numbered from 0"),
        (ss.read_csv, {"columns": []}, "'columns' is empty"),
        (ss.read_jsonl, {"columns": ["id", "ID"]}, "named twice"),
        (ss.read_jsonl, {"columns": {"_ss_line": "id"}}, "cannot be empty or start with"),
        (ss.read_jsonl, {"columns": ["note"], "optional": ["notes"]}, "Did you mean 'note'"),
        (ss.read_jsonl, {"optional": ["note"]}, "needs that option too"),
        (ss.read_parquet, {"columns": ["lang"]}, "would replace column 'lang'"),
    ],
)
def test_bad_options_are_refused_before_any_file_is_read(source, options, message):
    with pytest.raises(ss.ConfigError, match=message):
        source("absent.{lang}", **options)


@pytest.mark.parametrize("source", [ss.read_jsonl, ss.read_csv, ss.read_parquet])
def test_named_columns_are_known_at_once(source):
    pairs = source("absent.{lang}", columns={"encoder": "a", "decoder": "b"})
    assert pairs.iterator().column_names == ["encoder", "decoder", "lang"]
    with pytest.raises(ss.ConfigError, match="no column 'text'"):
        pairs["text"]
