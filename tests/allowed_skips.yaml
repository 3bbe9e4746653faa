# The only skips that CI accepts. `tests` and `reason` are shell patterns for the test's id and for the
# reason that it gives. `lanes` are those of .ci/run; an entry without them holds in all.

# The corpora are not part of the repository, so a plain clone has none.
- {tests: "*", reason: "no real corpora in *"}

# These depend on how the machine was set up.
- {tests: "tests/cli/test_whole_runs.py::test_without_java*", reason: "this environment has a Java of its own"}
- {tests: "tests/deploy/test_databricks.py::*sandboxed*", reason: "unshare cannot make a mount namespace here"}
- {tests: "*full_disk*", reason: "mounting a small file system needs root"}

# The quick lane runs these on classic Spark.
- {lanes: [connect], tests: "tests/storage/*", reason: "a Spark Connect client has no Hadoop"}
- {lanes: [connect], tests: "tests/engine/spark/test_failures.py*", reason: "a Spark Connect client has no JVM"}

# The oldest stack has no training libraries. The quick lane runs these.
- {lanes: [oldest], tests: "tests/dataset/*", reason: "could not import 'torch'*"}
- {lanes: [oldest], tests: "tests/dataset/*", reason: "could not import 'datasets'*"}
- {lanes: [oldest], tests: "tests/formats/test_parquet.py::*", reason: "pyarrow checks pages from version 15"}

# transformers does not work with the newest tokenizers. The slow lane runs these.
- {lanes: [newest], tests: "*", reason: "could not import 'transformers'*"}
- {lanes: [newest], tests: "*", reason: "this version of tokenizers cannot train"}
- {lanes: [newest], tests: "tests/kernels/chat/*", reason: "the oracle needs the offsets of tokenizers 0.x"}
