"""What a path means, and all that is done to files: list, glob, open and replace."""
