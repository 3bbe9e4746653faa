"""Arrow and numpy arrays as every layer handles them."""
