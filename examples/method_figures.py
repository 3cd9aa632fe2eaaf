"""Draws the figures that explain the method. They need no data.

Usage: python method_figures.py [FOLDER]
"""

import sys
from itertools import cycle
from pathlib import Path
from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

import ebci

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
SHRINKAGE = np.linspace(0.005, 0.995, 199)
SNR = SHRINKAGE / (1 - SHRINKAGE)
SHRINKAGE_AXIS = "Shrinkage w = μ₂ / (μ₂ + σ²)"
KURTOSES = {"κ = ∞": np.inf, "κ = 3": 3.0}
STYLES = [("#14406b", "-"), ("#b5451b", "--"), ("#5b8db8", "-."), ("black", ":")]


def draw(ax, x, curves, xlabel, ylabel, legend="best"):
    for (label, y), (color, dashes) in zip(curves.items(), cycle(STYLES)):
        ax.plot(x, y, dashes, color=color, label=label)
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=(x[0], x[-1]))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc=legend)


def rule(ax, height):
    ax.axhline(height, color="#999999", linewidth=0.7, zorder=0)


def critical_values(figure):
    m2 = np.linspace(0, 4, 201)
    kurtoses = {**KURTOSES, "κ = 1": 1.0}
    curves = {name: ebci.critical_value(m2, kappa, ALPHA) for name, kappa in kurtoses.items()}
    curves["Normal effects"] = Z * np.sqrt(1 + m2)
    ax = figure.subplots()
    draw(ax, m2, curves, "Second moment of the normalised bias, m₂", "Critical value")
    ax.set_title("Critical values of 95% intervals")


def lengths(figure):
    figure.set_size_inches(9, 3.9)
    half = {}
    for name, kappa in KURTOSES.items():
        half[f"Robust, {name}"] = SHRINKAGE * ebci.critical_value(1 / SNR, kappa, ALPHA)
        half[f"Optimal, {name}"] = ebci.optimal_shrinkage(SNR, kappa, ALPHA).half_length
    rivals = {"unshrunk": Z, "parametric": Z * np.sqrt(SHRINKAGE)}
    for ax, (rival, length) in zip(figure.subplots(1, 2), rivals.items(), strict=True):
        ratios = {name: values / length for name, values in half.items()}
        draw(ax, SHRINKAGE, ratios, SHRINKAGE_AXIS, "Ratio of lengths")
        ax.set(title=f"Against the {rival} 95% interval", xlim=(0, 1))
        rule(ax, 1)


def parametric_noncoverage(figure):
    chi = Z / np.sqrt(SHRINKAGE)
    curves = {name: 100 * ebci.max_noncoverage(1 / SNR, chi, k) for name, k in KURTOSES.items()}
    ax = figure.subplots()
    draw(ax, SHRINKAGE, curves, SHRINKAGE_AXIS, "Worst share of effects missed (%)")
    ax.set(title="The parametric 95% interval, when effects are not normal")
    ax.set(xlim=(0, 1), ylim=(0, None))
    rule(ax, 100 * ALPHA)


def break_even(figure):
    points = {n: ebci.conditional.break_even(SHRINKAGE, k, ALPHA) for n, k in KURTOSES.items()}
    curves = {f"Coverage falls below 95%, {n}": point.coverage for n, point in points.items()}
    curves["Shrinking raises the squared error"] = points["κ = 3"].mean_squared_error
    ax = figure.subplots()
    draw(ax, SHRINKAGE, curves, SHRINKAGE_AXIS, "Distance from the baseline, over √μ₂")
    ax.set(title="How far out an effect can lie before shrinking costs it")
    ax.set(xlim=(0, 1), ylim=(0, 6))


def soft_threshold(figure, snr=0.3):
    z = np.linspace(-6, 6, 481)
    soft = ebci.soft_threshold.credible_set(z, snr, ebci.soft_threshold.critical_value(snr, ALPHA))
    w = snr / (1 + snr)
    half = w * ebci.critical_value(1 / snr, np.inf, ALPHA)
    ax = figure.subplots()
    ax.fill_between(z, soft.lower, soft.upper, color="#c9dbea", label="Soft-threshold interval")
    ax.plot(z, z, color="#999999", linewidth=0.7, label="No shrinkage")
    curves = {"Soft-threshold estimate": soft.estimate, "Linear interval, κ = ∞": w * z + half}
    draw(ax, z, curves, "Raw estimate, in standard errors", "Effect, in standard errors")
    ax.plot(z, w * z - half, STYLES[1][1], color=STYLES[1][0])
    ax.set(title=f"95% intervals when μ₂ / σ² = {snr}", ylim=(-6, 6))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for make in (critical_values, lengths, parametric_noncoverage, break_even, soft_threshold):
        figure = Figure(figsize=(5.8, 3.9), layout="constrained")
        make(figure)
        path = folder / f"{make.__name__}.png"
        figure.savefig(path, dpi=110)
        print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
