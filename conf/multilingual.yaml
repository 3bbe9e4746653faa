# yaml-language-server: $schema=sparkseq.schema.json
# One model for many languages: both directions, language tags, temperature sampling. See docs/recipes.md.
vars:
  data: examples/recipes/multilingual
  tags: ["<2eng>", "<2deu>", "<2fra>", "<2spa>"]
  temperature: 5
  vocab_size: 500
  length: 128
  out: out/multilingual

nodes:
  english: {read_text: {path: "${data}/*.eng-{lang}.eng*"}}
  other: {read_text: {path: "${data}/*.eng-{lang}.{lang}*"}}
  pairs:
    - merge: {encoder: [english], decoder: [other]}
    - normalize: {}
    - filter_length: {max: 2000}
    - filter_pairs: {}
    - dedup: {loose: true}
    - compute: {column: encoder_lang, expression: "'eng'"}
    - compute: {column: decoder_lang, expression: lang}
    - swap: {both: true}  # also exchanges encoder_lang and decoder_lang
    - split: {validation: 0.05, test: 0.05}
    - decontaminate: {}  # before the tags, which would hide equal sentences
    - mix: {by: lang, temperature: "${temperature}"}
    - format: {column: encoder, template: "<2{decoder_lang}> {encoder}"}
    - train_vocab: {vocab_size: "${vocab_size}", model_type: bpe, user_defined_symbols: "${tags}"}
    - tokenize: {}
    - pack: {length: "${length}"}

output: {path: "${out}"}
