"""Vocabularies, and text to ids and back."""
