# yaml-language-server: $schema=sparkseq.schema.json
# A corpus that comes already split, with a vocabulary for each side. See docs/recipes.md.
vars:
  data: examples/recipes/presplit
  source: en
  target: fr
  vocab_size: 400
  length: 128
  out: out/presplit

nodes:
  train_in: {read_text: {path: "${data}/train.${source}"}}
  train_out: {read_text: {path: "${data}/train.${target}"}}
  dev_in: {read_text: {path: "${data}/validation.${source}"}}
  dev_out: {read_text: {path: "${data}/validation.${target}"}}
  test_in: {read_text: {path: "${data}/test.${source}"}}
  test_out: {read_text: {path: "${data}/test.${target}"}}
  train: [{merge: {encoder: [train_in], decoder: [train_out]}}, {assign_split: {name: train}}]
  dev: [{merge: {encoder: [dev_in], decoder: [dev_out]}}, {assign_split: {name: validation}}]
  test: [{merge: {encoder: [test_in], decoder: [test_out]}}, {assign_split: {name: test}}]
  pairs:
    - concat: {nodes: [train, dev, test]}  # from here on, only train loses rows
    - normalize: {}
    - filter_length: {max: 2000}
    - filter_pairs: {}
    - dedup: {loose: true}
    - decontaminate: {}
    - train_vocab: {name: source, columns: [encoder], vocab_size: "${vocab_size}", model_type: bpe}
    - train_vocab: {name: target, columns: [decoder], vocab_size: "${vocab_size}", model_type: bpe}
    - tokenize: {}
    - filter_length: {unit: tokens, max: "${length}", max_ratio: 3}

output: {path: "${out}"}
