# Wrote format_1/. With that dataset's vocabulary, every supported stack must give the same rows again.
vars: {input: input, vocab: format_1, out: again}
nodes:
  en: {read_text: {path: "${input}/pairs.en", on_error: quarantine}}
  de: {read_text: {path: "${input}/pairs.de"}}
  pairs:
    - merge: {encoder: [en], decoder: [de], batch_size: 4}
    - normalize: {}
    - filter_length: {unit: words, max: 20}
    - dedup: {loose: true}
    - split: {validation: 0.1, test_rows: 3}
    - swap: {both: true}
    - tokenize: {vocab: "${vocab}"}
    - pack: {length: 96}
output: {path: "${out}", shard_bytes: 8000}
