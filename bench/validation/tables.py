"""The manual's Monte Carlo tables, as numbers."""

from collections.abc import Callable, Sequence
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from bench.validation.scenarios import Case, scenario
from ebci._utils.progress import progress_bar
from ebci._utils.types import Floats
from ebci.simulate._designs import Design, designs
from ebci.simulate._runs import Choice, Measures, Procedure, run, stacked, top

PUBLISHED = {"correction": "pmt"}
CHOICES: dict[str, Choice] = {
    "top 10": top(10),
    "top 100": top(100),
    "y > 2": lambda sample: sample.y > 2,
    "y/se > 2": lambda sample: sample.y > 2 * sample.se,
}


class Effort(NamedTuple):
    rows: int
    """Simulated for each design."""
    seed: int = 0


def _sweep(
    case: Case,
    procedures: Callable[[Design], Sequence[Procedure]],
    effort: Effort,
    choose: Choice | None = None,
) -> Measures:
    """Every design of one case. Cases that differ only in the procedures see the same samples."""
    laws = designs(case.mu2, alpha=case.scenario.alpha)
    count = max(ceil(effort.rows * case.effort / case.scenario.n), 2)
    rng = np.random.default_rng(effort.seed)
    with progress_bar(len(laws) * count * case.scenario.n, case.label) as advance:
        return stacked(
            [run(case.scenario, law, procedures(law), count, rng, advance, choose) for law in laws]
        )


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
    found = stacked(columns)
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
    count, rng = max(ceil(effort.rows / n), 2), np.random.default_rng(effort.seed)
    with progress_bar(count * n, f"n = {n}") as advance:
        found = run(scenario(n, spread=0.5), normal, procedures, count, rng, advance)
    return found.coverage[:2], found.half_length[:2] / found.half_length[2:]
