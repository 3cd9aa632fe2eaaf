"""Names beside points. They are placed while drawing, when the size of the axes is settled."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Affine2D

from ebci._utils.types import Counts, Floats

DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])
DISTANCES_IN_POINTS = 5, 12, 24, 38, 56
# What each square point of the axes holds, in the order of how much it matters not to hide it.
EMPTY, LINE, MARK, NAME = range(4)


class Names(Artist):
    """Moves each name to the nearest place that hides least, or hides it if there is none.

    With each text come the heights that it may point at, the preferred one first, and whether it is
    shown even if it has to hide a line or a mark.
    """

    zorder = -1

    def __init__(self, ax: Axes, names: list[tuple[Annotation, Floats, bool]]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._names = ax, names

    def draw(self, renderer: Any) -> None:
        ax: Any = self._ax
        point = renderer.points_to_pixels(1.0)
        to_page = Affine2D().translate(*-ax.bbox.p0).scale(1 / point)
        page = np.full(to_page.transform(ax.bbox.p1).astype(int) + 1, EMPTY)
        bundles = [each for each in ax.collections if isinstance(each, LineCollection)]
        paths = [(path, each) for each in bundles for path in each.get_paths()]
        for path, artist in [*paths, *((line.get_path(), line) for line in ax.lines)]:
            path = (artist.get_transform() + to_page).transform_path(path)
            kind = MARK if artist.get_linestyle() == "None" else LINE
            steps = 1 if kind == MARK else 1 + 500 // (len(path) + 1)
            points = np.asarray(path.interpolated(steps).vertices)
            cells = tuple(points[np.all((points >= 0) & (points < page.shape), 1)].astype(int).T)
            page[cells] = np.maximum(page[cells], kind)
        for text, heights, essential in self._names:
            text.set_visible(True)
            half = np.array(Text.get_window_extent(text, renderer).size) / point / 2 + 1
            anchors = {y: (ax.transData + to_page).transform((text.xy[0], y)) for y in heights}
            text.set_visible(_place(text, half, anchors, page, NAME if essential else LINE))


def _place(text: Any, half: Floats, anchors: dict[float, Floats], page: Counts, worst: int) -> bool:
    """Put a text of that half size where it hides less than `worst`, and enter it on the page."""
    taken = None
    for far, (height, anchor), way in product(DISTANCES_IN_POINTS, anchors.items(), DIRECTIONS):
        offset = way * (half + far / np.hypot(*way))
        corners = np.array([anchor + offset - half, anchor + offset + half, anchor])
        if worst == EMPTY or not np.all((corners >= 0) & (corners < page.shape)):
            continue
        (left, bottom), (right, top) = corners[:2].astype(int)
        box = np.s_[left : right + 1, bottom : top + 1]
        around = page[max(left - 2, 0) : right + 3, max(bottom - 2, 0) : top + 3]
        leader = tuple((anchor + offset * np.linspace(0.1, 0.9, 30)[:, None]).astype(int).T)
        hidden = around.max(where=around < NAME, initial=EMPTY)
        if hidden < worst and max(page[box].max(), page[leader].max()) < NAME:
            worst, taken = hidden, (box, leader)
            text.xy, text.xyann = (text.xy[0], height), tuple(offset)
            # A short, level leader before a number would read as a minus sign.
            text.arrow_patch.set_visible(far > DISTANCES_IN_POINTS[0] or offset[1] != 0)
    for cells in taken or ():
        page[cells] = NAME
    return taken is not None
