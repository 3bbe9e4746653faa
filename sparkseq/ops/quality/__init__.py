"""Ops that clean text, and drop the rows that are not worth training on."""
