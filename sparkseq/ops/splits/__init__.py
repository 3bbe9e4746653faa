"""Ops that hold rows out, and keep them out of training."""
