"""Ops that add, rename and rearrange columns."""
