import numpy as np
import pytest
from numpy.testing import assert_allclose

import ebci
from tests.base.decisions.cases import FAMILIES, known_model, result_of, simulated


@pytest.mark.compiled
@pytest.mark.parametrize("family", FAMILIES)
def test_each_line_describes_that_method(family):
    data = simulated(20)
    data["y"][3] = data["events"][3] = np.nan
    comparison = result_of(family, data, alpha=0.1).compare()
    lines, rows = comparison.to_frame().set_index("method"), comparison.by_row(labels="name")
    assert list(rows["name"]) == list(data["name"])
    for method in comparison.methods:
        result = result_of(family, data, alpha=0.1, method=method)
        assert_allclose(lines.half_length[method], np.nanmean(result.half_length))
        assert_allclose(lines.shrinkage[method], np.nanmean(result.shrinkage))
        assert_allclose(rows[f"{method}_lower"], result.lower)
        assert method in repr(comparison)
    assert_allclose(lines.relative_length * lines.half_length["unshrunk"], lines.half_length)


def test_worst_coverage_of_the_parametric_interval():
    comparison = known_model().intervals([0, 1], 3.0).compare()
    worst = ebci.max_noncoverage(9, 1.959963984540054 * np.sqrt(10), 3)
    assert_allclose(comparison.worst_coverage, [0.95, 0.95, 1 - worst, 0.95])


def test_nothing_was_shrunk():
    with pytest.raises(ValueError, match="no row could be shrunk"):
        known_model().intervals([1, 2], 0.0).compare()
