"""A pipeline as a checked, immutable value. Nothing here needs Spark or reads data."""
