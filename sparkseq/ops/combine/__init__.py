"""Ops that make one node of several."""
