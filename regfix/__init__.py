"""Relieves register pressure in HIP, CUDA and SYCL kernels with small, measured patches."""

__version__ = "0.1.0"
