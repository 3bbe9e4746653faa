"""The published rules for whole documents: Gopher, C4 and FineWeb."""
