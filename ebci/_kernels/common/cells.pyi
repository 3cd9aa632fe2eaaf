"""`cells` numbers each row's cell. Every group has the same number of consecutive cells."""

from typing import Any

from ebci._utils.types import Codes, Floats

def add_sums(
    columns: Any, weights: Any, cells: Any, sums: Floats, gram: Any = None, centres: Any = None
) -> None:
    """With z a row less its cell's centres, add 1, w z and (given w) w to its cell's sums.

    Add w z z' to its group's `gram`. Skip a row with a negative cell, a weight that is not
    positive, or a value that is not finite.
    """

def add_squares(
    columns: Any, weights: Any, cells: Any, sums: Floats, slopes: Floats, means: Floats
) -> None:
    """With r = row @ slopes - mean, add 1, (w r)^2, (w r)^3 and (given w) w r^2, w^2 and w^3."""

def forms(X: Floats, cells: Codes, vectors: Floats, matrices: Floats) -> Floats:
    """Two rows: x'v and x'Mx, where x is 1 and then a column of X, and v and M are its cell's.

    They are by group and cell. A group's cells differ only in what multiplies the 1.
    """
