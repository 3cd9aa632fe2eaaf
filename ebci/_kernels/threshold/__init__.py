"""Kernels of soft thresholding."""
