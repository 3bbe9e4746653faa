"""Finding and replacing private data in text."""
