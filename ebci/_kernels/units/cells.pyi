from typing import Any

def add_sums(columns: Any, weights: Any, cells: Any, centres: Any, sums: Any, gram: Any) -> None:
    """With z a row less its cell's centres, add 1, w z and (given w) w to its cell's sums.

    Add w z z' to the lower triangle of `gram`. Skip a row with a negative cell, a weight that is
    not positive, or a value that is not finite.
    """

def add_squares(columns: Any, weights: Any, cells: Any, slopes: Any, means: Any, sums: Any) -> None:
    """With r = row @ slopes - mean, add 1, (w r)^2, (w r)^3 and (given w) w r^2, w^2 and w^3."""
