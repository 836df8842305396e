"""Runs the user's program, holds it at a launch, and runs other machine code in its place."""
