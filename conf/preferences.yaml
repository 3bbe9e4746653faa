# yaml-language-server: $schema=sparkseq.schema.json
# Chosen and rejected replies, for DPO. See docs/recipes.md.
vars:
  data: examples/recipes/preferences.jsonl
  vocab: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  length: 1024
  out: out/preferences

nodes:
  pairs:
    - read_chat: {path: "${data}"}
    - dedup: {}
    - split: {validation: 0.2}
    - tokenize_chat: {vocab: "${vocab}"}  # drops a pair whose replies are equal
    - filter_length: {unit: tokens, max_total: "${length}"}  # the prompt with its longer reply

output: {path: "${out}"}
