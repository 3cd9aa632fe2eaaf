"""Passes over rows. A fit only ever asks a `Source` for totals, so it runs on any of them."""

import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from numbers import Integral
from threading import Thread
from typing import Protocol, TypeVar

from ebci._utils.rows import CHUNK_VALUES, LEAST_CHUNK_ROWS, Rows
from ebci._utils.scores import Scores, Settings, Tally

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Sums = TypeVar("Sums")


class Source(Protocol):
    """Something that can hand out the same rows, in chunks, any number of times."""

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        """Add up `summarise(chunk)` with `+`, in row order, over at least one chunk.

        `summarise` and its result must pickle, since they may travel between processes.
        """
        ...


class MemorySource:
    """Rows that are all in memory. The chunks do not depend on `workers`, so nor do the sums."""

    def __init__(self, rows: Rows, groups: int = 1, workers: int = 1) -> None:
        self._rows = rows
        self._length = pass_length(rows, groups)
        self.workers = thread_count(workers)

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        if self._rows.size <= self._length:
            return summarise(self._rows)
        chunks = self._rows.chunks(self._length)
        return reduce(operator.add, map_in_order(summarise, chunks, self.workers))


def score_in_blocks(
    score: Callable[[Rows, Settings, Scores], Tally],
    rows: Rows,
    settings: Settings,
    scores: Scores,
    length: int,
    threads: int = 1,
) -> Tally:
    """Call `score` on at most `length` rows at a time, with their part of `scores`."""
    if rows.size <= length:
        return score(rows, settings, scores)
    blocks, tallies, errors = iter([*rows.chunks(length)]), {}, []

    def work() -> None:
        try:
            for block in blocks:
                part = scores.part(block.start - rows.start, block.size)
                tallies[block.start] = score(block, settings, part)
        except BaseException as error:
            errors.append(error)
            deque(blocks, 0)  # leave the other threads nothing to start

    # The caller works too. Waking it for each block would cost two threads a tenth of their speed.
    others = [Thread(target=work) for _ in range(min(threads - 1, rows.size // length))]
    for other in others:
        other.start()
    work()
    for other in others:
        other.join()
    if errors:
        raise errors[0]
    return reduce(operator.add, (tallies[start] for start in sorted(tallies)))


def pass_length(rows: Rows, groups: int) -> int:
    """Rows per chunk of a pass: enough to repay the sums of many groups, as memory allows."""
    wanted = max(rows.chunk_length, 8 * groups)
    return min(wanted, max(LEAST_CHUNK_ROWS, CHUNK_VALUES // rows.width)) if rows.width else wanted


def thread_count(workers: int) -> int:
    """The number of threads that the `workers` option asks for."""
    if type(workers) is not int and (
        isinstance(workers, bool) or not isinstance(workers, Integral)
    ):
        raise TypeError(f"workers must be a whole number, not {workers!r}")
    if workers >= 1:
        return int(workers)
    if workers != -1:
        raise ValueError(f"workers must be at least 1, or -1 for all cores, not {workers}")
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def map_in_order(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Iterator[Outcome]:
    """`map` on threads made for this call (so it survives `fork`), a few items ahead at most."""
    if threads == 1:
        yield from map(work, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Outcome]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
