"""The likelihoods. Counts are shrunk on the scale on which their variance depends on size alone."""

from functools import partial

import numpy as np

from ebci._base.rules import Rule, classify
from ebci._linear.model import Model
from ebci._utils.rows import Rows, Values
from ebci._utils.status import Status
from ebci._utils.types import Floats, Mask


def _not_a_count(role: str, rows: Rows) -> Mask:
    column = getattr(rows.values, role)
    with np.errstate(invalid="ignore"):
        return np.asarray(~(abs(column - np.rint(column)) <= 1e-9 * (1 + column)) | (column < 0))


def _not_an_exposure(rows: Rows) -> Mask:
    counts, exposure = rows.values.counts, rows.values.exposure
    return np.asarray((exposure < 0) | np.isinf(exposure) | ((exposure == 0) & (counts > 0)))


def _more_than_trials(rows: Rows) -> Mask:
    return np.asarray(np.rint(rows.values.successes) > np.rint(rows.values.trials))


def _count_rule(role: str) -> Rule:
    demand = "a whole number, zero or more (for weighted counts use the normal family)"
    return Rule(role, demand, partial(_not_a_count, role))


class Normal:
    """Estimates with standard errors, which need no change of scale."""

    code = 0
    roles: tuple[str, ...] = ("y", "se", "df")
    rules = Model._rules

    def stabilise(self, effect: Floats) -> Floats:
        return effect

    def restore(self, value: Floats) -> Floats:
        return value

    def slope(self, value: Floats) -> Floats:
        """The derivative of `restore`."""
        return np.ones_like(value)

    def estimates(self, rows: Rows, smooth: bool) -> Rows:
        """The rows as estimates and errors. `smooth` removes the bias of small counts."""
        return rows


class Poisson(Normal):
    """Counts over exposures, on the scale of the rate's square root."""

    code = 1
    roles = ("counts", "exposure")
    rules = (
        _count_rule("counts"),
        Rule("exposure", "finite and positive, or zero with a count of zero", _not_an_exposure),
    )

    def stabilise(self, effect: Floats) -> Floats:
        return np.copysign(np.sqrt(abs(effect)), effect)

    def restore(self, value: Floats) -> Floats:
        return np.maximum(value, 0) ** 2

    def slope(self, value: Floats) -> Floats:
        return 2 * np.maximum(value, 0)

    def read(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each row's count and size."""
        count, size = (getattr(rows.values, role) for role in self.roles)
        size = np.ones(rows.size) if size is None else size.astype(np.float64)
        return np.rint(count, dtype=np.float64), size

    def estimates(self, rows: Rows, smooth: bool) -> Rows:
        count, size = self.read(rows)
        with np.errstate(all="ignore"):
            rate = (count + smooth / 4) / (size + smooth * (self.code - 1) / 2)
            y, se = self.stabilise(np.where(size > 0, rate, 0)), 0.5 / np.sqrt(size)
        status = classify(rows, self.rules)
        y[status == Status.MISSING.value] = np.nan
        invalid = status == Status.INVALID.value
        y[invalid], se[invalid] = 0, -1
        return rows.replace(values=Values(y=y, se=se))

    def exact(self, count: Floats, size: Floats, alpha: float) -> tuple[Floats, Floats]:
        """Garwood's interval."""
        from scipy.special import gammainccinv, gammaincinv

        lower = np.where(count > 0, gammaincinv(count, alpha / 2) / size, 0)
        return lower, gammainccinv(count + 1, alpha / 2) / size


class Binomial(Poisson):
    """Successes out of trials, on the scale of the arcsine of the proportion's square root."""

    code = 2
    roles = ("successes", "trials")
    rules = (
        _count_rule("successes"),
        _count_rule("trials"),
        Rule("successes", "at most the number of trials", _more_than_trials),
    )

    def stabilise(self, effect: Floats) -> Floats:
        inside = np.clip(effect, 0, 1)
        return np.asarray(np.arcsin(np.sqrt(inside)) + (effect - inside))

    def restore(self, value: Floats) -> Floats:
        return np.asarray(np.sin(np.clip(value, 0, np.pi / 2)) ** 2)

    def slope(self, value: Floats) -> Floats:
        return np.asarray(np.sin(2 * np.clip(value, 0, np.pi / 2)))

    def exact(self, count: Floats, size: Floats, alpha: float) -> tuple[Floats, Floats]:
        """The interval of Clopper and Pearson."""
        from scipy.special import betainccinv, betaincinv

        lower = np.where(count > 0, betaincinv(count, size - count + 1, alpha / 2), 0)
        return lower, np.where(count < size, betainccinv(count + 1, size - count, alpha / 2), 1)
