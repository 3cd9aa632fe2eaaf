"""The second moment and kurtosis of a neighbourhood, from sums over its rows.

Everything is in units of the linear model's second moment for the row, so a ratio of 1 means that
the neighbourhood is like the whole.
"""

from typing import NamedTuple

import numpy as np

from ebci._utils.types import Floats

TINY = 1e-300


class Sums(NamedTuple):
    """Sums over some rows, or the terms of single rows. Each name lists the factors of its term.

    With r a residual and N its noise variance, a is one less the leverage, W2 = r² - aN and
    W4 = r⁴ - 6aNr² + 3a²N². The second moment has weights o, and the fourth has weights k.
    """

    o_a: Floats
    o_w2: Floats
    o: Floats
    o_n: Floats
    oo_nn: Floats
    oo_a_n: Floats
    oo_a_nn: Floats
    rows: Floats
    k: Floats
    k_nn: Floats
    kk_nnnn: Floats
    k_w4: Floats
    k_aa: Floats
    k_a_w2: Floats
    k_w2w2: Floats


def row_terms(residual: Floats, noise: Floats, a: Floats, o: Floats, root_k: Floats) -> Sums:
    square = residual**2
    o_n, root_k_n, root_k_square = o * noise, root_k * noise, root_k * square
    root_k_a_n = a * root_k_n
    root_k_w2 = root_k_square - root_k_a_n
    return Sums(
        rows=np.ones_like(o),
        o_a=o * a,
        o_w2=o * square - a * o_n,
        o=o,
        o_n=o_n,
        oo_nn=o_n**2,
        oo_a_n=o * a * o_n,
        oo_a_nn=a * o_n**2,
        k=root_k**2,
        k_nn=root_k_n**2,
        kk_nnnn=(root_k_n**2) ** 2,
        k_w4=root_k_square * (root_k_square - 6 * root_k_a_n) + 3 * root_k_a_n**2,
        k_aa=(root_k * a) ** 2,
        k_a_w2=root_k * a * root_k_w2,
        k_w2w2=root_k_w2**2,
    )


def second_moment(sums: Sums, padded: bool) -> Floats:
    """The estimate, or the published floor. `padded` adds a standard error, as the default does."""
    second = sums.o_w2 / sums.o_a
    if padded:
        second += np.sqrt(2 * sums.oo_a_nn + 4 * np.maximum(second, 0) * sums.oo_a_n) / sums.o_a
    return np.maximum(np.maximum(second, 2 * sums.oo_nn / (sums.o * sums.o_n + TINY)), 1e-100)


def kurtosis(sums: Sums, second: Floats, padded: bool) -> Floats:
    margin = 32 * sums.kk_nnnn / (sums.k_nn + TINY)
    if padded:
        margin = np.maximum(margin, np.sqrt(6 * sums.kk_nnnn))
    return np.maximum(sums.k_w4 / sums.k_aa / second**2, 1 + margin / sums.k / second**2)


def prediction_error(own: Sums, sums: Sums, padded: bool) -> Floats:
    """The squared error of predicting each W2 at a site from the other rows of its neighbourhood.

    The row left out is taken to have its site's mean weight, which is exact for a site of one row
    or of equal weights. A `padded` prediction carries the allowance that the intervals will, so
    that a small neighbourhood has to repay the length which it adds.
    """
    weight, mean = sums.o_a, sums.o_w2 / sums.o_a
    stretch = weight / np.maximum(weight - own.o_a / own.rows, 1e-12 * weight)
    centre = mean + (second_moment(sums, True) - mean) / stretch if padded else mean
    return stretch**2 * (own.k_w2w2 - 2 * centre * own.k_a_w2 + centre**2 * own.k_aa)
