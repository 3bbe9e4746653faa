"""Records that are parts of a document or a conversation."""

import pytest

from tests.cli.init.support import comments_of, records, write


@pytest.mark.parametrize(
    ("more", "is_said"),
    [
        (lambda n: {"doc_id": n // 4}, True),
        (lambda n: {"meta": {"url": f"site/{n // 4}"}}, True),
        (lambda n: {"doc_id": n}, False),
        (lambda n: {"label_id": n // 4}, False),
        (lambda n: {"doc_id": n // 4, "split": "test" if n < 8 else "train"}, False),
    ],
)
def test_chunks_of_one_document(cli, more, is_said):
    printed = cli("init", write("a.jsonl", records(lambda a, b, n: {"text": a, **more(n)})))
    assert ("parts of one whole" in comments_of(printed.out)) == is_said


@pytest.mark.parametrize(
    ("more", "is_said"),
    [
        (lambda n: {"conversation_id": n // 4, "speaker": "AB"[n % 2]}, True),
        (lambda n: {"role": ("prompter", "assistant")[n % 2]}, True),
        (lambda n: {"speaker": "AB"[n % 2]}, False),
    ],
)
def test_one_turn_to_a_record(cli, more, is_said):
    printed = cli("init", write("a.jsonl", records(lambda a, b, n: {"text": a, **more(n)})))
    assert ("one turn of a conversation" in comments_of(printed.out)) == is_said
