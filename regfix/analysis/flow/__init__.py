"""Statements, loops and the dependences between them."""
