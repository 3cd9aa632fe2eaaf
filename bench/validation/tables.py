"""The manual's Monte Carlo tables, as numbers."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np

from bench.validation.scenarios import Case, scenario
from ebci._utils.extras import progress_bar
from ebci._utils.types import Floats, Mask
from ebci.simulate._draws import Design, designs
from ebci.simulate._runs import Measures, Sample, batches

Choice = Callable[[Sample], Mask]
PUBLISHED = {"correction": "pmt"}
CHOICES: dict[str, Choice] = {
    "top 10": lambda sample: sample.top(10),
    "top 100": lambda sample: sample.top(100),
    "y > 2": lambda sample: sample.y > 2,
    "y/se > 2": lambda sample: sample.y > 2 * sample.se,
}


class Effort(NamedTuple):
    rows: int
    """Simulated for each design."""
    seed: int = 0


class Procedure(NamedTuple):
    """One fit, and the intervals to take from it."""

    options: Mapping[str, Any]
    methods: Sequence[str] = ("robust",)


def _run(
    case: Case,
    laws: Sequence[Design],
    procedures: Callable[[Design], Sequence[Procedure]],
    replications: int,
    seed: int,
    choose: Choice | None = None,
) -> Measures:
    """By law, and by method of each procedure. All procedures see the same samples."""
    n, units, covariates, gamma, errors, alpha = case.scenario
    rng, totals = np.random.default_rng(seed), []
    with progress_bar(len(laws) * replications * n, case.label) as advance:
        for law in laws:
            parts = []
            for count in batches(replications, n, covariates):
                sample = Sample(law, units(rng, count), n, gamma, errors, rng)
                chosen = choose(sample) if choose else True
                parts.append(
                    np.vstack([sample.totals(*each, alpha, chosen) for each in procedures(law)])
                )
                advance(count * n)
            totals.append(np.concatenate(parts, -1))
    return Measures.of(np.array(totals))


def _sweep(
    case: Case,
    procedures: Callable[[Design], Sequence[Procedure]],
    effort: Effort,
    choose: Choice | None = None,
) -> Measures:
    """Every design of one case. Cases that differ only in the procedures see the same samples."""
    laws = designs(case.mu2, alpha=case.scenario.alpha)
    count = max(ceil(effort.rows * case.effort / case.scenario.n), 2)
    return _run(case, laws, procedures, count, effort.seed, choose)


def _oracle(design: Design) -> dict[str, object]:
    return {**PUBLISHED, "mu2": design.mu2, "kappa": design.kappa}


def published_line(n: int, errors: str, effort: Effort) -> tuple[Floats, Floats]:
    """The lowest coverage, and the mean length over the oracle's.

    Each has a line for each method (robust with mu2, robust with mu2 and kappa, parametric) and a
    column for each of T = 10, T = 20, known errors and the oracle.
    """

    def methods(options: dict[str, object]) -> list[Procedure]:
        return [Procedure({**options, "kappa": inf}), Procedure(options, ["robust", "parametric"])]

    # A mean of infinitely many observations is normal, whatever their law.
    known = Case(f"n = {n}", scenario(n))
    noisy = [Case(f"n = {n}, T = {T}", scenario(n, draws=T, errors=errors)) for T in (10, 20)]
    columns = [_sweep(case, lambda _: methods({**PUBLISHED}), effort) for case in (*noisy, known)]
    columns.append(_sweep(known, lambda design: methods(_oracle(design)), effort))
    found = Measures(*map(np.array, zip(*columns, strict=True)))
    lengths = found.half_length / found.half_length[-1, :, 1:2]
    return found.coverage.min(1).T, lengths.mean(1).T


class Comparison(NamedTuple):
    """The default estimator against the published one, over the designs of one case."""

    published: float
    default: float
    optimal: float
    """These three are the lowest coverage; "optimal" is that method under the default."""
    length: float
    squared_error: float
    """The default's over the published estimator's."""
    optimal_length: float
    """Over the robust interval's."""
    published_noisiest: float
    default_noisiest: float
    """The lowest coverage of the noisiest fifth of the rows."""


def compare(case: Case, effort: Effort) -> Comparison:
    procedures = [Procedure(PUBLISHED), Procedure({}, ["robust", "optimal"])]
    found = _sweep(case, lambda _: procedures, effort)
    half, squared = found.half_length.T, found.squared_error.T
    ratios = np.mean([half[1] / half[0], squared[1] / squared[0], half[2] / half[1]], axis=1)
    figures = found.coverage.min(0), ratios, found.noisiest_coverage.min(0)[:2]
    return Comparison(*np.concatenate(figures).tolist())


def selected_line(case: Case, choose: Choice, effort: Effort) -> tuple[Floats, Floats]:
    """The highest share of misses among the chosen rows, and its standard error.

    For the default's ordinary intervals, its `selected=`, and the published estimator's.
    """
    procedures = [Procedure({}, ["robust", "selected"]), Procedure(PUBLISHED, ["selected"])]
    found = _sweep(case, lambda _: procedures, effort, choose)
    worst = found.coverage.argmin(0), np.arange(3)
    return 1 - found.coverage[worst], found.coverage_error[worst]


def large_sample_line(n: int, effort: Effort) -> tuple[Floats, Floats]:
    """The default's coverage and its length over the oracle's, robust and optimal.

    The paper's assumptions hold: normal effects with mu2 = 0.5, unrelated to errors of spread 0.5.
    """
    normal, methods = designs(0.5)[0], ["robust", "optimal"]
    procedures = [Procedure({}, methods), Procedure(_oracle(normal), methods)]
    case = Case(f"n = {n}", scenario(n, spread=0.5))
    found = _run(case, [normal], lambda _: procedures, max(ceil(effort.rows / n), 2), effort.seed)
    return found.coverage[0, :2], found.half_length[0, :2] / found.half_length[0, 2:]
