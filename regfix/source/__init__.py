"""Bytes, the syntax tree, and libclang's facts by byte range."""
