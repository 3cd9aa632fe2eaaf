"""Passes over rows. A fit only ever asks a `Source` for totals, so it runs on any of them."""

import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Integral
from threading import Lock, Thread
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from ebci._inputs.coding import number_rows
from ebci._utils.rows import CHUNK_VALUES, LEAST_CHUNK_ROWS, Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.types import Column, Counts, Floats

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Sums = TypeVar("Sums")

FEWEST_CHUNKS = 16  # of a long pass, so that its threads finish together


class Totals(tuple[Any, ...]):
    """Several results of one pass, which add up entry by entry."""

    def __add__(self, other: Any) -> "Totals":
        return Totals(map(operator.add, self, other))


class KeyedSums:
    """Sums with a row for each of some `columns`, and an entry for each key. They add up.

    Without `merge`, equal keys keep their own entries.
    """

    def __init__(self, keys: Counts, columns: Iterable[Column], merge: bool = True) -> None:
        if merge:
            codes, first = (each.astype(np.intp) for each in number_rows(keys))
            keys, columns = keys[first], [np.bincount(codes, each) for each in columns]
        self.keys, self.sums, self.merge = keys, np.asarray(columns, np.float64), merge

    def __add__(self, other: Self) -> Self:
        keys, sums = np.hstack([self.keys, other.keys]), np.hstack([self.sums, other.sums])
        return type(self)(keys, sums, self.merge)

    def in_order(self) -> tuple[Counts, Floats]:
        """The keys in rising order, and their sums."""
        order = np.argsort(self.keys)
        return self.keys[order], self.sums.take(order, axis=1)


class Source(Protocol):
    """Something that can hand out the same rows, in chunks, any number of times."""

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        """Add up `summarise(chunk)` with `+`, in row order, over at least one chunk.

        `summarise` and its result must pickle, since they may travel between processes.
        """
        ...


class KernelPass(partial[Sums]):
    """A pass that makes no temporary arrays, so it can take long chunks and add up fewer sums."""


class MemorySource:
    """Rows that are all in memory. The chunks do not depend on `workers`, so nor do the sums."""

    def __init__(self, rows: Rows, groups: int = 1, workers: int = 1) -> None:
        self._rows = rows
        self._length = pass_length(rows, groups)
        self.workers = thread_count(workers)

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        if self._rows.size <= self._length:
            return summarise(self._rows)
        rows, length = self._rows, self._length
        if isinstance(summarise, KernelPass) and rows.expand is None:
            length = max(length, min(rows.size // FEWEST_CHUNKS + 1, CHUNK_VALUES))
        return _add_up(summarise, rows.chunks(length), self.workers)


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

    def block(part: Rows) -> Tally:
        return score(part, settings, scores.part(part.start - rows.start, part.size))

    return _add_up(block, rows.chunks(length), threads)


def _add_up(work: Callable[[Rows], Sums], chunks: Iterable[Rows], threads: int) -> Sums:
    """The sum of `work(chunk)`, in the chunks' order. Each thread takes the next when it is free.

    The caller is one of the threads: waking it for each chunk would cost a tenth of the speed.
    """
    todo, lock = iter(numbered := [*enumerate(chunks)]), Lock()
    done, errors, turn = {}, {}, 0
    total: Any = None

    def run() -> None:
        nonlocal total, turn
        at = 0
        try:
            for at, chunk in todo:
                done[at] = work(chunk)
                with lock:
                    while turn in done:
                        total = total + done.pop(turn) if turn else done.pop(turn)
                        turn += 1
        except BaseException as error:
            errors[at] = error
            deque(todo, 0)  # leave the other threads nothing to start

    # A new thread would warn of the overflows that the caller has chosen to ignore.
    handling = np.geterr()
    others = [Thread(target=np.errstate(**handling)(run)) for _ in numbered[1:threads]]
    for other in others:
        other.start()
    run()
    for other in others:
        other.join()
    if errors:
        raise errors[min(errors)]
    return cast(Sums, total)


def pass_length(rows: Rows, groups: int) -> int:
    """Rows per chunk of a pass: enough to repay the sums of many groups, as memory allows."""
    wanted = max(rows.chunk_length, 8 * groups)
    return min(wanted, max(LEAST_CHUNK_ROWS, CHUNK_VALUES // rows.width)) if rows.width else wanted


def blocks(rows: Rows) -> Iterator[Rows]:
    """Parts that are short enough for all their covariates to be made at once."""
    width = 1 + len(rows.take(np.arange(0)).covariates())
    return rows.chunks(max(CHUNK_VALUES // width, 2000))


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
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
