# yaml-language-server: $schema=sparkseq.schema.json
# A mined parallel corpus: cheap filters, then the pairs that an embedding model likes best. See docs/recipes.md.
vars:
  data: examples/recipes/mined.tsv
  model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  languages: {encoder: en, decoder: de}
  keep: 0.75
  vocab_size: 500
  out: out/mined

nodes:
  pairs:
    - read_csv: {path: "${data}", columns: {encoder: source, decoder: target}}
    - normalize: {}
    - filter_length: {max: 2000}
    - filter_pairs: {}
    - language: {keep: "${languages}"}
    - dedup: {loose: true}
    - near_dedup: {ngram: 2}
    - map:  # after the filters, as it costs the most
        function: "examples.score_pairs:Similarity"
        args: {model: "${model}"}
        inputs: [encoder, decoder]
        column: score
        batch_size: 64
    - keep_top: {by: score, fraction: "${keep}"}
    - split: {validation: 0.1}  # after keep_top, so that no bad pair is held out
    - decontaminate: {}
    - train_vocab: {vocab_size: "${vocab_size}", model_type: bpe}
    - tokenize: {}

output: {path: "${out}"}
