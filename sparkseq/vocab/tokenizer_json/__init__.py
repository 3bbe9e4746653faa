"""`tokenizer.json` files."""
