"""Training a vocabulary on a sample."""
