"""What lets the fast encoders work on each distinct word only once."""
