"""Slow, independent NumPy versions of the compiled modules, there to check them."""
