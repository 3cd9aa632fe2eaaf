"""A coverage study on a user's own standard errors and covariates."""

from dataclasses import dataclass
from itertools import product
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebci._base.passes import MemorySource
from ebci._base.rules import classify, refuse_invalid
from ebci._base.summary import Summarised, Summary, percent
from ebci._inputs import Origin, bind_for_fit
from ebci._linear.api import fit
from ebci._linear.model import Model
from ebci._utils.extras import progress_bar
from ebci._utils.options import check_alpha, check_choice, flags_invalid, number, whole_number
from ebci._utils.scores import Status
from ebci._utils.types import Floats
from ebci.simulate._draws import ERRORS, PUBLISHED_MU2, Seed, designs
from ebci.simulate._runs import FixedRows, Measures, Sample, batches

COLUMNS = ("mu2", "coverage", "coverage_error", "noisiest_coverage", "length", "squared_error")


@dataclass(frozen=True, eq=False, repr=False)
class CoverageStudy(Summarised):
    """What `coverage` found. `law` and the arrays have one entry per design."""

    law: tuple[str, ...]
    """The name of the effects' distribution."""
    mu2: Floats
    """The effects' variance."""
    coverage: Floats
    """The share of the intervals that held their effect."""
    coverage_error: Floats
    """Its Monte Carlo standard error."""
    noisiest_coverage: Floats
    """The coverage of the fifth of the rows with the largest standard errors."""
    length: Floats
    """The mean length over that of the unshrunk intervals."""
    squared_error: Floats
    """The mean squared error over that of the raw estimates."""
    alpha: float
    method: str
    correction: str
    top: int | None
    n: int
    """The number of rows in each replication."""
    left_out: int
    """Rows that were missing or invalid, or had no weight or an error of zero or infinity."""
    replications: int

    def _outline(self) -> Summary:
        worst = int(np.argmin(self.coverage))
        lowest = (
            f"{self.coverage[worst]:.1%} ± {100 * self.coverage_error[worst]:.1f} "
            f"({self.law[worst]}, mu2 = {self.mu2[worst]:.3g})"
        )
        rows = f"{self.n:,}" + f" ({self.left_out:,} more left out)" * bool(self.left_out)
        facts = [
            ("estimator", f"correction={self.correction!r}"),
            ("rows", rows + (f", of which the top {self.top:,} are scored" if self.top else "")),
            ("replications", f"{self.replications:,} of each of {len(self.law)} designs"),
            ("lowest coverage", lowest),
            ("mean length", f"{self.length.mean():.0%} of the unshrunk"),
            ("squared error", f"{self.squared_error.mean():.0%} of the raw estimates'"),
        ]
        title = f"Simulated coverage of {percent(1 - self.alpha)} {self.method} intervals"
        table = [["law", "mu2", "coverage", "noisiest fifth", "length", "squared error"]]
        lines = zip(self.law, *(getattr(self, name) for name in COLUMNS), strict=True)
        for law, mu2, covered, error, noisiest, length, squared in lines:
            shares = f"{covered:.1%} ± {100 * error:.1f}", f"{noisiest:.1%}"
            table.append([law, f"{mu2:.3g}", *shares, f"{length:.2f}", f"{squared:.2f}"])
        return Summary(title, facts, table=table)

    def __repr__(self) -> str:
        return (
            f"<CoverageStudy of {percent(1 - self.alpha)} {self.method} intervals: "
            f"{self.coverage.min():.1%} to {self.coverage.max():.1%} in {len(self.law)} designs>"
        )

    def to_frame(self) -> Any:
        """A table with one row per design."""
        figures = {name: getattr(self, name) for name in COLUMNS}
        return Origin().frame({"law": np.array(self.law, object), **figures})


