"""Files that earlier releases saved still open, and score as they did."""

import numpy as np
import pytest

import ebci
from tests.results import ends
from tests.tables import TESTS, read

# These calibrate by a search, which ends within its tolerance and not on the same digits.
TOLERANCES = {"soft_threshold": 1e-5, "poisson": 1e-2, "binomial": 1e-2}
SLOW = [pytest.param(name, marks=pytest.mark.compiled) for name in TOLERANCES]


@pytest.mark.parametrize("name", ["default", "published", "local", *SLOW])
@pytest.mark.parametrize("number", [1])
def test_a_saved_model_scores_as_it_did(number, name):
    folder = TESTS / "fixtures" / f"format{number}"
    model = ebci.load(folder / f"{name}.json")
    rows, scores = read(folder / "rows.csv"), read(folder / "scores.csv")
    for method in model.methods:
        then = scores[(scores.model == name) & (scores.method == method)]
        result = model.intervals(data=rows, method=method)
        np.testing.assert_allclose(result.estimate, then.estimate, 1e-9)
        np.testing.assert_allclose(ends(result), ends(then), TOLERANCES.get(name, 1e-9))
