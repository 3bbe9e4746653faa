"""A model's folder as transformers keeps it: reading one, and writing one."""
