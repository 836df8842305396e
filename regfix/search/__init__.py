"""Combines candidate fixes, measures them, and gives the verdict."""
