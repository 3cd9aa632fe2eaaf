"""Terms that need Python to run them, such as splines or a user's own function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from ebci._inputs.coding import holds_labels
from ebci._inputs.factors import refuse_to_save
from ebci._inputs.reader import Reader
from ebci._inputs.tables import Columns, library_of
from ebci._utils.numeric import as_column
from ebci._utils.types import Column, Mask


@dataclass(frozen=True)
class _Module:
    """Stands for a module, since those do not pickle."""

    name: str


def run(code: str, names: Mapping[str, Any], state: dict[str, Any]) -> Any:
    """Evaluate with formulaic's functions in scope. They keep what they learn in `state`."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    names = {k: import_module(v.name) if isinstance(v, _Module) else v for k, v in names.items()}
    return stateful_eval(code, {**TRANSFORMS, **names}, None, state, None)


@dataclass(frozen=True, eq=False)
class Computed:
    """`variables` maps names in `code` to columns; `scope` has the other names that it uses."""

    name: str
    code: str
    variables: Mapping[str, str]
    scope: Mapping[str, Any]
    state: dict[str, Any] = field(default_factory=dict)
    parts: tuple[str, ...] = ("",)
    gives_labels: bool = False
    only_for: int | None = None
    """A digest of the fit's rows, if a row's value depends on the other rows."""

    @staticmethod
    def learn(
        name: str, code: str, variables: Mapping[str, str], scope: Mapping[str, Any], table: Columns
    ) -> "Computed":
        scope = {
            k: _Module(v.__name__) if isinstance(v, ModuleType) else v for k, v in scope.items()
        }
        term = Computed(name, code, variables, scope)
        frame, _ = term._complete_rows(table)
        parts = term._run(frame)
        gives_labels = len(parts) == 1 and holds_labels(*parts.values())
        digest = None if term._is_row_by_row(frame, parts) else _digest(frame)
        return replace(term, parts=tuple(parts), gives_labels=gives_labels, only_for=digest)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.variables.values())

    @property
    def width(self) -> int:
        return len(self.parts)

    def read(self, reader: Reader, table: Columns) -> tuple[list[Column], None]:
        return [reader.numbers(values, self.name) for values in self._values(table, False)], None

    def labels(self, reader: Reader, table: Columns) -> Any:
        return self._values(table, self.gives_labels)[0]

    def names(self, full: bool) -> list[str]:
        return [self.name + part for part in self.parts]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        return list(arrays)

    def to_json(self) -> NoReturn:
        refuse_to_save(self.name)

    def _values(self, table: Columns, labels: bool) -> list[Column]:
        frame, complete = self._complete_rows(table)
        if self.only_for is not None and self.only_for != _digest(frame):
            raise ValueError(
                f"The term {self.name} depends on all the rows at once, so on other rows it would "
                "mean something else. Use center() or scale(), or add it to the table as a column."
            )
        filled = [np.full(len(complete), np.nan, object if labels else float) for _ in self.parts]
        if len(frame):
            for column, part in zip(filled, self._run(frame).values(), strict=True):
                column[complete] = np.asarray(part) if labels else as_column(part, self.name)
        return filled

    def _complete_rows(self, table: Columns) -> tuple[Any, Mask]:
        """One missing value must not spoil a mean or a knot, so the code sees none."""
        import pandas

        columns = {variable: table[name] for variable, name in self.variables.items()}
        frame = pandas.DataFrame(
            {
                variable: column.array if library_of(column) == "pandas" else np.atleast_1d(column)
                for variable, column in columns.items()
            }
        )
        complete = frame.notna().all(axis=1).to_numpy()
        return frame[complete].reset_index(drop=True), complete

    def _run(self, frame: Any) -> dict[str, Any]:
        try:
            value = run(self.code, {**self.scope, **dict(frame.items())}, self.state)
        except Exception as error:
            raise ValueError(f"The term {self.name} failed: {error}") from error
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, Mapping) or hasattr(value, "columns"):
            parts = {f"[{key}]": part for key, part in value.items() if str(key)[:2] != "__"}
        elif np.ndim(value) == 2:
            parts = {f"[{at}]": part for at, part in enumerate(np.asarray(value).T, 1)}
        else:
            parts = {"": value}
        if any(np.shape(part) != (len(frame),) for part in parts.values()):
            raise ValueError(f"The term {self.name} must give one value for each row")
        return parts

    def _is_row_by_row(self, frame: Any, parts: dict[str, Any]) -> bool:
        for rows in (slice(len(frame) // 2, None), slice(1)):
            try:
                again = self._run(frame.iloc[rows].reset_index(drop=True))
            except ValueError:
                return False
            if again.keys() != parts.keys() or not all(
                _same(np.asarray(again[key]), np.asarray(parts[key])[rows]) for key in parts
            ):
                return False
        return True


def _same(first: Column, second: Column) -> bool:
    if first.dtype.kind == second.dtype.kind == "f":
        return bool(np.allclose(first, second, 1e-9, 1e-12, equal_nan=True))
    return bool(np.all(first.astype(str) == second.astype(str)))


def _digest(frame: Any) -> int:
    from pandas.util import hash_pandas_object

    return int(hash_pandas_object(frame).sum())
