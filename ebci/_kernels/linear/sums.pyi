from ebci._kernels.linear.prepared import Prepared
from ebci._utils.rows import Rows
from ebci._utils.types import Counts, Floats

def scan(
    model: Prepared, logs: bool, cuts: Floats | None, rows: Rows
) -> tuple[Floats, Floats, Counts]:
    """Ranges and totals by group, and the number of rows with each status, and then of odd rows.

    The ranges are (least, -greatest) of the covariates, y, the noise (se, or v if moderated) and
    the weights. With `logs` the totals are of 1 and the log noise. Without, they are the
    unweighted `published_sums` of y as it is, but only the first with covariates or weights.

    `cuts` adds what moderation needs, with e for the unbiased log se^2 and x for log(d + 1). Each
    group's line is (origin of e, reach, cut, slope). A row counts if se > 0, d is finite, and its
    height e + 1 + reach/d is at least cut + slope x. The ranges go on with the finite d, the height
    and height + x. The totals go on with d, and then w times 1, w, x, e, xx, xe, ee and
    trigamma(d/2): first for w = d^4/(d^4 + 50), and again for w = 1.
    """

def cross_products(model: Prepared, rows: Rows) -> Floats:
    """The lower triangle of the weighted products of (orthogonal columns, residual) and columns."""

def eliminate(totals: Floats, floor: Floats) -> tuple[Floats, Floats, Floats]:
    """Gram-Schmidt on those: transforms, precisions, and pivots, which count if above `floor`."""

def published_sums(model: Prepared, variances: bool, rows: Rows) -> Floats:
    """The sums of w times 1, r, W2, W4, s^2, s^4, W3 = r^3 - 3 s^2 r, w s^4 and w s^8.

    w is the weight. `variances` adds those of w^2 times W2, W4, W2^2, W4^2, W2 W4 and 1.
    """

def points(model: Prepared, rows: Rows) -> list[Floats]:
    """A line (v, r, a, tail, group) for each usable row, in a list so that + joins chunks.

    a is 1 less the leverage, r is the residual over the root of a, and the noise may have the
    variance v (1 + tail). In every sum the point counts a times.
    """

def band_sums(model: Prepared, origins: Counts, bands: int, rows: Rows) -> Floats:
    """In each band of v, the sums over those points of x^0 to x^3 times a r^0 to a r^4 and a tail.

    x runs from -1 to 1 across the band. Its number is v's leading 18 bits less the group's origin.
    """
