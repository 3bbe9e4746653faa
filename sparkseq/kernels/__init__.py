"""Arrow in, Arrow out: the code that executors run on rows."""
