"""Kernels on text."""
