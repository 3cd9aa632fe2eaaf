"""Colours and marks. They differ in lightness and in shape, so that nothing rests on hue."""

from typing import Any

import numpy as np

INK, TINT, GREY, PALE, ACCENT = "#14406b", "#7fa6c9", "#707070", "#d9d9d9", "#b5451b"
AMBER = "#d08a1d"
GROUP_COLOURS = (INK, "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#7a5c00", "#6a3d9a", "#000000")
GROUP_MARKERS = "os^DvP<X"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
FEW = 80


def line(color: str, width: float, label: str, **others: Any) -> dict[str, Any]:
    return {"color": color, "linewidth": width, "label": label, **others}


BASELINE = line(ACCENT, 1.2, "Baseline", linestyle="--", zorder=4)
THRESHOLD = line("black", 1.1, "Threshold", linestyle=":")


def mark_size(count: int) -> float:
    return float(np.clip(14 / count**0.3, 2.2, 5))


def dots(count: int) -> dict[str, Any]:
    """Many dots are small and pale, so that their density shows."""
    style = {"linestyle": "none", "marker": "o", "markeredgewidth": 0, "zorder": 5, "color": INK}
    return {**style, "markersize": mark_size(count), "alpha": min(1, (300 / count) ** 0.5)}


def rings(count: int) -> dict[str, Any]:
    width = 0.9 if count <= FEW else 0.5
    hollow = {"markerfacecolor": "none", "markeredgewidth": width, "zorder": 3}
    return {**dots(count), **hollow, "color": GREY, "markersize": mark_size(count) + 0.5}


def highlights(count: int) -> dict[str, Any]:
    size = 9 if count <= FEW else 4
    return rings(1) | {"color": AMBER, "markersize": size, "markeredgewidth": size / 6, "zorder": 6}
