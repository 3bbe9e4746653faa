"""Spark itself: the session, its types and expressions, and its failures."""
