"""How rows are computed, stored between stages, and counted."""
