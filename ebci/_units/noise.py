"""The sampling variance of each unit's mean, from its observations or from its clusters."""

from typing import Any, NamedTuple

import numpy as np

from ebci._base.cells import Cells
from ebci._units.observations import Panel, scatter
from ebci._utils.types import Floats, Mask

SKEW_COST = 6.0
"""How fast skewness moves a unit's variance toward the pooled one. Chosen by simulation."""
DRAWS = 32
"""Of the error in the clusters' common effects. Their mean square is its variance, within 25%."""


class Noise(NamedTuple):
    """Of the mean of each cell or unit. `df` counts the observations or clusters, less one."""

    predicted: Floats
    """The variance of the mean, as all units together predict it."""
    squares: Floats
    """The weighted sum of squares around the mean."""
    expected: Floats
    """What `squares` would be on average if the prediction held."""
    df: Floats
    skewness: float = 0.0

    def variance(self) -> Floats:
        """The prediction, scaled by the unit's own residuals, or by everyone's if it has none."""
        ratio = np.where(self.expected > 0, self.squares / self.expected, 0)
        share = np.where(self.df > 0, self.df / (self.df + 1), 0)
        # Skewed noise ties a unit's residuals to its error, so they count for less.
        trust = (self.df > 0) / (1 + SKEW_COST * self.skewness**2 / (self.df + 1))
        pooled = share @ ratio / share.sum()
        return np.asarray(self.predicted * (trust * ratio + (1 - trust) * pooled))


def _skewness(df: Floats, squares: Floats, cubes: Floats, w2: Floats, w3: Floats) -> float:
    """Of the noise, from each unit's sums of (w r)^2 and (w r)^3; 0 unless it is evident."""
    variance = squares.sum() / (w2 @ (df / (df + 1)))
    cubes = cubes / variance**1.5
    evident = np.sqrt(np.fmax(cubes.sum() ** 2 - 4 * cubes @ cubes, 0))
    return float(np.nan_to_num(evident / (w3 @ (df * (df - 1) / (df + 1) ** 2)), posinf=0))


def _df_correction(df: Floats, fitted: float) -> float:
    """The factor that makes up for the variation that the coefficients took."""
    return float(df.sum() / max(df.sum() - fitted, 1)) if df.any() else 0.0


def between_observations(cells: Cells, sums: list[Floats], fitted: float) -> Noise:
    """An observation of weight w has variance a + b / w, which covers both kinds of weights."""
    df, weight = np.maximum(cells.n - 1, 0), np.where(cells.n > 0, cells.weight, np.inf)
    weighted_squares, cubes, squares, w2, w3 = sums
    # Equal outcomes must give an error of 0, not of rounding, whose logarithm would be an outlier.
    varies = (df > 0) & (squares > 1e-28 * cells.weight * cells.means[:, -1] ** 2)
    squares = squares * (_df_correction(df, fitted) * varies)
    # E[sum w r^2] = a spread + b df, and E[sum w^2 r^2] = a second + b spread.
    spread = (cells.weight - w2 / weight) * (df > 0)
    s, d, q = spread.sum(), df.sum(), squares.sum()
    q2 = _df_correction(df, fitted) * (weighted_squares @ varies)
    second = np.sum(w2 - 2 * w3 / weight + (w2 / weight) ** 2, where=df > 0)
    a = 0.0
    if second * d > s * s * (1 + 1e-9):
        a = np.clip((q2 * d - q * s) / (second * d - s * s), 0, q2 / second)
    b = max(q2 - a * second, 0) / s if s > 0 else 0.0
    skewness = _skewness(df, weighted_squares, cubes, w2, w3)
    return Noise((a * w2 / weight + b) / weight, squares, a * spread + b * df, df, skewness)


def _between_clusters(
    cells: Cells, means: Floats, variances: Floats, panel: Panel, fitted: float
) -> tuple[Noise, float]:
    """By unit, from its clusters' means and their `variances`; and the clusters' own variance."""
    df = np.maximum(panel.add((cells.n > 0) * 1.0) - 1, 0)
    if not df.any():
        raise ValueError(
            "No unit has two clusters, so a cluster's noise cannot be told from a unit's effect. "
            "Clusters must divide units, as classes divide schools; or leave them out."
        )
    share = np.where(cells.n > 0, cells.weight / panel.add(cells.weight)[panel.unit], 0)
    residuals = means - panel.add(share * means)[panel.unit]
    squares = panel.add(cells.weight * residuals**2) * _df_correction(df, fitted)
    left = cells.weight * (1 - share)
    common = max((squares.sum() - left @ variances) / left.sum(), 0)
    variances = variances + common
    predicted, expected = panel.add(share**2 * variances), panel.add(left * variances)
    powers = [panel.add(z**k) for z in (cells.weight * residuals, cells.weight) for k in (2, 3)]
    return Noise(predicted, squares, expected, df, _skewness(df, *powers)), common


