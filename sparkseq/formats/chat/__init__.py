"""Files of conversations, instructions and preferences."""
