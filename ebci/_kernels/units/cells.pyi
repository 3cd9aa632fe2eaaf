"""Both skip rows with a negative cell, a weight that is not positive, or a value not finite."""

from collections.abc import Sequence

from ebci._utils.types import Codes, Column, Floats

def add_sums(
    columns: Sequence[Column],
    weights: Column | None,
    cells: Codes,
    centres: Floats | None,
    sums: Floats,
    products: Floats,
) -> None:
    """With z a row less its cell's centres, add 1, w z and (if given) w to the cell's sums.

    Add w z z' to the lower triangle of `products`.
    """

def add_squares(
    columns: Sequence[Column],
    weights: Column | None,
    cells: Codes,
    slopes: Floats,
    means: Floats,
    sums: Floats,
) -> None:
    """With r = row @ slopes - mean, add 1, (w r)^2, (w r)^3 and (given w) w r^2, w^2 and w^3."""
