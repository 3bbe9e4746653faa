# The vocabulary comes from a fixed corpus, so it does not depend on which day runs first.
vars:
  data: /data/sparkseq
  vocab_size: 8000

nodes:
  text:
    - read_text: {path: "${data}/seed"}
    - normalize: {}
    - train_vocab: {vocab_size: "${vocab_size}"}
