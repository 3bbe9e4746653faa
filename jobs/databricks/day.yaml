# One day's JSONL files, with the fields source and target, to one dataset. For the bundle's job `daily`.
vars:
  volume: /Volumes/main/default/sparkseq

nodes:
  # All other days: a glob never matches the folder that the run writes.
  before: {read_dataset: {path: "${volume}/tokens/*", allow_empty: true}}
  pairs:
    - read_jsonl:
        path: ${volume}/raw/${day}/*.jsonl
        columns: {encoder: source, decoder: target}
        allow_empty: true  # an empty day is left to `expect`
    - normalize: {}
    - filter_length: {unit: words, max: 200}
    - dedup: {against: [before]}
    # By a hash of the text, so a sentence that comes back on another day lands in the same split.
    - split: {validation: 0.05, test: 0.05}
    - tokenize: {vocab: "${volume}/vocab.model"}

output:
  path: ${volume}/tokens/${day}
  overwrite: true
  # A miss fails the task, and publishes nothing. Raise min_rows to what a thin day has.
  expect: {min_rows: 1, max_dropped: 0.5, fail_on: [misaligned, unknown_tokens, leak]}
