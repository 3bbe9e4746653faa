"""The stored format: what each file holds, and how it is written."""
