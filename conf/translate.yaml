# yaml-language-server: $schema=sparkseq.schema.json
#
# Two line-aligned text files to a packed translation dataset:
#   sparkseq run conf/translate.yaml
# Your own files, plain or compressed:
#   sparkseq run conf/translate.yaml --set source=train.en.gz --set target=train.ja.gz --set vocab_size=16000
vars:
  data: examples/data
  source: ${data}/corpus.en
  target: ${data}/corpus.de
  vocab_size: 1000
  model_type: unigram
  length: 128
  out: out/translate

nodes:
  en: {read_text: {path: "${source}"}}
  de: {read_text: {path: "${target}"}}
  pairs:
    - merge: {encoder: [en], decoder: [de]}
    - dedup: {}
    - split: {validation: 0.05, test: 0.05}
    - train_vocab: {vocab_size: "${vocab_size}", model_type: "${model_type}"}
    - tokenize: {}
    - pack: {length: "${length}"}

output: {node: pairs, path: "${out}"}
