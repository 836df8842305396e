"""Finds and chooses compilers."""
