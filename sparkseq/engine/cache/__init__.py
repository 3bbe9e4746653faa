"""Finished stages, kept for a rerun after a crash and for other runs."""
