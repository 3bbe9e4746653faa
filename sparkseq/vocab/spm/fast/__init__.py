"""SentencePiece's exact ids, faster than the library gives them. Start with `encoder`."""
