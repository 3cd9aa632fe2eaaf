"""Searches that run on whole arrays of problems at once."""

from collections.abc import Callable

import numpy as np

from ebci._utils.types import Floats


def falling_root(
    f: Callable[[Floats], Floats], low: Floats, high: Floats, width: float = 1e-15
) -> Floats:
    """Where f falls through zero between positive ends, by the Illinois method in log x."""
    old, new, f_old, f_new = low, high, f(low), f(high)
    new = np.where(f_old > 0, new, low)
    active = (f_old > 0) & (f_new < 0)
    for step in range(200):
        if not active.any():
            break
        fraction = 0.5 if step % 8 == 7 else f_new / (f_new - f_old)
        x = np.where(active, new * (old / new) ** fraction, new)
        f_x = f(x)
        crossed = (f_x > 0) != (f_new > 0)
        damping = np.where(f_x / f_new < 1, 1 - f_x / f_new, 0.5)
        old, f_old = np.where(crossed, new, old), np.where(crossed, f_new, f_old * damping)
        new, f_new = x, f_x
        active &= (abs(f_new) > 1e-15) & (abs(old - new) > width * new)
    return new


def argmax(objective: Callable[[Floats], Floats], low: Floats, high: Floats, zooms: int) -> Floats:
    """The best point of a grid that shrinks eightfold around it at each zoom."""
    steps = np.linspace(0, 1, 17).reshape(-1, *[1] * low.ndim)
    for _ in range(zooms):
        spacing = (high - low) / 16
        best = low + spacing * np.argmax(objective(low + steps * (high - low)), axis=0)
        low, high = np.maximum(best - spacing, low), np.minimum(best + spacing, high)
    return np.asarray(best)
