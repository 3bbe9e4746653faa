"""`show`, `preview` and the report mark the tokens that have loss."""

import json
import re
from html import unescape

import pytest

import sparkseq as ss
from sparkseq.cli import main
from tests.kernels.chat.forms import tokenizer_json
from tests.support.pipelines import write_lines

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SAID = [("Hi <b>", "Good day"), ("x" * 900, "Too long")]


@pytest.mark.parametrize("shape", [lambda p: p.pack(2000), lambda p: p.pad(1000, side="left", value=0)])
def test_trained_tokens_are_marked(spark, tmp_path, capsys, shape):
    (tmp_path / "tokenizer.json").write_text(tokenizer_json())
    talks = write_lines(tmp_path / "a.jsonl", (json.dumps({"prompt": p, "completion": c}) for p, c in SAID))
    plan = shape(ss.read_chat(talks).tokenize_chat(vocab=tmp_path / "tokenizer.json", template=TEMPLATE))
    data = plan.write(tmp_path / "out", shuffle=False)
    trained = [f"{answer}<|im_end|>" for _, answer in SAID]
    with_loss = sum(len(data.vocab().encode(answer)) + 1 for _, answer in SAID)
    share = 100 * with_loss / data.manifest["splits"]["train"]["tokens"]["messages_ids"]

    assert main(["show", str(tmp_path / "out")]) == 0
    shown, previewed = capsys.readouterr().out, str(plan.preview())
    for text in (shown, previewed):
        assert sorted(re.findall("⟦([^⟧]*>)⟧", text)) == trained and "<|im_start|>user" in text
    assert f"{share:.1f}%" in shown and "with loss" in previewed
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert sorted(map(unescape, re.findall("<mark[^>]*>(.*?)</mark>", page))) == trained
    assert f"{share:.1f}%" in page and "Hi &lt;b&gt;" in page
