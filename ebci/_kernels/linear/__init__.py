"""Kernels of the linear family."""
