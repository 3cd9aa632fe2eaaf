"""Cuts the arguments of a call into partitions that hold the same rows."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from ebci._base.model import Inputs
from ebci._inputs.origin import check_index
from ebci._inputs.reader import column_names
from ebci._inputs.tables import library_of
from ebci._utils.rows import Values


class Part(NamedTuple):
    """The arguments of a call, cut to one partition, with its pandas index and its number."""

    arguments: Mapping[str, Any]
    pandas_index: Any
    number: int

    def roles(self) -> dict[str, Any]:
        return {role: value for role, value in self.arguments.items() if role in Values._fields}

    def inputs(self) -> Inputs:
        X, data, by = map(self.arguments.get, ("X", "data", "by"))
        return Inputs(Values(**self.roles()), X, data, by)


class _Slot(NamedTuple):
    """Stands for a partition's piece of a frame or series, or else of an array."""

    is_frame: bool
    position: int


class Partitions:
    """The arguments by name, among which are Dask frames, series or arrays."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        lists = (v if isinstance(v, list | tuple) else [v] for v in arguments.values())
        if not any(dask.is_dask_collection(value) for each in lists for value in each):
            raise TypeError(
                "ebci.dask needs a Dask data frame as data=, or Dask arrays or series. For rows "
                "in memory use ebci.fit or ebci.intervals."
            )
        self._frames: list[tuple[str, Any]] = []
        self._arrays: list[tuple[str, Any]] = []
        self._has_data = arguments["data"] is not None
        template = {name: self._stand_in(value, name) for name, value in arguments.items()}
        self._run = partial(_run, template, [name for name, _ in self._frames])

    def empty(self) -> Part:
        """A partition of no rows, which has the types of the others."""
        frames = tuple(frame._meta for _, frame in self._frames)
        blocks = [np.empty((0, *array.shape[1:]), array.dtype) for _, array in self._arrays]
        return self._run(lambda part: part, 0, 0, frames, *blocks)  # type: ignore[no-any-return]

    def tasks(self, job: Callable[[Part], Any]) -> list[Any]:
        """One delayed call of `job` for each partition."""
        run = dask.delayed(partial(self._run, job), pure=False, traverse=False)
        return [run(number, *pieces) for number, pieces in enumerate(self._pieces)]

    def frame(self, job: Callable[[Part], Any], meta: Any) -> Any:
        """The lazy frame of `job` on each partition."""
        if not self._arrays:
            run = partial(self._run, job, 0, 0)
            return self._joined.map_partitions(run, meta=meta, enforce_metadata=False)
        tasks, divisions = self.tasks(job), None
        if not self._frames and all(self.sizes):
            divisions = (0, *accumulate(self.sizes[:-1]), sum(self.sizes) - 1)
        elif self._frames and self._joined.npartitions == len(tasks):
            divisions = self._joined.divisions
        return dd.from_delayed(tasks, meta=meta, divisions=divisions, verify_meta=False)

    def _stand_in(self, value: Any, name: str) -> Any:
        """The argument itself if every partition gets it whole, and otherwise a slot for it."""
        if isinstance(value, dd.Index):
            value = value.astype(object).values if value.dtype.kind == "O" else value.values
        if isinstance(value, dd.DataFrame | dd.Series):
            aligned = _aligned(name, value, *self._frames[0]) if self._frames else value
            self._frames.append((name, aligned))
            return _Slot(True, len(self._frames) - 1)
        if isinstance(value, list | tuple):
            if name == "by" and any(hasattr(each, "shape") and each.shape for each in value):
                return [self._stand_in(each, name) for each in value]
            if any(map(dask.is_dask_collection, value)):
                raise TypeError(f"{name} must be one Dask array or frame, not a list of them")
            if not value or (column_names(value) and (self._has_data or name != "by")):
                return value
            value = np.array(value, object)
        if name == "data" and value is not None:
            raise TypeError("data must be a Dask data frame, such as dask.dataframe.from_pandas(t)")
        if library_of(value) == "pandas" and hasattr(value, "index"):
            raise TypeError(f"{name} is in memory: convert it with dask.dataframe.from_pandas")
        if dask.is_dask_collection(value) and not getattr(value, "ndim", 0):
            return value.compute()
        if np.ndim(value) == 0 or column_names(value):
            return value
        if not dask.is_dask_collection(value):
            value = da.from_array(np.asanyarray(value), chunks=-1, asarray=False, name=False)
        elif np.isnan(value.shape).any():
            value = value.copy().compute_chunk_sizes()
        self._arrays.append((name, value))
        return _Slot(False, len(self._arrays) - 1)

    @cached_property
    def _joined(self) -> Any:
        """Several frames become one whose partitions are tuples, or Dask might regroup each."""
        first, *others = (frame for _, frame in self._frames)
        options = {"meta": first._meta, "enforce_metadata": False, "align_dataframes": False}
        return dd.map_partitions(_as_tuple, first, *others, **options) if others else first

    @cached_property
    def _delayed_frames(self) -> list[Any]:
        return self._joined.to_delayed() if self._frames else [()] * len(self.sizes)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The rows in each partition. For frames, finding them takes a pass."""
        if self._frames:
            return tuple(dask.compute(*map(dask.delayed(_length), self._delayed_frames)))
        return tuple(max((array.chunks[0] for _, array in self._arrays), key=len))

    @cached_property
    def _pieces(self) -> list[tuple[Any, ...]]:
        """For each partition: its first row's position, its frames, and its array blocks."""
        blocks = []
        for name, array in self._arrays:
            if len(array) != sum(self.sizes):
                longest = max(self._arrays, key=lambda each: each[1].numblocks[0])
                leader = (self._frames or [longest])[0][0]
                raise _unequal(name, len(array), leader, sum(self.sizes))
            blocks.append(array.rechunk((self.sizes, *array.shape[1:])).to_delayed().ravel())
        frames = self._delayed_frames
        starts = [0] * len(frames) if self._frames else [0, *accumulate(self.sizes[:-1])]
        return list(zip(starts, frames, *blocks, strict=True))


