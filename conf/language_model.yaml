# yaml-language-server: $schema=sparkseq.schema.json
# A language-model corpus from documents, cut into full blocks of tokens. See docs/recipes.md.
vars:
  data: examples/recipes/documents
  unit: file  # or paragraph, or line: what makes one document
  validation_documents: 1
  vocab_size: 500
  length: 128
  out: out/language_model

nodes:
  documents:
    - read_text: {path: "${data}", unit: "${unit}"}
    - normalize: {}
    - filter_length: {min: 100}
    - dedup: {loose: true}
    - split: {validation_rows: "${validation_documents}"}
    - decontaminate: {ngram: 50}
    # These params keep newlines and indentation, which SentencePiece would fold into single spaces.
    - train_vocab:
        vocab_size: ${vocab_size}
        model_type: bpe
        params: {normalization_rule_name: identity, remove_extra_whitespaces: false}
    - tokenize: {}
    - pack: {length: "${length}", strategy: concat}

output: {path: "${out}"}
