from ebci._kernels.linear.prepared import Prepared
from ebci._utils.rows import Rows
from ebci._utils.types import Codes, Counts, Floats

def scan(model: Prepared, logs: bool, rows: Rows) -> tuple[Floats, Floats, tuple[int, ...]]:
    """Ranges and totals by group, and the number of rows with each status.

    The ranges are (least, -greatest) of the covariates, y, the noise, the finite df and the
    weights. The totals are of 1, log noise (with `logs`) and y (without). The noise is se, or v
    if moderated.
    """

def error_sums(model: Prepared, lines: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """The least height and height + x; then the sums of d, w, w^2, and w times x, e, xx, xe, ee and
    trigamma(d/2). e is the unbiased log se^2, and x is log(d + 1). The last eight come twice: for
    w = d^4/(d^4 + 50), and for w = 1.

    Each group's line is (origin of e, reach, cut, slope). A row counts if se > 0, d is finite, and
    its height e + 1 + reach/d is at least cut + slope x.
    """

def cross_products(model: Prepared, rows: Rows) -> Floats:
    """The lower triangle of the weighted products of (orthogonal columns, residual) and columns."""

def published_sums(model: Prepared, variances: bool, rows: Rows) -> Floats:
    """With weights w, the sums of w, w W2, w W4, w s^2, (w s^2)^2, w s^4 and (w s^4)^2.

    `variances` adds those of w^2 times 1, W2, W4, W2^2, W2 W4 and W4^2.
    """

def points(model: Prepared, rows: Rows) -> tuple[Floats, Codes]:
    """A line (v, r, a, tail) for each usable row, and its group.

    a is 1 less the leverage, r is the residual over the root of a, and the noise may have the
    variance v (1 + tail). In every sum the point counts a times.
    """

def band_sums(model: Prepared, origins: Counts, bands: int, rows: Rows) -> Floats:
    """In each band of v, the sums over those points of x^0 to x^3 times a r^0 to a r^4 and a tail.

    x runs from -1 to 1 across the band. Its number is v's leading 18 bits less the group's origin.
    """
