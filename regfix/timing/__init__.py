"""Checks and times patches with the user's own commands, in scratch copies of the project."""
