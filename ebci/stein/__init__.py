"""Stein's family of shrinkage estimators, with their risks. Start with `james_stein`."""

from ebci.stein._continuous import berger_gamma, hudson, hudson_gamma
from ebci.stein._counts import clevenson_zidek, hwang_negative_binomial, hwang_poisson
from ebci.stein._covariance import berger, bock
from ebci.stein._george import george
from ebci.stein._normal import (
    baranchik,
    cauchy,
    james_stein,
    lindley,
    regression,
    shao_strawderman,
    stein1956,
    strawderman,
    student,
)
from ebci.stein._result import Estimate, MultipleEstimate
from ebci.stein._risk import clevenson_zidek_risk, exact_risk, james_stein_risk
from ebci.stein._rules import (
    Baranchik,
    JamesStein,
    Rule,
    ShaoStrawderman,
    Stein1956,
    Strawderman,
    Student,
)
from ebci.stein._simulation import RiskComparison, simulate_risk
from ebci.stein._spherical_errors import spherical_errors
from ebci.stein._targets import Subspace
from ebci.stein._unknown_variance import (
    correlated_means,
    group_means,
    spherical_residual,
    unknown_covariance,
    unknown_variance,
)

__all__ = [
    "Baranchik",
    "Estimate",
    "JamesStein",
    "MultipleEstimate",
    "RiskComparison",
    "Rule",
    "ShaoStrawderman",
    "Stein1956",
    "Strawderman",
    "Student",
    "Subspace",
    "baranchik",
    "berger",
    "berger_gamma",
    "bock",
    "cauchy",
    "clevenson_zidek",
    "clevenson_zidek_risk",
    "correlated_means",
    "exact_risk",
    "george",
    "group_means",
    "hudson",
    "hudson_gamma",
    "hwang_negative_binomial",
    "hwang_poisson",
    "james_stein",
    "james_stein_risk",
    "lindley",
    "regression",
    "shao_strawderman",
    "simulate_risk",
    "spherical_errors",
    "spherical_residual",
    "stein1956",
    "strawderman",
    "student",
    "unknown_covariance",
    "unknown_variance",
]
