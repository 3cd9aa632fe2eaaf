"""The reference tables, and Efron and Morris's batting averages."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ebci import stein
from tests.tables import reference, shared


def examples():
    cases = defaultdict(dict)
    for case, field, text in reference("stein_examples"):
        values = np.array(text.split(), float)
        cases[case][field] = values if values.size > 1 else values[0]
    return cases


EXAMPLES = examples()


def james_stein(positive_part):
    return lambda x, m, sigma, c: stein.james_stein(
        x, sigma, target=m, c=c, positive_part=positive_part
    )


def square(values):
    return values.reshape(5, 5)


CALLS = {
    "stein1956": lambda x, m, sigma, a, b: stein.stein1956(x, sigma, a=a, b=b, target=m),
    "james_stein": james_stein(False),
    "james_stein_overshoot": james_stein(False),
    "positive_part": james_stein(True),
    "positive_part_clipped": james_stein(True),
    "baranchik": lambda x, m, sigma: stein.baranchik(
        x, lambda t: 8 * (1 - np.exp(-t / 10)), sigma, target=m
    ),
    "strawderman": lambda x, m, sigma, a: stein.strawderman(x, sigma, a=a, target=m),
    "student": lambda x, m, sigma, nu, kappa: stein.student(x, sigma, nu=nu, kappa=kappa, target=m),
    "shao_strawderman": lambda x, m, sigma: stein.shao_strawderman(x, sigma, target=m),
    "lindley": lambda x, sigma, c: stein.lindley(x, sigma),
    "regression": lambda x, sigma, A, c: stein.regression(x, A.reshape(7, 2), sigma),
    "unknown_variance": lambda x, m, S, n, c: stein.unknown_variance(x, S, n, target=m),
    "spherical_residual": lambda x, m, u, c: stein.spherical_residual(x, u, target=m),
    "spherical": lambda x, m, J, c: stein.spherical_errors(x, J, c=c, target=m),
    "berger1976": lambda x, m, Sigma, Q, c: stein.berger(
        x, square(Sigma), loss=square(Q), target=m
    ),
    "bock": lambda x, m, Sigma, Q: stein.bock(x, square(Sigma), loss=square(Q), target=m),
    "wishart": lambda x, m, S, n, c: stein.unknown_covariance(x, square(S), n, target=m),
    "george": lambda x, sigma, m1, m2, A3, w: stein.george(
        x, [m1, m2, stein.Subspace(A3, intercept=False)], sigma, weights=w
    ),
    "clevenson_zidek": lambda x, c, b: stein.clevenson_zidek(x),
    "hwang_poisson": stein.hwang_poisson,
    "hwang_negative_binomial": stein.hwang_negative_binomial,
    "hudson_gamma": lambda x, m, s, c: stein.hudson_gamma(x, s, target=m),
    "berger_gamma_k0": lambda x, alpha, c: stein.berger_gamma(x, alpha, k=0),
    "berger_gamma_k1": lambda x, alpha, c: stein.berger_gamma(x, alpha, k=1),
    "berger_gamma_k2": lambda x, alpha, m, c: stein.berger_gamma(x, alpha, k=2, target=m),
}


@pytest.mark.parametrize("case", EXAMPLES)
def test_examples(case):
    fields = EXAMPLES[case]
    outputs = {"d", "sure", "rho", "p_eff"} | ({"b"} if case == "berger_gamma_k2" else set())
    result = CALLS[case](**{name: fields[name] for name in fields.keys() - outputs})
    found = {"d": result.estimate, "sure": result.sure, "rho": getattr(result, "weights", None)}
    found |= result.constants
    for name in fields.keys() & (outputs | {"c"}):
        assert found[name] == pytest.approx(fields[name], rel=1e-12, abs=1e-12), name


def test_strawderman_table():
    for p, a, t, factor, weight, sure in reference("stein_strawderman"):
        found, found_sure = stein.Strawderman(a=a).evaluate(np.array([t]), p)
        assert found[0] == pytest.approx(factor, rel=2e-15, abs=0)  # the table has 16 digits
        assert 1 - found[0] == pytest.approx(weight, rel=0, abs=1e-15)
        assert found_sure[0] == pytest.approx(sure, rel=0, abs=1e-14 * p)


def test_strawderman_table_from_data():
    table = reference("stein_strawderman")
    for p, a, t, _, weight, sure in table[table.p <= 1000]:
        x = np.zeros(p)
        x[0] = np.sqrt(t)
        result = stein.strawderman(x, a=a, require_minimax=False)
        assert result.shrinkage == pytest.approx(weight, rel=0, abs=1e-15)
        assert result.sure == pytest.approx(sure, rel=0, abs=1e-14 * p)


def test_student_table():
    for p, nu, kappa, t, factor, sure in reference("stein_student"):
        found, found_sure = stein.Student(nu=nu, kappa=kappa).evaluate(np.array([t], float), p)
        assert found[0] == pytest.approx(factor, rel=1e-11, abs=0)
        assert found_sure[0] == pytest.approx(sure, rel=0, abs=1e-11 * p)


@pytest.mark.parametrize("column", ["risk_james_stein", "risk_positive_part"])
def test_risk_table(column):
    table = reference("stein_risk")
    positive_part = column == "risk_positive_part"
    risk = stein.james_stein_risk(table.p, table["lambda"], c=table.c, positive_part=positive_part)
    assert_allclose(risk / table.p, table[column] / table.p, rtol=0, atol=1e-13)


def test_lindley_cuts_the_error_of_batting_averages_threefold():
    players = shared("data/efron_morris_baseball.csv")
    early, rest = (
        np.sqrt(45) * np.arcsin(2 * y - 1) for y in (players.hits / 45, players.rest_avg)
    )
    shrunk = stein.lindley(early).estimate
    assert np.sum((early - rest) ** 2) > 3 * np.sum((shrunk - rest) ** 2)
