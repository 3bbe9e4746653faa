"""Every real conversation, with a real model's template, against transformers."""

import json

import pytest

import sparkseq as ss

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Model-written: that model's layout with the turns marked, so that transformers gives the mask.
MARKED = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nYou are a helpful AI assistant named SmolLM, "
    "trained by Hugging Face<|im_end|>\n{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' and not m.tool_calls %}{% generation %}{{ m.content }}<|im_end|>"
    "{% endgeneration %}{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\n' }}{% endfor %}"
)


def printing_calls(template):
    calls = "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}"
    return "{{ tools | tojson }}" + template.replace(" and not m.tool_calls", "").replace(
        "t }}<", "t }}" + calls + "<"
    )


def message(turn):
    if turn["from"] == "function_call":
        call = {"type": "function", "function": json.loads(turn["value"])}
        return {"role": "assistant", "content": "", "tool_calls": [call]}
    role = {"human": "user", "gpt": "assistant", "observation": "tool", "system": "system"}[turn["from"]]
    return {"role": role, "content": turn["value"]}


def messages_of(record):
    if "instruction" in record:
        question = record["instruction"] + ("\n" + record["input"] if record["input"] else "")
        return [{"role": "user", "content": question}, {"role": "assistant", "content": record["output"]}]
    return record.get("messages") or [*map(message, record["conversations"])]


@pytest.fixture(scope="module")
def tokenizer():
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(MODEL)


def tokenized(spark, out, paths, **options):
    pipeline = ss.read_chat([*map(str, paths)]).tokenize_chat(vocab=f"hf:{MODEL}", **options)
    rows = list(pipeline.write(out, spark=spark, shuffle=False).rows("train"))
    return zip(rows, [record for path in paths for record in json.loads(path.read_text())], strict=True)


@pytest.mark.parametrize("with_calls", [False, True])
def test_conversations(spark, tmp_path, corpora, tokenizer, with_calls):
    names = ["glaive_toolcall"] if with_calls else ["alpaca", "glaive_toolcall", "kto"]
    marked = printing_calls(MARKED) if with_calls else MARKED
    own = marked.replace("{% generation %}", "").replace("{% endgeneration %}", "") if with_calls else None
    paths = [corpora / f"chat/{name}_en_demo.json" for name in names]
    for row, record in tokenized(spark, tmp_path, paths, template=own):
        given = {"conversation": messages_of(record), "tools": json.loads(record.get("tools", "[]")) or None}
        ids = tokenizer.apply_chat_template(**given, chat_template=own, return_dict=False)
        oracle = tokenizer.apply_chat_template(
            **given, chat_template=marked, return_dict=True, return_assistant_tokens_mask=True
        )
        assert row["messages_ids"] == ids == oracle["input_ids"]
        assert row["messages_loss"] == oracle["assistant_masks"]


def test_preferences(spark, tmp_path, corpora, tokenizer):
    for row, record in tokenized(spark, tmp_path, [corpora / "chat/dpo_en_demo.json"]):
        prompt = messages_of(record)
        for side in ("chosen", "rejected"):
            whole = tokenizer.apply_chat_template([*prompt, message(record[side])], return_dict=False)
            assert row["prompt_ids"] + row[f"{side}_ids"] == whole
            assert row[f"{side}_ids"].count(tokenizer.eos_token_id) == 1
        assert row["prompt_ids"] == tokenizer.apply_chat_template(
            prompt, add_generation_prompt=True, return_dict=False
        )
