"""Bytes, edits and the syntax tree."""
