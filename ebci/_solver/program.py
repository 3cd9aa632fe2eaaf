"""The moment problem on a grid: a linear program with few rows, solved by the simplex method."""

import numpy as np

from ebci._utils.types import Counts, Floats

MOST_EXCHANGES = 1000


def worst_law(
    functions: Floats, risk: Floats, moments: Floats, at_most: bool, basis: Counts | None = None
) -> tuple[Floats, Floats]:
    """The probabilities that maximise the mean risk, and the dual coefficients (constant first).

    `functions` has a row for each moment and a column for each node. With `at_most`, the last
    moment is an upper bound and its coefficient is never negative. `basis` starts as 0, 1, ...,
    one for each coefficient, and is overwritten so that a call with more nodes can go on from it.
    """
    from scipy.linalg.lapack import dgetrf, dgetrs

    lines, totals, rows = np.vstack([risk**0, functions]), np.append(1.0, moments), len(moments) + 1
    # A total is the unit of its line, unless terms of both signs may have cancelled in it.
    units = np.where((lines.min(axis=1) >= 0) & (totals > 0), totals, np.maximum(abs(totals), 1))
    # The first columns stand for each total's shortfall, and the next for an upper bound's slack.
    extra = np.c_[np.diag(np.copysign(1, totals)), at_most * np.eye(rows)[-1]]
    matrix = np.hstack([extra, lines / units[:, None]])
    reach = np.sqrt(np.abs(matrix).max(axis=0, initial=1))  # Far nodes can hold little mass.
    matrix, totals = matrix / reach, totals / units
    shortfall = -1.0 * (np.arange(len(reach)) < rows)
    gain = np.append(np.zeros(rows + 1), risk) / reach
    basis = np.arange(rows) if basis is None else basis
    for _ in range(MOST_EXCHANGES):
        factors = dgetrf(matrix[:, basis])[:2]
        weights = np.maximum(dgetrs(*factors, totals)[0], 0)
        feasible = shortfall[basis] @ weights > -1e-10
        objective = gain if feasible else shortfall
        dual = dgetrs(*factors, objective[basis], trans=1)[0]
        gaps = objective - dual @ matrix
        gaps[:rows] = gaps[basis] = 0
        entering = gaps.argmax()
        if gaps[entering] <= 1e-14 * np.abs(dual) @ np.abs(matrix[:, entering]):
            break
        rates = dgetrs(*factors, matrix[:, entering])[0]
        if feasible:  # A shortfall must not come back.
            rates = np.where(basis < rows, np.abs(rates), rates)
        falling = np.flatnonzero(rates > 1e-11 * np.abs(rates).max())
        basis[falling[np.argmin(weights[falling] / rates[falling])]] = entering
    if not feasible:
        raise ValueError(
            "no law on the grid was found with these moments. Check that a law on the support can "
            "have them, and that any grid you gave is wide and fine enough."
        )
    probability = np.bincount(basis, weights, len(reach)) / reach
    dual[-1] = max(dual[-1], 0) if at_most else dual[-1]
    return probability[rows + 1 :], dual / units
