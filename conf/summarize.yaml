# yaml-language-server: $schema=sparkseq.schema.json
# Summarisation from JSONL, with T5's own vocabulary. See docs/recipes.md.
vars:
  data: examples/recipes/articles.jsonl
  document: article
  summary: summary
  vocab: hf:google-t5/t5-small
  out: out/summarize

nodes:
  pairs:
    # For CSV or TSV, write read_csv here, with the same options.
    - read_jsonl: {path: "${data}", columns: {encoder: "${document}", decoder: "${summary}"}}
    - normalize: {}
    - filter_length: {}  # drops a pair with an empty side
    - dedup: {loose: true}
    - split: {validation: 0.1, test: 0.1}
    - decontaminate: {columns: [encoder], ngram: 50}  # the same story, lightly edited
    - format: {column: encoder, template: "summarize: {encoder}"}
    - tokenize: {vocab: "${vocab}"}
    - filter_length: {unit: tokens, max: {decoder: 128}}  # a cut summary would teach the model to break off
    - truncate: {columns: [encoder_ids], length: 512}

output: {path: "${out}"}
