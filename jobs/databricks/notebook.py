# Databricks notebook source
# MAGIC %md
# MAGIC # From a table of sentence pairs to a training dataset
# MAGIC
# MAGIC Reads a table with the columns `id`, `source` and `target`. Writes a dataset to a Volume or, if
# MAGIC `output_table` is set, the rows to that table and the vocabulary to the Volume.
# MAGIC
# MAGIC The bundle beside this notebook installs sparkseq for its job. To run the cells yourself, first add
# MAGIC sparkseq's wheel in the Environment panel or with `%pip install`. Do not install pyspark.

# COMMAND ----------

# Databricks supplies `spark` and `dbutils`, and shows the value that a cell ends with.
# ruff: noqa: B018, F821
import sparkseq as ss

dbutils.widgets.text("source_table", "main.default.pairs")
dbutils.widgets.text("volume", "/Volumes/main/default/sparkseq")
dbutils.widgets.text("output_table", "")
dbutils.widgets.text("vocab_size", "8000")

volume = dbutils.widgets.get("volume")
output_table = dbutils.widgets.get("output_table")
work_dir = f"{volume}/scratch"  # executors cannot reach the driver's disk

# COMMAND ----------

# MAGIC %md
# MAGIC ## The plan
# MAGIC Nothing is read yet. `key` gives the rows an order, and lets an example be traced to its row.

# COMMAND ----------

pairs = ss.read_table(
    dbutils.widgets.get("source_table"), columns={"encoder": "source", "decoder": "target"}, key="id"
)
tokens = (
    pairs.normalize()
    .filter_length(unit="words", max=200)
    .dedup()
    .split(validation=0.05, test=0.05)
    .train_vocab(vocab_size=int(dbutils.widgets.get("vocab_size")))
    .tokenize()
)
tokens

# COMMAND ----------

tokens.preview(5, spark=spark, work_dir=work_dir)

# COMMAND ----------

# MAGIC %md
# MAGIC ## The run
# MAGIC A dataset is packed, carries its vocabulary and report, and is read without Spark. It is not written
# MAGIC again while the Delta table's version and the plan stay the same. A table has one pair to a row.
# MAGIC A run that misses `expect` raises an error, and replaces nothing.

# COMMAND ----------

expect = {"min_rows": 1, "max_dropped": 0.5, "fail_on": ["misaligned", "unknown_tokens", "leak"]}
if output_table:
    tokens.write_table(output_table, mode="overwrite", spark=spark, work_dir=work_dir, expect=expect)
    tokens.vocab(spark=spark, work_dir=work_dir).save(f"{volume}/{output_table}.model")
    result = spark.table(output_table).groupBy("split").count().toPandas()
else:
    result = tokens.pack(length=256).write(f"{volume}/translate", spark=spark, overwrite=True, expect=expect)
result
