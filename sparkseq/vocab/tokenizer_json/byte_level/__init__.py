"""Byte-level BPE on whole arrays, with the ids of the tokenizers library. Start with `encoder`."""
