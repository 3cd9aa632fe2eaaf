"""Reads and writes tables a batch at a time. Its modules import pyarrow."""