def coverage(
    se: Any,
    X: Any = None,
    *,
    data: Any = None,
    df: Any = None,
    mu2: ArrayLike | None = None,
    gamma: float = 0.0,
    errors: str = "normal",
    correction: str = "finite",
    weights: Any = None,
    tstat: bool = False,
    kappa: float | None = None,
    alpha: float = 0.05,
    method: str = "robust",
    on_invalid: str = "raise",
    top: int | None = None,
    replications: int | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> CoverageStudy:
    """How often the intervals would cover, with your standard errors and covariates.

    Effects are drawn from each law of `designs`, noise is added, and the model is fitted afresh
    in every replication. Your estimates play no part, so this can be run before they exist.

    Parameters
    ----------
    se : array_like or str
        The standard errors, taken as the true ones. With `data`, a column name or a formula such
        as ``"se ~ log(size) + region"``, whose right side gives the covariates.
    X, data
        As in `ebci.fit`.
    df : array_like, float or str, optional
        Degrees of freedom. Each replication then estimates the standard errors anew.
    mu2 : float or array_like, optional
        Variances of the effects at the geometric mean of `se`, such as a fitted model's `mu2`.
        The default is 0.1, 0.5, 1 and 2 times the square of that mean.
    gamma : float
        The effects' spread grows as `se` to this power: 0 not at all, 1 in proportion.
    errors : {"normal", "chi2"}
        The law of the noise, as in `estimates`.
    correction, weights, tstat, kappa, alpha, method
        The intervals to study, as in `ebci.intervals`.
    on_invalid : {"raise", "flag"}
        What an impossible value leads to: an error that names the row, or a row left out.
    top : int, optional
        Study only the rows with this many largest estimates, passed as `selected`.
    replications : int, optional
        Of each design. The default gives at least 100,000 rows.
    seed : int, Generator or None
    progress : bool, optional
        Show a progress bar. By default it shows on a terminal, if tqdm is installed.

    Examples
    --------
    >>> from ebci import simulate
    >>> se = [15, 10, 16, 11, 9, 11, 10, 18]
    >>> study = simulate.coverage(se, mu2=100, replications=50)
    >>> study
    <CoverageStudy of 95% robust intervals: ... in 6 designs>
    >>> bool(study.coverage.min() > 0.9)
    True
    """
    alpha, gamma = check_alpha(alpha), number("gamma", gamma)
    check_choice("errors", errors, ERRORS)
    check_choice("method", method, Model.methods)
    if not -2 <= gamma <= 2:
        raise ValueError(f"gamma must be from -2 to 2 (usually 0 to 1), not {gamma}")
    own, intercept, left_out = _usable_rows(se, X, data, df, weights, on_invalid)
    options: dict[str, Any] = {"correction": correction, "intercept": intercept}
    options |= {"tstat": tstat, "kappa": kappa}
    n = own.se.size
    # A grouped fit would leave too few rows unshrunk, where a single fit explains the lack.
    fit(4 * own.se * np.cos(np.arange(n)), own.se, own.X, weights=own.weights, **options)
    if replications is None:
        replications = max(ceil(100_000 / n), min(ceil(1_000_000 / n), 100), 2)
    whole_number("replications", replications, 2)
    if top is not None:
        whole_number("top", top, 1, n)

    typical = float(np.exp(np.log(own.se).mean()))
    own = own._replace(se=own.se / typical)
    signals = PUBLISHED_MU2 if mu2 is None else np.asarray(mu2, float) / typical / typical
    laws = designs(signals, alpha=alpha)

    rng, methods = np.random.default_rng(seed), ["selected" if top else method, "unshrunk"]
    counts, totals = batches(replications, n, 0 if own.X is None else own.X.shape[1]), []
    with progress_bar(len(laws) * replications * n, "Simulating", show=progress) as advance:
        for law, count in product(laws, counts):
            rows = np.tile(np.arange(n), count)
            units = FixedRows._make(each if each is None else each[rows] for each in own)
            sample = Sample(law, units, n, gamma, errors, rng)
            totals.append(sample.totals(options, methods, alpha, sample.top(top) if top else True))
            advance(count * n)
    found = Measures.of(np.array(np.split(np.concatenate(totals, -1), len(laws), -1)))
    return CoverageStudy(
        law=tuple(design.law for design in laws),
        mu2=np.array([design.mu2 * typical * typical for design in laws]),
        coverage=found.coverage[:, 0],
        coverage_error=found.coverage_error[:, 0],
        noisiest_coverage=found.noisiest_coverage[:, 0],
        length=found.half_length[:, 0] / found.half_length[:, 1],
        squared_error=found.squared_error[:, 0] / found.squared_error[:, 1],
        alpha=alpha,
        method=Model._selection_method if top else method,
        correction=correction,
        top=top,
        n=n,
        left_out=left_out,
        replications=replications,
    )


def _usable_rows(
    se: Any, X: Any, data: Any, df: Any, weights: Any, on_invalid: str
) -> tuple[FixedRows, bool, int]:
    """The rows that a fit would use, whether it has an intercept, and how many rows it leaves."""
    layout, rows, _ = bind_for_fit({"se": se, "df": df, "weights": weights}, X, data=data)
    if not flags_invalid(on_invalid):
        refuse_invalid(MemorySource(rows), Model._rules, layout)
    errors = rows.values.se
    usable = (classify(rows, Model._rules) == Status.OK.value) & (errors > 0) & (errors < np.inf)
    if rows.values.weights is not None:
        usable &= rows.values.weights > 0
    kept = rows.take(np.flatnonzero(usable))
    values = {role: np.asarray(column, float) for role, column in kept.values.present().items()}
    covariates = np.array(kept.covariates(), float).T if layout.covariate_names else None
    units = FixedRows(values["se"], values.get("df"), covariates, values.get("weights"))
    return units, layout.intercept, rows.size - kept.size
