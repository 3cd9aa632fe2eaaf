from ebci._kernels.linear.terms import Terms
from ebci._utils.rows import Rows
from ebci._utils.types import Codes, Counts, Floats

def survey(terms: Terms, logs: bool, rows: Rows) -> tuple[Floats, Floats, tuple[int, ...]]:
    """Ranges and totals by group, and the number of rows with each status.

    The ranges are (least, -greatest) of the covariates, y, the noise, the finite df and the
    weights. The totals are of 1, log noise (with `logs`) and y (without). The noise is se, or v
    if moderated.
    """

def error_sums(terms: Terms, origins: Floats, rows: Rows) -> Floats:
    """Sums of 1, x, e, xx, xe, ee, trigamma(d/2) and d, over rows with se > 0 and finite d.

    e is the unbiased log se^2 and x is log(d + 1); `origins` holds what to subtract from each.
    """

def cross_products(terms: Terms, rows: Rows) -> Floats:
    """The lower triangle of the weighted products of (orthogonal columns, residual) and columns."""

def published_sums(terms: Terms, variances: bool, rows: Rows) -> Floats:
    """With weights w, the sums of w, w W2, w W4, w s^2, (w s^2)^2, w s^4 and (w s^4)^2.

    `variances` adds those of w^2 times 1, W2, W4, W2^2, W2 W4 and W4^2.
    """

def finite_sums(terms: Terms, rows: Rows) -> Floats:
    """The sums in the default estimator's second moment and kurtosis.

    With n = o N: the numerators of m and m4, then o, o^2, oa, (oa)^2, n, n^2, n^4, a n^2 and oa n.
    """

def pilot_points(terms: Terms, rows: Rows) -> tuple[Floats, Floats, Floats, Codes]:
    """v, a, r^2 and the group of each usable row."""

def band_sums(
    terms: Terms, origins: Counts, bands: int, residual_powers: bool, rows: Rows
) -> Floats:
    """In each band of v, the sums of x^0 to x^7 times a and r^2, or times r^0 to r^4.

    x runs from -1 to 1 across the band. Its number is v's leading 16 bits less the group's origin.
    """
