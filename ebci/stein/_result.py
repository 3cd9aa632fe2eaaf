"""What the rules return."""

from dataclasses import dataclass

import numpy as np

from ebci._base.summary import Summarised, Summary
from ebci._utils.types import Floats


@dataclass(slots=True, eq=False, repr=False)
class Estimate(Summarised):
    """The result of a shrinkage rule.

    Attributes
    ----------
    estimate : ndarray
        The estimates, in the shape of `x`.
    shrinkage : float or ndarray
        The weight left on the data: 1 is unshrunk and 0 is the target. One number a problem,
        except for the rules that give each coordinate its own.
    sure : float, ndarray or None
        An unbiased estimate of each problem's risk, in the units of the loss. It can be negative.
        None where the rule has none.
    rule : str
        The rule's name.
    constants : dict
        The rule's constants, with the defaults filled in.
    """

    estimate: Floats
    shrinkage: float | Floats
    sure: float | Floats | None
    rule: str
    constants: dict[str, float]

    def _outline(self) -> Summary:
        rule = ", ".join([self.rule, *(f"{k}={v:.4g}" for k, v in self.constants.items())])
        with np.printoptions(precision=4, threshold=8, edgeitems=2, linewidth=200):
            values = self.estimate if self.estimate.ndim == 1 else f"of shape {self.estimate.shape}"
            facts = [("estimate", str(values)), ("shrinkage", _span(self.shrinkage))]
        if self.sure is not None:
            facts.append(("sure", _span(self.sure)))
        return Summary(rule, facts)

    def __repr__(self) -> str:
        outline = self._outline()
        return f"<{outline.title}: {', '.join(map(' '.join, outline.facts))}>"


@dataclass(slots=True, eq=False, repr=False)
class MultipleEstimate(Estimate):
    """An `Estimate` with `weights`: each target's posterior weight, along the last axis."""

    weights: Floats


def _span(values: float | Floats) -> str:
    if np.size(values) == 0:
        return "[]"
    low, high = np.min(values), np.max(values)
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
