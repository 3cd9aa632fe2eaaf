"""Cuts the arguments of a call into partitions that hold the same rows."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from ebci._inputs.origin import check_index
from ebci._inputs.reader import column_names
from ebci._inputs.tables import library_of

Arguments: TypeAlias = Mapping[str, Any]
Job: TypeAlias = Callable[[Arguments, Any], Any]
"""Takes the arguments cut to one partition, and that partition's pandas index."""


class _Columns(NamedTuple):
    """Stands for a frame or a series, which is these columns of the joined frame."""

    first: int
    names: list[Any]
    is_series: bool


class _Block(NamedTuple):
    """Stands for an array."""

    position: int


class Partitions:
    """Frames are joined into one, since Dask may otherwise regroup the partitions of each."""

    def __init__(self, arguments: Arguments) -> None:
        self._frames: list[tuple[str, Any]] = []
        self._arrays: list[tuple[str, Any]] = []
        if not any(map(dask.is_dask_collection, _flatten(arguments.values()))):
            raise TypeError(
                "ebci.dask needs a Dask data frame as data=, or Dask arrays or series. For rows "
                "in memory use ebci.fit or ebci.intervals."
            )
        self._has_data = arguments["data"] is not None
        self._template = {name: self._stand_in(value, name) for name, value in arguments.items()}
        self._joined: Any = _join(self._frames) if self._frames else None
        self._sizes: tuple[int, ...] = ()
        self._parts: list[tuple[Any, ...]] | None = None

    def sample(self) -> tuple[Arguments, Any]:
        """The arguments and the index, with no rows."""
        frame = None if self._joined is None else self._joined._meta
        blocks = [np.empty((0, *array.shape[1:]), array.dtype) for _, array in self._arrays]
        return _fill(self._template, frame, 0, *blocks)

    def tasks(self, job: Callable[..., Any], extras: Sequence[Any] | None = None) -> list[Any]:
        """`job` delayed on each partition, with that partition's entry of `extras` first."""
        # One copy of the job in the graph serves all the tasks.
        shared = dask.delayed(partial(_call_with, job, self._template), traverse=False)
        parts = self._cut()
        leading = [()] * len(parts) if extras is None else [(extra,) for extra in extras]
        run = dask.delayed(operator.call)
        return [run(shared, first, *part) for first, part in zip(leading, parts, strict=True)]

    def frame(self, job: Job, meta: Any) -> Any:
        """The lazy frame of `job` on each partition."""
        if not self._arrays:
            call = partial(_call, job, self._template)
            return self._joined.map_partitions(call, 0, meta=meta, enforce_metadata=False)
        tasks = self.tasks(job)
        divisions = None
        if self._joined is None:
            edges = [0, *accumulate(self._sizes)]
            divisions = (*edges[:-1], edges[-1] - 1) if all(self._sizes) else None
        elif self._joined.npartitions == len(tasks):
            divisions = self._joined.divisions
        return dd.from_delayed(tasks, meta=meta, divisions=divisions, verify_meta=False)

    def _stand_in(self, value: Any, name: str) -> Any:
        if isinstance(value, dd.Index):
            value = value.astype(object).values if value.dtype.kind == "O" else value.values
        if isinstance(value, dd.DataFrame | dd.Series):
            first = sum(len(_names(frame)) for _, frame in self._frames)
            self._frames.append((name, value))
            return _Columns(first, _names(value), value.ndim == 1)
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
        self._arrays.append((name, value))
        return _Block(len(self._arrays) - 1)

    def _cut(self) -> list[tuple[Any, ...]]:
        """For each partition: its frame, its first row's position, and its block of each array."""
        if self._parts is not None:
            return self._parts
        frames = None if self._joined is None else self._joined.to_delayed()
        if frames is not None and not self._arrays:
            self._parts = [(frame, 0) for frame in frames]
            return self._parts
        arrays = [(name, _with_known_chunks(array)) for name, array in self._arrays]
        if frames is None:
            leader, array = max(arrays, key=lambda each: each[1].numblocks[0])
            self._sizes = array.chunks[0]
        else:
            leader = self._frames[0][0]
            self._sizes = dask.compute(*map(dask.delayed(len), frames))
        blocks = []
        for name, array in arrays:
            if len(array) != sum(self._sizes):
                raise _unequal(name, len(array), leader, sum(self._sizes))
            blocks.append(array.rechunk((self._sizes, *array.shape[1:])).to_delayed().ravel())
        starts = [0, *accumulate(self._sizes)][:-1]
        self._parts = list(zip(frames or [None] * len(starts), starts, *blocks, strict=True))
        return self._parts


def _flatten(values: Iterable[Any]) -> Iterable[Any]:
    for value in values:
        yield from value if isinstance(value, list | tuple) else [value]


def _names(frame: Any) -> list[Any]:
    return [frame.name] if frame.ndim == 1 else list(frame.columns)


def _ends(frame: Any) -> tuple[Any, Any]:
    return frame.divisions[0], frame.divisions[-1]


def _with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _unequal(name: str, size: int, other: str, other_size: int) -> ValueError:
    return ValueError(
        f"{name} has length {size:,} but {other} has length {other_size:,}. Every input needs the "
        "same rows, and Dask frames and series also need the same partitions."
    )


def _join(frames: Sequence[tuple[str, Any]]) -> Any:
    leader_name, leader = frames[0]
    aligned = []
    for name, frame in frames:
        both_known = frame.known_divisions and leader.known_divisions
        if both_known and _ends(frame) == _ends(leader) and frame.divisions != leader.divisions:
            frame = frame.repartition(divisions=leader.divisions)
        if frame.npartitions != leader.npartitions:
            raise ValueError(
                f"{name} has {frame.npartitions} partitions but {leader_name} has "
                f"{leader.npartitions}, so their rows cannot be paired. Make them columns of one "
                "frame."
            )
        aligned.append(frame)
    side_by_side = partial(_side_by_side, [name for name, _ in frames])
    meta = side_by_side(*(frame._meta for frame in aligned))
    return dd.map_partitions(
        side_by_side, *aligned, meta=meta, enforce_metadata=False, align_dataframes=False
    )


def _side_by_side(names: Sequence[str], *parts: Any) -> Any:
    for name, part in zip(names, parts, strict=True):
        if len(part) != len(parts[0]):
            raise _unequal(
                f"A partition of {name}", len(part), f"that of {names[0]}", len(parts[0])
            )
        check_index(part.index, name, parts[0].index, names[0])
    return pd.concat(parts, axis=1, ignore_index=True)


def _call_with(
    job: Callable[..., Any], template: Arguments, first: Sequence[Any], *part: Any
) -> Any:
    return _call(partial(job, *first), template, *part)


def _call(job: Job, template: Arguments, *part: Any) -> Any:
    return job(*_fill(template, *part))


def _fill(template: Arguments, frame: Any, start: int, *blocks: Any) -> tuple[Arguments, Any]:
    def fill(value: Any) -> Any:
        if isinstance(value, _Block):
            return blocks[value.position]
        if isinstance(value, _Columns):
            if value.is_series:
                return frame[value.first].rename(value.names[0])
            columns = frame.iloc[:, value.first : value.first + len(value.names)]
            return columns.set_axis(value.names, axis=1)
        return list(map(fill, value)) if isinstance(value, list) else value

    index = pd.RangeIndex(start, start + len(blocks[0])) if frame is None else frame.index
    return {name: fill(value) for name, value in template.items()}, index
