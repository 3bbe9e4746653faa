"""Kernels between text and ids."""
