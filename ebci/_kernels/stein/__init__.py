"""Kernels of Stein's estimators."""
