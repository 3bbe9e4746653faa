# yaml-language-server: $schema=sparkseq.schema.json
# Conversations for fine-tuning, with the loss on the assistant's turns. See docs/recipes.md.
vars:
  data: examples/recipes/conversations.jsonl
  vocab: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  length: 512
  out: out/chat

nodes:
  talks:
    - read_chat: {path: "${data}"}
    - dedup: {loose: true}
    - split: {validation: 0.2}
    - decontaminate: {}  # a held-out question that comes up later in a training conversation
    - tokenize_chat: {vocab: "${vocab}"}
    - pack: {length: "${length}", overflow: truncate}

output: {path: "${out}"}
