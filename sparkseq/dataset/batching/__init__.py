"""From stored rows to a training loop's batches."""
