# yaml-language-server: $schema=sparkseq.schema.json
# A language-model corpus from web pages: cleaned, without near-copies, in full blocks. See docs/recipes.md.
vars:
  data: examples/recipes/web.jsonl  # records with the field `text`
  validation_documents: 1
  vocab_size: 450
  length: 128
  out: out/web

nodes:
  pages:
    - read_jsonl: {path: "${data}", columns: [text], on_error: quarantine}
    - normalize: {}
    - language: {keep: en}
    # C4's rule about punctuation would remove every heading.
    - filter_documents:
        rules: [gopher_repetition, gopher_quality, c4, fineweb]
        limits: {line_unpunctuated: false}
    - redact: {kinds: [email, ip, phone]}
    - near_dedup: {}
    - split: {validation_rows: "${validation_documents}"}
    # These params keep newlines, which SentencePiece would fold into spaces.
    - train_vocab:
        vocab_size: ${vocab_size}
        model_type: bpe
        params: {normalization_rule_name: identity, remove_extra_whitespaces: false}
    - tokenize: {}
    - pack: {length: "${length}", strategy: concat}

output: {path: "${out}"}
