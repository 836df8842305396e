"""Compiles an edited view of a file and reports each kernel's resources."""
