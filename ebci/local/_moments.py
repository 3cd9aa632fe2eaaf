"""The second moment and kurtosis of a neighbourhood, from sums over its rows.

Everything is in units of the linear model's second moment for the row, so a ratio of 1 means that
the neighbourhood is like the whole.
"""

from typing import NamedTuple

import numpy as np

from ebci._types import Floats


class Terms(NamedTuple):
    """One term for each row, or their sums.

    With r a residual and N its noise variance, a is one less the leverage, W2 = r² - aN and
    W4 = r⁴ - 6aNr² + 3a²N². The second moment has weights o, and the fourth has weights k.
    """

    rows: Floats
    o_a: Floats
    o_w2: Floats
    o: Floats
    o_n: Floats
    oo_nn: Floats
    oo_a_n: Floats
    oo_a_nn: Floats
    k: Floats
    k_nn: Floats
    kk_nnnn: Floats
    k_w4: Floats
    k_aa: Floats
    k_a_w2: Floats
    k_w2w2: Floats


def row_terms(residual: Floats, noise: Floats, a: Floats, o: Floats, root_k: Floats) -> Terms:
    square = residual**2
    o_n, root_k_n, root_k_square = o * noise, root_k * noise, root_k * square
    root_k_a_n = a * root_k_n
    root_k_w2 = root_k_square - root_k_a_n
    return Terms(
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


def moments(sums: Terms, cautious: bool) -> tuple[Floats, Floats]:
    """The ratio of second moments and the kurtosis, with the published floors.

    `cautious` adds the default estimator's allowances for the noise in both.
    """
    tiny = np.finfo(float).tiny
    second = sums.o_w2 / sums.o_a
    margin = 32 * sums.kk_nnnn / (sums.k_nn + tiny)
    if cautious:
        second += np.sqrt(2 * sums.oo_a_nn + 4 * np.maximum(second, 0) * sums.oo_a_n) / sums.o_a
        margin = np.maximum(margin, np.sqrt(6 * sums.kk_nnnn))
    second = np.maximum(second, 2 * sums.oo_nn / (sums.o * sums.o_n + tiny))
    second = np.maximum(second, 1e-100)
    return second, np.maximum(sums.k_w4 / sums.k_aa / second**2, 1 + margin / sums.k / second**2)


def prediction_error(own: Terms, weight: Floats, total: Floats) -> Floats:
    """The squared error of predicting each W2 at a site from the other rows of its neighbourhood.

    `weight` and `total` are the neighbourhood's sums of o_a and o_w2. The row left out is taken to
    have its site's mean weight, which is exact for a site of one row or of equal weights.
    """
    others = np.maximum(weight - own.o_a / own.rows, 1e-12 * weight)
    mean = total / weight
    return (own.k_w2w2 - 2 * mean * own.k_a_w2 + mean**2 * own.k_aa) * (weight / others) ** 2
