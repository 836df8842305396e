"""Follows a function's syntax to list what it touches. `effects.py` is its public face."""
