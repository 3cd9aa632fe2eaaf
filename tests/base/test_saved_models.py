"""Files that earlier releases saved still open, and score as they did."""

import numpy as np
import pytest

import ebci
from ebci._base.storage import FORMAT
from tests.results import ends
from tests.tables import TESTS, read

FILES = sorted((TESTS / "fixtures").glob("format*/*.json"))
EXACT = ("default", "published", "local", "correlated")
# These calibrate by a search, which ends within its tolerance and not on the same digits.
TOLERANCES = {"soft_threshold": 1e-5, "poisson": 1e-2, "binomial": 1e-2}


def test_every_format_has_files():
    assert {path.parent.name for path in FILES} == {f"format{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize(
    "path",
    [p if p.stem in EXACT else pytest.param(p, marks=pytest.mark.compiled) for p in FILES],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_saved_model_scores_as_it_did(path):
    folder, name, model = path.parent, path.stem, ebci.load(path)
    rows, scores = read(folder / "rows.csv"), read(folder / "scores.csv")
    for method in model.methods:
        then = scores[(scores.model == name) & (scores.method == method)]
        result = model.intervals(data=rows, method=method)
        np.testing.assert_allclose(result.estimate, then.estimate, 1e-9)
        np.testing.assert_allclose(ends(result), ends(then), TOLERANCES.get(name, 1e-9))
