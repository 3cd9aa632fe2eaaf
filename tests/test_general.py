import numpy as np
import pytest
from scipy import special, stats

import ebci
from ebci import general
from tests.tables import reference


def linear(b, chi):
    return special.ndtr(-chi - b) + special.ndtr(b - chi)


def linear_cells(left, right, chi):
    return np.maximum(linear(left, chi), linear(right, chi))


@pytest.mark.parametrize(
    ("m2", "kappa", "alpha"),
    [
        (1, np.inf, 0.05),
        pytest.param(4, 3, 0.1, marks=pytest.mark.compiled),
        pytest.param(1e4, np.inf, 0.05, marks=pytest.mark.compiled),
        pytest.param(0.5, np.inf, 1e-6, marks=pytest.mark.compiled),
        pytest.param(9, 6, 1e-3, marks=pytest.mark.compiled),
        pytest.param(2, 1, 0.05, marks=pytest.mark.compiled),
    ],
)
def test_the_linear_family_gives_the_critical_value_from_above(m2, kappa, alpha):
    moments = {2: m2} | ({4: kappa * m2**2} if kappa < np.inf else {})
    found = general.calibrate(
        linear, moments, alpha=alpha, support=(0, np.inf), cell_bound=linear_cells
    )
    truth = ebci.critical_value(m2, kappa, alpha)
    assert truth <= found.chi <= truth * (1 + 2e-4)
    assert found.certified
    assert found.noncoverage <= ebci.max_noncoverage(m2, found.chi, kappa) + 1e-4 * alpha
    assert ebci.max_noncoverage(m2, found.chi, kappa) <= found.bound <= alpha
    assert found.probability.sum() == pytest.approx(1)
    assert found.probability @ found.support**2 == pytest.approx(m2)
    assert found.probability @ linear(found.support, found.chi) == pytest.approx(alpha, rel=5e-4)


def outside(theta, chi):
    return 1.0 * (theta > chi)


@pytest.mark.parametrize(
    ("moments", "support", "truth"),
    [
        ([3e-9], (0, np.inf), 6e-8),  # Markov
        ([100.0, 100.0**2 + 4], (-np.inf, np.inf), 100 + 2 * np.sqrt(19)),  # Cantelli
        ({4: 16.0}, (-np.inf, np.inf), 2 * 20**0.25),
        ([0.02], (0, 1), 0.4),
        ([0.1], (0, 1), 1),
    ],
)
@pytest.mark.compiled
def test_classical_inequalities(moments, support, truth):
    found = general.calibrate(
        outside, moments, support=support, cell_bound=lambda left, right, chi: outside(right, chi)
    )
    assert truth * (1 - 1e-9) <= found.chi <= truth * (1 + 3e-4)


def test_a_bounded_support_makes_the_top_moment_binding():
    # With variance 0.2 about 0.5, at most a fifth of the mass can sit at the centre.
    found = general.worst_case(
        lambda theta, chi: 1.0 * (theta == 0.5), [0.5, 0.45], 0, support=(0, 1), tolerance=1e-4
    )
    assert found.noncoverage == pytest.approx(0.2)


def test_four_consecutive_moments():
    mean = 5.0
    moments = [stats.norm(mean).moment(power) for power in (1, 2, 3, 4)]
    found = general.worst_case(lambda theta, chi: linear(theta - mean, chi), moments, 3.0)
    assert found.bound == pytest.approx(ebci.max_noncoverage(1, 3.0, 3), abs=2e-6)
    assert not found.certified


def test_a_third_moment_that_is_zero_up_to_rounding():
    moments = [np.mean(np.array([47.28514502, 16.91673324]) ** power) for power in (1, 2, 3)]
    found = general.worst_case(outside, moments, 41.87, support=(0, np.inf), tolerance=1e-9)
    distance = (41.87 - moments[0]) ** 2 / (moments[1] - moments[0] ** 2)
    assert found.bound == pytest.approx(1 / (1 + distance), abs=1e-8)  # Cantelli


def test_only_a_cell_bound_sees_a_narrow_peak():
    def peak(theta, chi):
        return 1.0 * (abs(theta - 2.345) < 1e-4)

    def cells(left, right, chi):
        return 1.0 * ((left < 2.3451) & (right > 2.3449))

    assert not general.worst_case(peak, {2: 1}, 0).certified
    for options in ({"cell_bound": cells}, {"grid": [2.345]}):
        found = general.worst_case(peak, {2: 1}, 0, **options)
        assert found.bound == pytest.approx(2.3449**-2, abs=2e-6)


@pytest.mark.parametrize("row", reference("poisson_worst_case")[[5, 16, 31]])
def test_the_poisson_family_written_by_a_user(row):
    m, k, t, alpha, truth = row
    y = np.arange(20_000)
    lower = np.where(y > 0, special.gammaincinv(y + t * k, alpha / 2), 0) / (1 + t * k / m)
    upper = special.gammaincinv(y + 1 + t * (k - 1), 1 - alpha / 2) / (1 + t * k / m)

    def missed(nu, left, right):
        first, last = np.searchsorted(upper, right), np.searchsorted(lower, left, "right") - 1
        return np.minimum(stats.poisson.cdf(first - 1, nu) + stats.poisson.sf(last, nu), 1)

    found = general.worst_case(
        lambda nu, chi: missed(nu, nu, nu),
        [m, m * m * (1 + 1 / k)],
        t,
        support=(0, np.inf),
        cell_bound=lambda a, b, chi: np.maximum(missed(a, a, b), missed(b, a, b)),
    )
    assert found.bound == pytest.approx(truth, abs=3e-6)


@pytest.mark.compiled
def test_a_simulated_family_errs_on_the_long_side():
    def misses(b, chi, rng, draws):
        return abs(b + rng.normal(size=draws)) > chi

    family = general.simulated(misses, draws=5000)
    found = general.calibrate(family, {2: 1}, support=(0, np.inf), bracket=(2, 5))
    assert ebci.critical_value(1) < found.chi < 1.04 * ebci.critical_value(1)
    assert not found.certified


def test_the_lower_end_of_the_bracket_may_already_pass():
    assert general.calibrate(linear, {2: 1}, bracket=(4, 9)).chi == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"moments": []}, "one or more powers"),
        ({"moments": {2: -1}}, "above 0"),
        ({"moments": [2, 1]}, "variance plus the squared mean"),
        ({"moments": [1]}, "must be even"),
        ({"moments": {2: 1, 4: 0.5}}, "no law"),
        ({"moments": [0.5, 0.6], "support": (0, 1)}, "no law"),
        ({"support": (2, 9)}, "no law"),
        ({"moments": [3], "support": (0, 1)}, "inside the support"),
        ({"support": (1, 0)}, "the lower first"),
        ({"bracket": (0, 2)}, "still above alpha"),
        ({"bracket": (-np.inf, 2)}, "must be finite"),
        ({"tolerance": 0.1}, "below alpha"),
        ({"grid": [np.nan]}, "finite numbers"),
        ({"noncoverage": lambda theta, chi: 0.5}, "one value for each effect"),
        ({"noncoverage": lambda theta, chi: theta * np.nan}, "must return probabilities"),
        ({"cell_bound": lambda left, right, chi: 0 * left}, "no upper bound"),
        ({"noncoverage": general.simulated(lambda *_: 0.3)}, "booleans"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        general.calibrate(**{"noncoverage": linear, "moments": {2: 1}, **arguments})
