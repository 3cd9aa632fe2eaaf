"""Saved figures: their layout, their text, and what goes wrong."""

import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text

import ebci
from ebci import plot
from tests.base.decisions.cases import known_model, simulated

# Drawing is slow, and the same on both back ends.
pytestmark = pytest.mark.compiled


@pytest.mark.parametrize("kind", plot.KINDS)
@pytest.mark.parametrize(("n", "unit"), [(14, 1e-100), (400, 1e100)])
def test_odd_rows_leave_nothing_clipped_or_overlapping(kind, n, unit):
    data = simulated(n)
    data["y"][0], data["se"][1:4] = np.nan, [0, np.inf, -1]
    data["group"][4:6], data["se"][5] = "alone", np.inf
    data["name"] += " of a name that is much too long for a figure " + data["name"]
    data["y"] *= unit
    data["se"] *= unit
    result = ebci.intervals("y", "se", data=data, by="group", on_invalid="flag")
    ax = getattr(plot, kind)(result, labels="name", ax=plot._chart.NO_DISPLAY)
    ax.figure.draw_without_rendering()
    named = ax.get_yticklabels() if kind == "ranked" else ax.texts
    texts = [text for text in [*named, ax.title, ax.xaxis.label] if text.get_visible()]
    boxes = [*map(Text.get_window_extent, texts), ax.get_legend().get_window_extent()]
    assert len(boxes) > 3
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.get_points())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert ax.get_xlabel()
    assert ax.get_ylabel()


@pytest.mark.parametrize("kind", plot.KINDS)
def test_labels_stay_text(kind, tmp_path):
    names = ["$5 to $9", "<b>", r"$\oops{$", "_under", "a\x00\nb"]
    data = {"$y$": [1, 5, 3, -2, 8], "$s$": [1, 2, 3, 4, 5], "$n$": names}
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        result = ebci.intervals("$y$", "$s$", data=data)
        plot.save(result, tmp_path / "a.svg", kind=kind, labels="$n$")
    texts = [each.text for each in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")]
    assert {*names[:4], "a b"} <= set(texts)
    assert any("$y$" in text for text in texts if text)


def test_a_failure_leaves_the_file_alone(tmp_path):
    path, result = tmp_path / "a.PDF", known_model().intervals([1.0], 1.0)
    plot.save(result, path)
    before = path.read_bytes()
    assert before.startswith(b"%PDF")
    with pytest.raises(ValueError, match="nothing to plot"):
        plot.save(result.above(99), path)
    with pytest.raises(ValueError, match=r"one of \.png"):
        plot.save(result, tmp_path / "a.csv")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_without_matplotlib():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import ebci, ebci.plot\n"
        "ebci.plot.ranked(ebci.intervals([1, 2, 3, 9], 1.0))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: Drawing a figure needs matplotlib" in run.stderr
    assert "pip install 'ebci[plot]'" in run.stderr
