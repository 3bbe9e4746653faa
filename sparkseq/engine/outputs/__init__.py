"""What a run can end in: a dataset, a table, a DataFrame or rows on the driver."""
