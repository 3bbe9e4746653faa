"""Checked access to a dataset's files."""
