"""Kernels that reduce observations to units."""
