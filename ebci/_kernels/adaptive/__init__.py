"""Kernels of the adaptive family."""
