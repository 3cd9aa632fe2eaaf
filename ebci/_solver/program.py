"""The moment problem on a grid, as a linear program for HiGHS."""

import numpy as np

from ebci._utils.types import Floats


def worst_law(
    functions: Floats, risk: Floats, moments: Floats, *, at_most: bool
) -> tuple[Floats, Floats]:
    """The probabilities that maximise the mean risk, and the dual coefficients (constant first).

    `functions` has a row for each moment and a column for each node. With `at_most`, the last
    moment is an upper bound and its coefficient is never negative.
    """
    from scipy.optimize import linprog

    # The solver's tolerances are absolute, so rows, columns and the objective are brought near 1.
    units = np.append(1.0, np.where(moments == 0, 1.0, np.abs(moments)))
    matrix = np.vstack([np.ones_like(risk), functions]) / units[:, None]
    totals = np.append(1.0, moments) / units
    reach = np.abs(matrix).max(axis=0)
    size = (risk / reach).max() or 1.0
    matrix /= np.sqrt(reach)
    equal = len(totals) - at_most
    for tolerance in (1e-10, 1e-7):
        solved = linprog(
            -risk / (size * np.sqrt(reach)),
            A_ub=matrix[equal:],
            b_ub=totals[equal:],
            A_eq=matrix[:equal],
            b_eq=totals[:equal],
            method="highs-ds",
            options={
                "presolve": False,
                "primal_feasibility_tolerance": tolerance,
                "dual_feasibility_tolerance": tolerance,
            },
        )
        if solved.status == 0:
            break
    else:
        raise ValueError(
            "no law on the grid was found with these moments. Check that a law on the support can "
            f"have them, and that any grid you gave is wide and fine enough. ({solved.message})"
        )
    dual = -size * np.append(solved.eqlin.marginals, solved.ineqlin.marginals) / units
    if at_most:
        dual[-1] = max(dual[-1], 0.0)
    return np.maximum(np.asarray(solved.x), 0) / np.sqrt(reach), dual
