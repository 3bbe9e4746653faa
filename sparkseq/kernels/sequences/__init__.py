"""Kernels on sequences of ids."""
