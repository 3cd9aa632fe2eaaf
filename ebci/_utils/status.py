"""What became of each row."""

from enum import IntEnum


class Status(IntEnum):
    """The values of a result's `status` array."""

    OK = 0
    """An ordinary row."""
    MISSING = 1
    """A value that the row needs is missing; its results are NaN."""
    EXACT = 2
    """The standard error is zero: the estimate stands, with an interval of zero length."""
    NO_INFORMATION = 3
    """The row says nothing about its effect: it gets the baseline and the limiting interval."""
    UNSHRUNK = 4
    """No fit applies (a small or unseen group, an unseen category): the usual interval."""
    INVALID = 5
    """A value is impossible and `on_invalid="flag"` was given; the results are NaN."""
    EMPTY = 6
    """The calibrated set is empty (soft thresholding only): the interval is the estimate alone."""
