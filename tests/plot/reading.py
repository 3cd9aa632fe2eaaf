"""What a figure shows, read back from its axes."""

import numpy as np


def points(ax, label):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_label() == label])


def segments(ax, label):
    (found,) = (each for each in ax.collections if each.get_label() == label)
    return np.array(found.get_segments())


def ticks(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def caption(ax):
    return ax.get_legend().get_title().get_text()
