"""The passes of a fit, as Dask graphs."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask

from ebci._base.passes import MemorySource, Sums
from ebci._inputs import Layout, Origin, Request, bind
from ebci._utils.rows import InvalidRowError, Rows
from ebci.dask._partitions import Arguments, Partitions

_FAN_IN = 8
_NOT_ROLES = ("X", "data", "by", "selected")


def roles_of(arguments: Arguments) -> dict[str, Any]:
    return {role: value for role, value in arguments.items() if role not in _NOT_ROLES}


def bind_part(layout: Layout, arguments: Arguments) -> tuple[Rows, Origin]:
    values, data, by = roles_of(arguments), arguments["data"], arguments["by"]
    return bind(layout, values, arguments["X"], data=data, by=by)


def add_up(tasks: Sequence[Any]) -> Any:
    """The sum of the tasks that are not None, in order. Only the total comes to the client."""
    add = dask.delayed(_add)
    while len(tasks) > 1:
        tasks = [add(*tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
    (total,) = dask.compute(tasks[0])
    if isinstance(total, _Refusal):
        raise total.error
    return total


class _Refusal:
    """An invalid row travels as a value, so that the first one wins and not the quickest."""

    def __init__(self, error: InvalidRowError) -> None:
        self.error = error


def _add(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    refusal = next((part for part in present if isinstance(part, _Refusal)), None)
    return refusal or (reduce(operator.add, present) if present else None)


class _Census:
    """The size of each partition, and the layout of those that have rows."""

    def __init__(self, sizes: list[int], layout: Layout | None) -> None:
        self.sizes = sizes
        self.layout = layout

    def __add__(self, other: "_Census") -> "_Census":
        return _Census(self.sizes + other.sizes, _add(self.layout, other.layout))


def _census(make_request: Callable[..., Request], arguments: Arguments, index: Any) -> _Census:
    if not len(index):
        return _Census([0], None)
    request = make_request(roles_of(arguments), arguments["X"], by=arguments["by"])
    return _Census([len(index)], request.layout_of(arguments["data"]))


class DaskSource:
    """Each pass computes the partitions anew, so no rows stay in memory between passes."""

    def __init__(
        self, partitions: Partitions, make_request: Callable[..., Request], workers: int
    ) -> None:
        census = add_up(partitions.tasks(partial(_census, make_request)))
        if census.layout is None:
            raise ValueError("There are no rows to fit: every partition is empty")
        self.layout: Layout = census.layout
        self.layout.check_whole()
        self._partitions = partitions
        self._starts = [0, *accumulate(census.sizes)][:-1]
        self._workers = workers

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        job = partial(_total, summarise, self.layout, self._workers)
        total: Sums = add_up(self._partitions.tasks(job, self._starts))
        return total


def _total(
    summarise: Callable[[Rows], Any],
    layout: Layout,
    workers: int,
    start: int,
    arguments: Arguments,
    index: Any,
) -> Any:
    if not len(index):
        return None
    rows, _ = bind_part(layout, arguments)
    rows.start = start
    source = MemorySource(rows, layout.group_count, workers)
    try:
        return source.total(summarise)
    except InvalidRowError as error:
        return _Refusal(error)
