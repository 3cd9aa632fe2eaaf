"""Every estimator as a function of x and axis alone."""

import numpy as np

from ebci import stein

P = 7
POINT = np.linspace(-1, 1, P)
VARIANCES = np.linspace(1, 2, P)
COVARIANCE = np.diag(VARIANCES) + 0.25
UNCLIPPED = stein.JamesStein(positive_part=False)

# These also take a target, and a unit `u` for their other arguments.
NORMAL = {
    "james_stein": lambda x, u=1, **k: stein.james_stein(x, u, **k),
    "unclipped": lambda x, u=1, **k: stein.james_stein(x, u, positive_part=False, **k),
    "stein1956": lambda x, u=1, **k: stein.stein1956(x, u, **k),
    "baranchik": lambda x, u=1, **k: stein.baranchik(x, lambda t: 4 * t**2 / (1 + t**2), u, **k),
    "constant r": lambda x, u=1, **k: stein.baranchik(x, lambda t: 3, u, positive_part=False, **k),
    "strawderman": lambda x, u=1, **k: stein.strawderman(x, u, **k),
    "student": lambda x, u=1, **k: stein.student(x, u, nu=2, **k),
    "cauchy": lambda x, u=1, **k: stein.cauchy(x, u, **k),
    "shao_strawderman": lambda x, u=1, **k: stein.shao_strawderman(x, u, **k),
    "george": lambda x, u=1, target=0, **k: stein.george(x, [target, target], u, **k),
    "unknown_variance": lambda x, u=1, **k: stein.unknown_variance(x, 9 * u**2, 8, **k),
    "spherical_errors": lambda x, u=1, **k: stein.spherical_errors(x, 0.2 / u**2, **k),
    "spherical f": lambda x, u=1, **k: stein.spherical_errors(
        x, 0.2 / u**2, f=lambda T: T / (u**2 + T), **k
    ),
    "berger diagonal": lambda x, u=1, **k: stein.berger(x, VARIANCES * u**2, **k),
    "berger clipped": lambda x, u=1, **k: stein.berger(
        x, VARIANCES * u**2, rule=UNCLIPPED, clip=True, **k
    ),
    "berger": lambda x, u=1, **k: stein.berger(x, COVARIANCE * u**2, **k),
    "berger unclipped": lambda x, u=1, **k: stein.berger(x, COVARIANCE * u**2, rule=UNCLIPPED, **k),
    "bock": lambda x, u=1, **k: stein.bock(x, COVARIANCE * u**2, **k),
    "bock diagonal": lambda x, u=1, **k: stein.bock(x, VARIANCES * u**2, **k),
    "bock unclipped": lambda x, u=1, **k: stein.bock(x, COVARIANCE * u**2, rule=UNCLIPPED, **k),
    "unknown_covariance": lambda x, u=1, **k: stein.unknown_covariance(
        x, 9 * COVARIANCE * u**2, 9, **k
    ),
}
SUBSPACE = {
    "lindley": lambda x, u=1, **k: stein.lindley(x, u, **k),
    "regression": lambda x, u=1, **k: stein.regression(x, VARIANCES * u, u, **k),
    "george subspaces": lambda x, u=1, **k: stein.george(
        x, [POINT * u, stein.Subspace(), stein.Subspace(VARIANCES)], u, **k
    ),
}
COUNTS = {
    "clevenson_zidek": stein.clevenson_zidek,
    "hwang_poisson": stein.hwang_poisson,
    "hwang_negative_binomial": lambda x, **k: stein.hwang_negative_binomial(x, VARIANCES, **k),
}
GAMMA = {
    "hudson_gamma": lambda x, u=1, **k: stein.hudson_gamma(x, VARIANCES * u, target=3 * u, **k),
    "gamma k0": lambda x, u=1, **k: stein.berger_gamma(x, VARIANCES, **k),
    "gamma k1": lambda x, u=1, **k: stein.berger_gamma(x, VARIANCES, k=1, **k),
    "gamma k2": lambda x, u=1, **k: stein.berger_gamma(x, VARIANCES, k=2, target=u, **k),
    "hudson": lambda x, u=1, **k: stein.hudson(x, lambda x: np.log(x / u) / u, **k),
}
ALL = NORMAL | SUBSPACE | COUNTS | GAMMA
