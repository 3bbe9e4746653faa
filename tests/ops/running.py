"""Small tables in, and what a run stored out."""

import sparkseq as ss


def table(spark, schema, rows, partitions=2):
    """A source in the order of `rows`, which get their number as the column `id`."""
    df = spark.createDataFrame([(number, *row) for number, row in enumerate(rows)], f"id int, {schema}")
    return ss.from_dataframe(df.repartition(partitions), key="id")


def ledger(dataset, op):
    """The ledger's entries for this op, in order."""
    return [entry for entry in dataset.manifest["ledger"] if entry["op"] == op]


def values(dataset, split, *columns):
    rows = dataset.rows(split) if split in dataset.splits else []
    return [tuple(row[name] for name in columns) if len(columns) > 1 else row[columns[0]] for row in rows]


def lists(spark, **columns):
    return table(spark, ", ".join(f"{name} array<int>" for name in columns), [tuple(columns.values())])
