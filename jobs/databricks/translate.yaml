# The notebook's pipeline as a config, for the bundle's wheel task.
vars:
  source_table: main.default.pairs
  volume: /Volumes/main/default/sparkseq
  vocab_size: 8000

nodes:
  pairs:
    - read_table: {name: "${source_table}", columns: {encoder: source, decoder: target}, key: id}
    - normalize: {}
    - filter_length: {unit: words, max: 200}
    - dedup: {}
    - split: {validation: 0.05, test: 0.05}
    - train_vocab: {vocab_size: "${vocab_size}"}
    - tokenize: {}
    - pack: {length: 256}

output:
  path: "${volume}/translate"
  overwrite: true
  # A miss fails the task, and leaves the dataset that was there.
  expect: {min_rows: 1, max_dropped: 0.5, fail_on: [misaligned, unknown_tokens, leak]}
