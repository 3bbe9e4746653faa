"""Warnings and their codes. Users' configs name the codes, so a released one keeps its name and meaning."""

from __future__ import annotations

from typing import Literal, NamedTuple

from sparkseq.figures import count

# In the order of the table in docs/report.md.
Code = Literal[
    "quarantined",
    "parsing",
    "stray_files",
    "repeated_files",
    "missing_shards",
    "column_not_read",
    "mixed_types",
    "unfinished_dataset",
    "chunks_not_joined",
    "table_version_unknown",
    "misaligned",
    "alignment_unchecked",
    "leak",
    "split_not_read",
    "split_name",
    "held_out_changed",
    "held_out_kept",
    "nothing_to_compare",
    "not_comparable",
    "blank_key",
    "column_not_compared",
    "missing_score",
    "share_missed",
    "unspaced_script",
    "not_english",
    "not_redacted",
    "order_lost",
    "lossy_vocab",
    "tokenizer_differs",
    "template_ends",
    "words_joined",
    "unknown_tokens",
    "byte_fallback",
    "chat_not_rendered",
    "chat_left_out",
    "control_token_in_text",
    "tool_arguments",
    "template_date",
    "no_stop_token",
    "bad_label",
    "loss_mask_lost",
    "shape_lost",
    "no_loss",
    "column_not_cut",
    "stale_column",
    "eos_cut",
    "stored_padding",
    "labels_padded",
    "too_long",
    "tokens_cut",
    "poor_packing",
    "wide_rows",
    "most_dropped",
    "blank_examples",
    "empty",
    "empty_split",
    "versions_differ",
]
UNCODED = "uncoded"  # stands in for the codes of a dataset that was written without any


class Finding(NamedTuple):
    code: Code
    text: str

    def at(self, place: str) -> Finding:
        return Finding(self.code, f"{place}: {self.text}")

    def in_rows(self, rows: int, places: str = "") -> Finding:
        return Finding(self.code, f"in {count(rows, 'row')}{places}, {self.text}")
