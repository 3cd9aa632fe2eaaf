"""Kernels of the count families."""
