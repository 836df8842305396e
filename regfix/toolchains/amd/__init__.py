"""Compiles for AMD's GPUs."""
