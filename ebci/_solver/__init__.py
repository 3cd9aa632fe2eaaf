"""Solvers of moment problems. `ebci._core` includes the .pxi files."""