def _aligned(name: str, frame: Any, leader_name: str, leader: Any) -> Any:
    """The frame, in the partitions of the leader."""
    ours, theirs = frame.divisions, leader.divisions
    if frame.known_divisions and ours != theirs and (ours[0], ours[-1]) == (theirs[0], theirs[-1]):
        frame = frame.repartition(divisions=theirs)
    if frame.npartitions != leader.npartitions:
        raise ValueError(
            f"{name} has {frame.npartitions} partitions but {leader_name} has "
            f"{leader.npartitions}, so their rows cannot be paired. Make them columns of one frame."
        )
    return frame


def _as_tuple(*frames: Any) -> tuple[Any, ...]:
    return frames


def _length(frames: Any) -> int:
    return len(frames[0] if isinstance(frames, tuple) else frames)


def _unequal(name: str, size: int, other: str, other_size: int) -> ValueError:
    return ValueError(
        f"{name} has length {size:,} but {other} has length {other_size:,}. Every input needs the "
        "same rows, and Dask frames and series also need the same partitions."
    )


def _run(
    template: Mapping[str, Any],
    names: list[str],
    job: Callable[[Part], Any],
    number: int,
    start: int,
    frames: Any,
    *blocks: Any,
) -> Any:
    """Put one partition's pieces in the slots of `template`, and call `job`."""
    frames = frames if isinstance(frames, tuple) else (frames,)
    index = frames[0].index if frames else pd.RangeIndex(start, start + len(blocks[0]))
    for name, frame in zip(names, frames, strict=True):
        if len(frame) != len(index):
            raise _unequal(f"A partition of {name}", len(frame), f"that of {names[0]}", len(index))
        check_index(frame.index, name, index, names[0])

    def fill(value: Any) -> Any:
        if isinstance(value, _Slot):
            return (frames if value.is_frame else blocks)[value.position]
        return list(map(fill, value)) if isinstance(value, list) else value

    return job(Part({name: fill(value) for name, value in template.items()}, index, number))
