"""What is particular to SYCL: its kernels, launches, work-groups and names."""
