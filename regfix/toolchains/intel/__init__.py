"""Compiles SYCL, and reads Intel's figures."""
