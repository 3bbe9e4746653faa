# One day's line-aligned files to one dataset. Set the day with --set day=2026-01-31.
vars:
  data: /data/sparkseq

nodes:
  # All other days: a glob never matches the folder that the run writes.
  before: {read_dataset: {path: "${data}/tokens/*", allow_empty: true}}
  # An empty day is left to `expect`.
  en: {read_text: {path: "${data}/raw/${day}/*.en", allow_empty: true}}
  de: {read_text: {path: "${data}/raw/${day}/*.de", allow_empty: true}}
  pairs:
    - merge: {encoder: [en], decoder: [de]}
    - normalize: {}
    - filter_length: {unit: words, max: 200}
    - dedup: {against: [before]}
    # By a hash of the text, so a sentence that comes back on another day lands in the same split.
    - split: {validation: 0.05}
    - tokenize: {vocab: "${data}/vocab.model"}

# When files arrive late, a rerun replaces the day in one step. If no input has changed, it does nothing.
output:
  path: "${data}/tokens/${day}"
  overwrite: true
  # A miss publishes nothing, and the DAG marks no Asset. Raise min_rows to what a thin day has.
  expect: {min_rows: 1, max_dropped: 0.5, fail_on: [misaligned, unknown_tokens, leak]}
