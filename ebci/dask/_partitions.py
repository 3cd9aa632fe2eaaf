"""Cuts the arguments of a call into partitions that hold the same rows, and runs jobs on them."""

import operator
from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from ebci._inputs.reader import column_names

_FAN_IN = 16


class Part(NamedTuple):
    """The arguments of a call, cut to one partition, with its pandas index and its number."""

    roles: dict[str, Any]
    X: Any
    data: Any
    by: Any
    selected: Any
    pandas_index: Any
    number: int


class Partitions:
    """Of the frame `data`, Dask reads only `columns` and those that the other arguments name."""

    def __init__(self, arguments: dict[str, Any], data: Any, columns: Iterable[str]) -> None:
        arguments, by = {"data": data, **arguments}, arguments["by"]
        if isinstance(by, list | tuple) and any(getattr(each, "ndim", 0) for each in by):
            arguments |= {"by": None} | {f"by[{at}]": each for at, each in enumerate(by)}
        is_lazy = data is None and any(map(dask.is_dask_collection, arguments.values()))
        if isinstance(data, dd.DataFrame):
            named = {*columns}.union(*(column_names(each) or () for each in arguments.values()))
            arguments["data"] = data[[column for column in data.columns if str(column) in named]]
        elif not is_lazy:
            raise TypeError(
                "ebci.dask needs Dask arrays or series, or as data= a Dask data frame, as from "
                "dask.dataframe.from_pandas. For rows in memory use ebci.fit or ebci.intervals."
            )
        self._meta = None if data is None else data._meta
        self._frames: dict[str, Any] = {}
        self._arrays: dict[str, Any] = {}
        whole = {name: self._divide(name, value) for name, value in arguments.items()}
        self._run = partial(_run, whole, [*self._frames, *self._arrays])

    def empty(self) -> Part:
        """A partition of no rows, on which a job shows its types and any mistake in the call."""
        frames = tuple(frame._meta for frame in self._frames.values())
        blocks = [np.empty((0, *array.shape[1:]), array.dtype) for array in self._arrays.values()]
        part: Part = self._run(lambda part: part, 0, 0, frames, *blocks)
        return part._replace(data=self._meta)

    def total(self, job: Callable[[Part], Any]) -> Any:
        """The sum of `job` over the partitions with rows, in order; None if there are none."""
        tasks, add = self._tasks(partial(_unless_empty, job)), dask.delayed(_add)
        while len(tasks) > _FAN_IN:  # so that few sums come to the client
            tasks = [add(*tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
        return _add(*dask.compute(*tasks))

    def frame(self, job: Callable[[Part], Any]) -> Any:
        """The lazy frame of `job` on each partition."""
        meta = job(self.empty())
        if not self._arrays:
            run = partial(self._run, job, 0, 0)
            return self._joined.map_partitions(run, meta=meta, enforce_metadata=False)
        tasks, divisions = self._tasks(job), None
        if not self._frames and all(self.sizes):
            divisions = (0, *accumulate(self.sizes[:-1]), sum(self.sizes) - 1)
        elif self._frames and self._joined.npartitions == len(tasks):
            divisions = self._joined.divisions
        return dd.from_delayed(tasks, meta=meta, divisions=divisions, verify_meta=False)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The rows in each partition. For frames, finding them takes a pass."""
        if self._frames:
            return tuple(dask.compute(*map(dask.delayed(_length), self._delayed_frames)))
        return tuple(max((array.chunks[0] for array in self._arrays.values()), key=len))

    def _divide(self, name: str, value: Any) -> Any:
        """Put an argument among the frames or the arrays, or return it if all get it whole."""
        if isinstance(value, dd.Index):
            value = value.astype(object).values if value.dtype.kind == "O" else value.values
        if isinstance(value, list | tuple):
            if any(map(dask.is_dask_collection, value)):
                raise TypeError(f"{name} must be one Dask array or frame, not a list of them")
            if not value or (column_names(value) and (self._meta is not None or name != "by")):
                return value
            value = np.array(value, object)
        if isinstance(value, pd.DataFrame | pd.Series):
            raise TypeError(f"{name} is in memory: convert it with dask.dataframe.from_pandas")
        if isinstance(value, dd.DataFrame | dd.Series):
            self._frames[name] = self._aligned(name, value) if self._frames else value
        elif not np.ndim(value) or column_names(value):
            return value.compute() if dask.is_dask_collection(value) else value
        elif not dask.is_dask_collection(value):
            self._arrays[name] = da.from_array(np.asanyarray(value), -1, name=False, asarray=False)
        else:
            is_unsized = np.isnan(value.shape).any()
            self._arrays[name] = value.copy().compute_chunk_sizes() if is_unsized else value
        return None

    def _aligned(self, name: str, frame: Any) -> Any:
        """The frame, in the partitions of the first."""
        first_name, first = next(iter(self._frames.items()))
        ours, theirs = frame.divisions, first.divisions
        if frame.known_divisions and (ours[0], ours[-1]) == (theirs[0], theirs[-1]):
            frame = frame if ours == theirs else frame.repartition(divisions=theirs)
        if frame.npartitions != first.npartitions:
            raise ValueError(
                f"{name} has {frame.npartitions} partitions but {first_name} has "
                f"{first.npartitions}, so their rows cannot be paired. Put them in one frame."
            )
        return frame

    def _tasks(self, job: Callable[[Part], Any]) -> list[Any]:
        run = dask.delayed(partial(self._run, job), pure=False, traverse=False)
        return [run(number, *pieces) for number, pieces in enumerate(self._pieces)]

    @cached_property
    def _joined(self) -> Any:
        """Several frames become one whose partitions are tuples, or Dask might regroup each."""
        first, *others = self._frames.values()
        options = {"meta": first._meta, "enforce_metadata": False, "align_dataframes": False}
        return dd.map_partitions(lambda *each: each, first, *others, **options) if others else first

    @cached_property
    def _delayed_frames(self) -> list[Any]:
        return self._joined.to_delayed() if self._frames else [()] * len(self.sizes)

    @cached_property
    def _pieces(self) -> list[tuple[Any, ...]]:
        """For each partition: its first row's position, its frames, and its array blocks."""
        frames, blocks = self._delayed_frames, []
        for name, array in self._arrays.items():
            if len(array) != (size := sum(self.sizes)):
                raise ValueError(f"{name} has length {len(array):,}, but others have {size:,} rows")
            blocks.append(array.rechunk((self.sizes, *array.shape[1:])).to_delayed().ravel())
        starts = [0] * len(frames) if self._frames else [0, *accumulate(self.sizes[:-1])]
        return list(zip(starts, frames, *blocks, strict=True))


def _run(
    whole: Any, names: list[str], job: Any, number: int, start: int, frames: Any, *blocks: Any
) -> Any:
    """Call `job` on the arguments that are `whole`, and one partition's pieces of the others."""
    frames = frames if isinstance(frames, tuple) else (frames,)
    if len(lengths := {len(frame) for frame in frames}) > 1:
        raise ValueError(
            f"A partition has {min(lengths):,} rows in one Dask frame or series and "
            f"{max(lengths):,} in another, so their rows cannot be paired. Put them in one frame."
        )
    given = whole | dict(zip(names, (*frames, *blocks), strict=True))
    X, data, by, selected = (given.pop(name, None) for name in ("X", "data", "by", "selected"))
    by = [given.pop(name) for name in list(given) if name.startswith("by[")] or by
    index = frames[0].index if frames else pd.RangeIndex(start, start + len(blocks[0]))
    return job(Part(given, X, data, by, selected, index, number))


def _length(frames: Any) -> int:
    return len(frames[0] if isinstance(frames, tuple) else frames)


def _unless_empty(job: Callable[[Part], Any], part: Part) -> Any:
    return job(part) if len(part.pandas_index) else None


def _add(*sums: Any) -> Any:
    present = [each for each in sums if each is not None]
    return reduce(operator.add, present) if present else None
