import pickle

import numpy as np
import pytest

import ebci


# The upper ends are those that release 0.1.0 gave. Forty groups round their moments.
@pytest.mark.compiled
@pytest.mark.parametrize(
    ("family", "mean", "groups", "upper"),
    [
        (ebci.poisson, 0.3, 2, [0.7154270341, 0.6067885751, 0.5740025625, 0.5924038303]),
        (ebci.poisson, 0.3, 40, [0.7722094476, 0.6112095552, 0.5740040433, 0.5924038303]),
        (ebci.binomial, 0.9, 2, [0.6842837434, 0.9773150781, 0.5500921123, 1.0000000000]),
        (ebci.binomial, 0.9, 40, [0.6619821863, 0.9804175839, 0.5500921123, 1.0000000000]),
    ],
)
def test_a_common_size_a_bin_the_smooth_grid_and_no_size(family, mean, groups, upper):
    model = family.fit([1, 2, 3, 4] * groups, 10, by=np.arange(4 * groups) // 4)
    values = {"n": 300, "mean": mean, "dispersion": 0.04, "guarded": 0.05, "common": np.nan}
    state = {name: np.full(groups, value) for name, value in values.items()}
    state |= {"statuses": np.zeros(7, int), "given_mean": None, "given_variance": None}
    state["common"][0] = 40
    model = pickle.loads(pickle.dumps(model._from_format_1(model._layout, state)))
    result = model.intervals([20, 2, 200, 0], [40, 3, 400, 0], by=[0, 1, 1, 1])
    np.testing.assert_allclose(result.upper, upper, rtol=1e-9)
    assert "Fit it again" in " ".join(model.summary().split())