def _common_effects(used: Mask, means: Floats, panel: Panel) -> tuple[Floats, float, Any]:
    """What a cluster's label does to all units alike, as a day may.

    That part cancels between units, so counting it as noise would hide their differences. It comes
    by cell, with its degrees of freedom and with draws of its error.
    """
    label, sizes = np.asarray(panel.cluster), panel.add(1.0 * used)

    def by_label(values: Any) -> Floats:
        return np.bincount(label, values).astype(np.float64)

    def centred(values: Floats) -> Floats:
        return np.where(used, values - (panel.add(values * used) / sizes)[panel.unit], 0)

    r, count = centred(means), by_label(used)
    r = r / (scale := abs(r).max())
    sums, squares = by_label(r), by_label(r**2)
    products = np.sum(sums**2 - squares)
    if not products > 6 * np.sqrt(2 * np.sum(squares**2 - by_label(r**4))):
        return 0 * means, 0, ()
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import LinearOperator, cg

    # This takes the units' means of their labels' values several times as fast as `centred`.
    meets = csr_array((used / np.sqrt(np.maximum(sizes, 1))[panel.unit], (panel.unit, label)))
    met = meets.T.tocsr()

    def fit(totals: Floats, ridge: float, tolerance: float = 1e-3) -> Floats:
        shape = len(count), len(count)
        matrix = LinearOperator(shape, lambda x: (count + ridge) * x - met @ (meets @ x))
        diagonal = LinearOperator(shape, lambda x: x / (count + ridge))
        return np.asarray(cg(matrix, totals, rtol=tolerance, M=diagonal)[0][label])

    # The ridge is the noise's variance over the effects'. `left` is the noise's sum of squares.
    ridge = max(r @ r / count.sum() / (products / (count @ (count - 1))) - 1, 1e-3)
    for _ in range(5):
        left = max(r @ (r - fit(sums, ridge)), 0)
        ridge = max(left / (r @ r - left), 1e-3)
    sd, fitted = np.sqrt(left / np.maximum(sizes - 1, 0).sum()), np.sum(count / (count + ridge)) - 1
    draw = np.random.default_rng(0).standard_normal
    noises = (by_label(centred(draw(len(r)))) + ridge**0.5 * draw(len(count)) for _ in range(DRAWS))
    errors = (scale * sd * fit(noise, ridge) for noise in noises)
    return scale * fit(sums, ridge, 1e-8), float(fitted), errors


def by_unit(
    noise: Noise, cells: Cells, means: Floats, design: Cells, panel: Panel, bread: Floats
) -> tuple[Noise, Floats, Any, Any]:
    """The units' noise, the slopes' covariance, and their shares of `_common_effects`.

    Last comes the variance of that share, which is 0 if all units meet the same clusters alike.
    `design` has the regression's own weights, and `bread` is the inverse of its products.
    """

    def share(effects: Floats) -> Floats:
        effects = effects - np.average(effects, weights=cells.weight)
        return np.nan_to_num(panel.add(cells.weight * effects) / panel.add(cells.weight))

    cov = bread * (cells.weight**2 @ noise.predicted / design.weight.sum())
    if panel.cluster is None:
        return noise, cov, 0, 0
    x = (design.means - panel.pooled(design).means[panel.unit])[:, :-1]
    effects, fitted, errors = _common_effects(cells.n > 0, means, panel)
    fitted += float(np.sum(bread * scatter(x, design.weight)))
    noise, variance = _between_clusters(cells, means - effects, noise.predicted, panel, fitted)
    cov = cov + variance * scatter(x @ bread, cells.weight**2)
    return noise, cov, share(effects), sum(share(error) ** 2 for error in errors) / DRAWS


def slopes_variance(units: Cells, cov: Floats) -> tuple[Floats, Floats]:
    """Of x'beta along each unit's distance from the mean of all; and those distances."""
    apart, cov = units.means - units.weight @ units.means / units.weight.sum(), np.pad(cov, (0, 1))
    parts = np.array_split(apart, 1 + apart.size // 50_000)  # that fit the processor's cache
    return np.concatenate([np.einsum("ij,ij->i", part @ cov, part) for part in parts]), apart
