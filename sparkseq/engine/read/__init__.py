"""From a source's files or table to numbered rows."""
