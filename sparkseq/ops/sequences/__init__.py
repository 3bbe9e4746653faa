"""Ops that cut, pad and pack sequences of ids."""
