"""Each unit's mean, or its observed and expected counts, with their sampling variance."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.cells import Cells
from ebci._inputs import Layout
from ebci._units.passes import Panel, Read, scatter
from ebci._units.slopes import Link, identified, maximise
from ebci._utils.types import Column, Floats, Mask

SKEW_COST = 6.0
"""How fast skewness moves a unit's variance toward the pooled one. Chosen by simulation."""

Effects = tuple[dict[str, Column], Floats, Mask, Floats]
"""The table's columns; then the slopes, which of them were kept, and their covariance."""


class Noise(NamedTuple):
    """By cell or by unit. `df` counts the observations or clusters, less one."""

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


def _between_observations(cells: Cells, sums: list[Floats], fitted: float) -> Noise:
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


def _common_effects(used: Mask, means: Floats, panel: Panel) -> tuple[Floats, float]:
    """What a cluster's label does to all units alike, as a day may; and its degrees of freedom.

    That part cancels between units, so counting it as noise would hide their differences.
    """
    by_label = partial(np.bincount, np.asarray(panel.cluster))

    def centred(values: Floats) -> Floats:
        mean = panel.add(values * used) / panel.add(1.0 * used)
        return np.where(used, values - mean[panel.unit], 0)

    r, count = centred(means), by_label(used)
    effects, r = np.zeros(len(count)), r / abs(r).max()
    products = np.sum(by_label(r) ** 2 - by_label(r**2))
    if not products > 6 * np.sqrt(2 * np.sum(by_label(r**2) ** 2 - by_label(r**4))):
        return 0 * means, 0
    ridge = max(r @ r / count.sum() / (products / (count @ (count - 1))) - 1, 1e-3)
    for _ in range(50):
        left = by_label(centred(means - effects[panel.cluster]))
        effects = (left + count * effects) / (count + ridge)
    return effects[panel.cluster], float(np.sum(count / (count + ridge)) - 1)


def _by_unit(
    noise: Noise, cells: Cells, means: Floats, design: Cells, panel: Panel, bread: Floats
) -> tuple[Noise, Floats, Any]:
    """The units' noise, the slopes' covariance, and each unit's share of `_common_effects`.

    `design` has the regression's own weights, and `bread` is its `inverse`.
    """
    cov = bread * (cells.weight**2 @ noise.predicted / design.weight.sum())
    if panel.cluster is None:
        return noise, cov, 0
    x = (design.means - panel.pooled(design).means[panel.unit])[:, :-1]
    effects, fitted = _common_effects(cells.n > 0, means, panel)
    fitted += float(np.sum(bread * scatter(x, design.weight)))
    noise, variance = _between_clusters(cells, means - effects, noise.predicted, panel, fitted)
    effects -= np.average(effects, weights=cells.weight)
    shift = np.nan_to_num(panel.add(cells.weight * effects) / panel.add(cells.weight))
    return noise, cov + variance * scatter(x @ bread, cells.weight**2), shift


def _slopes_variance(units: Cells, cov: Floats) -> tuple[Floats, Floats]:
    """Of x'beta along each unit's distance from the mean of all; and those distances."""
    apart, cov = units.means - units.weight @ units.means / units.weight.sum(), np.pad(cov, (0, 1))
    parts = np.array_split(apart, 1 + apart.size // 50_000)  # that fit the processor's cache
    return np.concatenate([np.einsum("ij,ij->i", part @ cov, part) for part in parts]), apart


def unit_means(panel: Panel, read: Read, cells: Cells, kept: Mask) -> Effects:
    units = panel.pooled(cells)
    slopes, _, bread, _ = units.solve(kept)
    residual = np.append(-slopes, 1)
    means = cells.means @ residual
    sums = panel.squares(read, residual, means)
    noise = _between_observations(cells, sums, float(np.sum(bread * cells.within[:-1, :-1])))
    noise, cov, shift = _by_unit(noise, cells, means, cells, panel, bread)
    variance, apart = _slopes_variance(units, cov)
    se, df = np.sqrt(noise.variance() + variance), np.where(noise.df > 0, noise.df, np.inf)
    return {"estimate": apart @ residual - shift, "se": se, "df": df}, slopes, kept, cov


def unit_ratios(panel: Panel, link: Link, cells: Cells, layout: Layout) -> Effects:
    """`link` starts with all its coefficients at 0."""
    count, units = len(cells.n), panel.pooled(cells)
    observed = units.weight * units.means[:, -1]
    if not 0 < observed.sum() < (units.weight.sum() if link.logistic else np.inf):
        raise ValueError(f"{layout.label('y')} is always the same, so the units cannot differ.")
    at_zero = panel.add(panel.means(link.ratios)[0].weight) / units.weight
    own, start = (np.log(m / (1 - m * link.logistic)) for m in (units.means[:, -1], at_zero))
    # A unit with no events, or nothing else, gets an infinite intercept and so drops out.
    link = link._replace(intercepts=(own - start)[panel.unit])
    informative = panel.pooled(panel.means(link.newton)[0])
    kept = identified(informative, layout.covariate_names, "the units whose outcomes vary")
    link, design = maximise(panel, link, kept)
    bread = panel.pooled(design).solve(kept).inverse

    # The average unit has the one intercept under which as many events are expected as occurred.
    finite = link.intercepts[np.isfinite(link.intercepts)]
    link = link._replace(intercepts=np.full(count, np.median(finite) if finite.size else 0.0))
    as_one = Panel(panel.source, np.zeros(count, np.int64), np.zeros(1, np.int64))
    link, average = maximise(as_one, link, np.zeros_like(kept))
    ratios = panel.means(link.ratios)[0]
    means, weighted = ratios.means[:, 0], "weights" in layout.roles
    # A binary outcome's variance follows from its mean, and a count's is at least its mean.
    least = np.where(ratios.n > 0, average.weight / ratios.weight**2, 0)
    noise = Noise(least, least, least, ratios.n)
    if weighted or not link.logistic:
        sums = panel.squares(link.ratios, np.ones(1), means)
        noise = _between_observations(ratios, sums, kept.sum())
        if not (weighted and noise.predicted.any()):
            noise = noise._replace(predicted=np.maximum(noise.predicted, least))
    noise, cov, shift = _by_unit(noise, ratios, means, average, panel, bread)
    expected, average = panel.add(ratios.weight), panel.pooled(average)
    variance = noise.predicted * expected**2 + _slopes_variance(average, cov)[0] * average.weight**2
    expected = expected * np.maximum(1 + shift, 0.01)
    whole = np.rint(observed)
    observed = np.where(abs(observed - whole) <= 1e-12 * whole, whole, observed)
    columns = {"observed": observed, "expected": expected, "dispersion": variance / expected}
    return columns, link.slopes, kept, cov
