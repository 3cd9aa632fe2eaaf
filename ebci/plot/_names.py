"""Names beside points. They are placed while drawing, when the size of the axes is settled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.text import Annotation, Text

from ebci._utils.types import Floats, Mask
from ebci.plot._style import GREY, PLAIN

DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])
DISTANCES_IN_POINTS = 5, 12, 24, 38, 56
STEPS_ALONG_A_LINE = 200


class Name(NamedTuple):
    """A text that may point at any of `heights` above `x`; the first is preferred."""

    text: str
    x: float
    heights: Floats
    color: str
    essential: bool = False
    """Shown even if it has to hide part of a line."""


class Names(Artist):
    """An artist that moves each name to a free place, or hides it if there is none."""

    zorder = -1

    def __init__(self, ax: Axes, names: Sequence[Name]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax = ax
        self._names = [(name, self._annotate(name)) for name in names]

    def _annotate(self, name: Name) -> Annotation:
        return self._ax.annotate(
            name.text,
            (name.x, name.heights[0]),
            (0, 0),
            textcoords="offset points",
            annotation_clip=False,
            ha="center",
            va="center",
            fontsize="x-small",
            color=name.color,
            zorder=4.5,
            in_layout=False,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.4},
            arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 0},
            **PLAIN,
        )

    def _obstacles(self) -> tuple[Floats, Floats]:
        """The marks and the lines, as boxes on the page: the two corners of each."""
        ax, marks, lines = self._ax, [np.empty((0, 2, 2))], [np.empty((0, 2, 2))]
        for line in ax.lines:
            path = line.get_transform().transform(np.asarray(line.get_xydata()))
            if line.get_linestyle() == "None":
                marks.append(np.stack([path, path], axis=1))
            else:
                steps = np.linspace(0, len(path) - 1, STEPS_ALONG_A_LINE)
                path = np.column_stack([np.interp(steps, range(len(path)), v) for v in path.T])
                lines.append(np.stack([path[:-1], path[1:]], axis=1))
        for collection in ax.collections:
            if isinstance(collection, LineCollection):
                ends = np.array([ends for ends in collection.get_segments() if len(ends) == 2])
                lines.append(ax.transData.transform(ends.reshape(-1, 2)).reshape(-1, 2, 2))
        return np.sort(np.concatenate(marks), axis=1), np.sort(np.concatenate(lines), axis=1)

    def draw(self, renderer: RendererBase) -> None:
        ax, point = self._ax, float(np.asarray(renderer.points_to_pixels(1.0)))
        (marks, lines), (least, greatest) = self._obstacles(), ax.bbox.get_points()
        steps = point * DIRECTIONS / np.hypot(*DIRECTIONS.T)[:, None]
        taken = np.empty((0, 2, 2))
        for name, text in self._names:
            text.set_visible(True)
            half = np.array(Text.get_window_extent(text, renderer).size) / 2 + point
            near = np.array([DIRECTIONS * half + steps * far for far in DISTANCES_IN_POINTS])
            anchors = ax.transData.transform([(name.x, height) for height in name.heights])
            # By distance, then anchor, then direction.
            offsets, anchors = np.broadcast_arrays(near[:, None], anchors[:, None])
            offsets, anchors = offsets.reshape(-1, 2), anchors.reshape(-1, 2)
            centres = anchors + offsets
            inside = (centres - half >= least) & (centres + half <= greatest)
            free = np.all(inside & (anchors >= least) & (anchors <= greatest), axis=1)
            leaders = anchors + offsets * np.linspace(0.1, 0.9, 9)[:, None, None]
            free &= _clear(centres, half, taken)
            free &= _clear(leaders.reshape(-1, 2), 0 * half, taken).reshape(9, -1).all(axis=0)
            for boxes, margin in ((marks, 2 * point), (lines, 1.5 * point)):
                clear = free & _clear(centres, half + margin, boxes)
                free = free if name.essential and not clear.any() else clear
            text.set_visible(bool(free.any()))
            if free.any():
                best = int(free.argmax())
                text.xy = name.x, name.heights[best // len(DIRECTIONS) % len(name.heights)]
                # A short, level leader before a number would read as a minus sign.
                assert text.arrow_patch is not None
                short = best < len(DIRECTIONS) * len(name.heights)
                text.arrow_patch.set_visible(not short or offsets[best, 1] != 0)
                text.xyann = tuple(offsets[best] / point)
                box, leader = [centres[best] - half, centres[best] + half], leaders[:, best]
                taken = np.concatenate([taken, [box], np.stack([leader, leader], axis=1)])


def _clear(centres: Floats, half: Floats, boxes: Floats) -> Mask:
    """Which of the boxes around `centres` touch none of `boxes`."""
    (left, bottom), (right, top) = (centres - half).T[..., None], (centres + half).T[..., None]
    touch = (left < boxes[:, 1, 0]) & (right > boxes[:, 0, 0])
    touch &= (bottom < boxes[:, 1, 1]) & (top > boxes[:, 0, 1])
    return np.asarray(~touch.any(axis=1))
