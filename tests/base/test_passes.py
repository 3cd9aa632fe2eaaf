"""Passes on several threads."""

from threading import Barrier

import numpy as np

from ebci._base.passes import MemorySource
from ebci._utils.rows import CHUNK_ROWS, Rows, Values


def test_every_thread_handles_overflow_as_the_caller_does():
    both = Barrier(2, timeout=30)

    def handling(rows):
        both.wait()
        return [np.geterr()["over"]]

    source = MemorySource(Rows(2 * CHUNK_ROWS, Values()), workers=2)
    with np.errstate(over="ignore"):
        assert source.total(handling) == ["ignore", "ignore"]
