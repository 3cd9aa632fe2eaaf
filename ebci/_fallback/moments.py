"""The small moment problems, as general linear programs."""

import numpy as np

from ebci._solver.program import worst_law
from ebci._utils.types import Floats


def one_moment(x: Floats, risk: Floats, moment: float) -> tuple[Floats, Floats]:
    return worst_law(x[None], risk, np.array([moment]), at_most=True)


def two_moments(z: Floats, risk: Floats) -> tuple[Floats, Floats]:
    return worst_law(np.array([z, z * z]), risk, np.array([0.0, 1.0]), at_most=True)
