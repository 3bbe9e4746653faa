"""What became of each input line, and what differs between two datasets."""
