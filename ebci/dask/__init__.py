"""Fits and intervals on Dask data frames and arrays, for rows that do not fit one machine."""

from ebci._utils.extras import needs

with needs("dask", "ebci.dask"):
    from ebci.dask._calls import fit, intervals, units

__all__ = ["fit", "intervals", "units"]
