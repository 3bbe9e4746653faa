"""Runs a plan on Spark. The engine names no particular op."""
