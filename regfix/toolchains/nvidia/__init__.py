"""Compiles for NVIDIA's GPUs."""
