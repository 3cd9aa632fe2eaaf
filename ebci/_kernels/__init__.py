"""Compiled loops: arrays in, arrays out. Reach them through `ebci._backend`."""
