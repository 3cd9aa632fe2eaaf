"""The passes of a fit, as Dask graphs of one task a partition."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import dask

from ebci._base.passes import MemorySource, Sums
from ebci._inputs import Layout, Request, bind
from ebci._utils.rows import InvalidRowError, Rows
from ebci.dask._partitions import Part, Partitions

_FAN_IN = 16
_STRIDE = 1 << 40
"""Partition i numbers its rows from i times this, which spares a pass to count them."""


def add_up(partitions: Partitions, job: Callable[[Part], Any]) -> Any:
    """The sum of `job` over the partitions with rows, in order. Few sums come to the client."""
    tasks, add = partitions.tasks(partial(_unless_empty, job)), dask.delayed(_add)
    while len(tasks) > _FAN_IN:
        tasks = [add(*tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
    return _add(*dask.compute(*tasks))


def _unless_empty(job: Callable[[Part], Any], part: Part) -> Any:
    return job(part) if len(part.pandas_index) else None


def _add(*sums: Any) -> Any:
    present = [each for each in sums if each is not None]
    return reduce(operator.add, present) if present else None


class DaskSource:
    """Each pass computes the partitions anew, so no rows stay in memory between passes."""

    def __init__(
        self, partitions: Partitions, make_request: Callable[..., Request], workers: int
    ) -> None:
        self._partitions, self._workers = partitions, workers
        self.layout = _layout_of(make_request, partitions.empty())
        if self.layout.has_labels:
            self.layout = self._add_up(partial(_layout_of, make_request))
        self.layout.check_whole()

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        total: Sums = self._add_up(partial(_total, summarise, self.layout, self._workers))
        return total

    def _add_up(self, job: Callable[[Part], Any]) -> Any:
        if (total := add_up(self._partitions, job)) is None:
            raise ValueError("There are no rows to fit: every partition is empty")
        return total

    @contextmanager
    def numbering_rows(self) -> Iterator[None]:
        """Give an invalid row its position in the whole input."""
        try:
            yield
        except InvalidRowError as error:
            number, row = divmod(error.row, _STRIDE)
            row += sum(self._partitions.sizes[:number])
            raise InvalidRowError(error.column, row, error.value, error.rule) from None


def _layout_of(make_request: Callable[..., Request], part: Part) -> Layout:
    _, X, data, by, _ = part.inputs()
    return make_request(part.roles(), X, by=by).layout_of(data)


def _total(summarise: Callable[[Rows], Sums], layout: Layout, workers: int, part: Part) -> Sums:
    _, X, data, by, _ = part.inputs()
    rows, _ = bind(layout, part.roles(), X, data=data, by=by)
    rows.start = part.number * _STRIDE
    return MemorySource(rows, layout.group_count, workers).total(summarise)
