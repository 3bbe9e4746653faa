"""Datasets and collators for the trainers of transformers and TRL."""
