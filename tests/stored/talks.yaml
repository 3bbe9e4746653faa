# Wrote format_2/. With that dataset's vocabulary, every supported stack must give the same rows again.
vars: {input: input, vocab: format_2, out: again}
nodes:
  talks:
    - read_chat: {path: "${input}/talks.jsonl"}
    - tokenize_chat: {vocab: "${vocab}"}
    - pack: {length: 128}
output: {path: "${out}"}
