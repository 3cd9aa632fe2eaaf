"""Terms that need Python to run them, such as splines or a user's own function."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from hashlib import sha256
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval, stateful_transform
from pandas.util import hash_pandas_object

from ebci._inputs.coding import holds_labels
from ebci._inputs.expressions import dotted, unquote
from ebci._inputs.labels import as_cells
from ebci._inputs.reader import Reader
from ebci._inputs.tables import Columns
from ebci._utils.numeric import as_array, as_column
from ebci._utils.types import Column

_POWERS = re.compile(r"\*\*|\b(poly|power|square)\(")
_NEEDS_GAPS = re.compile(
    r"\b(lag|shift|diff|rolling|ewm|pct_change|fillna|[bf]fill|(is|not)(nan?|null)|nan_to_num)\("
)
_MAKES_MISSING = re.compile(r"(?i)\b(nan?|map|where|mask|cut)\b")
_OPERATIONS = ("abs", "between", "clip", "fillna", "isna", "notna", "round")
_LOOKUPS = ("apply", "astype", "isin", "map", "replace")
_WHOLE_COLUMN = re.compile(r"method=|by_row=|apply\(['\[]")  # options that make those use all rows
_NUMPY = (np.round, np.around, np.digitize, np.isin, np.interp, np.nan_to_num, np.float64)


@stateful_transform  # type: ignore[untyped-decorator]
def _open_spline(*arguments: Any, _state: dict[str, Any], **options: Any) -> Any:
    """`bs`, but NaN outside its range, where that would fail for all rows at once."""
    if options.get("extrapolation", "raise") == "raise" and options.get("degree") != 0:
        options["extrapolation"] = "na"  # steps, of degree 0, would give 0 there
    return TRANSFORMS["bs"](*arguments, _state=_state, **options)


def run(code: str, names: Mapping[str, Any], state: dict[str, Any]) -> Any:
    """Evaluate with formulaic's functions in scope. They keep what they learn in `state`."""
    scope = {**TRANSFORMS, "bs": _open_spline, **names}
    try:
        with np.errstate(all="ignore"):
            return stateful_eval(code, scope, None, state, None)
    except Exception as error:
        raise ValueError(f"The term {unquote(code)} failed: {error}") from error


class Computed:
    """A term that formulaic evaluates, with the state that it learnt from the fit's table.

    `variables` are the names in `tree` that are columns; `scope` has the others that it uses.
    """

    def __init__(
        self, tree: ast.expr, variables: Sequence[str], scope: Mapping[str, Any], reader: Reader
    ) -> None:
        text = ast.unparse(tree)
        self.name, self.columns = unquote(text), tuple(map(unquote, variables))
        self._variables, self._code = variables, text
        # Modules do not pickle.
        self._modules = {k: v.__name__ for k, v in scope.items() if isinstance(v, ModuleType)}
        self._scope = {k: v for k, v in scope.items() if k not in self._modules}
        self._state: dict[str, Any] = {}
        # A missing value must not spoil a mean, but a lag or a term that fills gaps must see it.
        self._sees_gaps = bool(_NEEDS_GAPS.search(text))
        self._may_be_missing = self._sees_gaps or bool(_MAKES_MISSING.search(text))
        frame = self._frame(reader, reader.table)
        # Whole numbers get one type in every table, and are widened so that they do not overflow.
        whole = "float64" if _POWERS.search(text) else "int64"
        kinds = {"i": whole, "u": whole, "f": "float64", "b": "bool"}
        self._types = {k: kinds[v.dtype.kind] for k, v in frame.items() if v.dtype.kind in kinds}
        self._only_for = None if _is_row_wise(tree, variables, scope) else _digest(frame)
        parts, metadata = self._run(frame[self._usable(frame)[0]])
        if len(frame.dropna()) and any(np.all(pandas.isna(part)) for part in parts.values()):
            raise ValueError(
                f"The term {self.name} is undefined in every row. One value such as log(0) inside "
                "it can cause that, or a column that is constant."
            )
        self._parts, self.width = tuple(parts), len(parts)
        self.gives_labels = getattr(metadata, "encoder", None) is not None or (
            len(parts) == 1 and holds_labels(*parts.values())
        )
        self.spans_intercept = len(parts) > 1 and getattr(metadata, "spans_intercept", False)

    def names(self, full: bool) -> list[str]:
        return [self.name + part for part in self._parts[not full :]]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        return list(arrays[not full :])

    def read(self, reader: Reader, table: Columns) -> list[Column]:
        frame = self._frame(reader, table)
        if self._only_for is not None and self._only_for != _digest(frame):
            raise ValueError(
                f"The term {self.name} is not known to work row by row. If it depends on all the "
                "rows, it would mean something else on new ones. Add it to the table as a column, "
                "use center() or scale(), or apply your own function as in I(x.map(f))."
            )
        usable, complete = self._usable(frame)
        parts = self._run(frame[usable])[0] if usable.any() else dict.fromkeys(self._parts, ())
        if tuple(parts) != self._parts:
            raise ValueError(f"The term {self.name} gives other columns than it did in the fit")
        if self.gives_labels:
            labels = pandas.Series(*parts.values()).set_axis(np.flatnonzero(usable))
            return [labels.reindex(range(len(frame))).array]
        filled = np.full((self.width, len(frame)), np.nan)
        filled[:, usable] = [as_column(part, self.name) for part in parts.values()]
        # As in `evaluate`, an undefined value is invalid and must not pass for missing.
        filled[np.isnan(filled) & complete & ~(usable & self._may_be_missing)] = -np.inf
        return list(filled)

    def _frame(self, reader: Reader, table: Columns) -> Any:
        columns = [_for_pandas(reader.check_rows(table[name], name)) for name in self.columns]
        named = zip(self._variables, map(reader.stretch, columns), strict=True)
        return pandas.DataFrame(dict(named))

    def _usable(self, frame: Any) -> tuple[Column, Column]:
        """The rows that the code sees, and those with no missing value."""
        complete = frame.notna().all(axis=1).to_numpy()
        floats = frame.select_dtypes("floating").to_numpy(float, na_value=np.nan)
        finite = ~np.isinf(floats).any(axis=1)
        return (complete & finite) | self._sees_gaps, complete

    def _run(self, frame: Any) -> tuple[dict[str, Any], Any]:
        """The term's columns by their suffixes, and what formulaic says about them."""
        columns = {name: _as_type(each, self._types.get(name)) for name, each in frame.items()}
        modules = {name: import_module(module) for name, module in self._modules.items()}
        result = run(self._code, self._scope | modules | columns, self._state)
        value = getattr(result, "__wrapped__", result)
        if hasattr(value, "iloc") and not value.index.equals(frame.index):
            raise ValueError(f"The term {self.name} must keep the rows in their order")
        if isinstance(value, Mapping) or hasattr(value, "columns"):
            parts = {f"[{key}]": part for key, part in value.items() if str(key)[:2] != "__"}
        elif getattr(value, "ndim", 1) == 2:
            parts = {f"[{at}]": part for at, part in enumerate(np.asarray(value).T, 1)}
        else:
            parts = {"": as_cells(value) if isinstance(value, list) else value}
        if not parts or any(getattr(part, "shape", ()) != (len(frame),) for part in parts.values()):
            raise ValueError(f"The term {self.name} must give one value for each row")
        return parts, getattr(result, "__formulaic_metadata__", None)


def _for_pandas(column: Any) -> Any:
    if hasattr(column, "iloc"):
        return column.astype(object) if "string" in str(column.dtype) else column
    if hasattr(column, "chunks") or getattr(getattr(column, "dtype", None), "time_zone", None):
        return column.to_pandas(date_as_object=False).array
    return np.atleast_1d(as_array(column))


def _as_type(column: Any, kind: str | None) -> Any:
    """The column in the type that the fit saw, if that loses nothing."""
    with suppress(ValueError, TypeError):
        if kind and (kind == "float64" or (column.astype(kind) == column).all()):
            return column.astype(kind)
    return column


def _digest(frame: Any) -> bytes:
    return sha256(hash_pandas_object(frame, index=False).to_numpy().tobytes()).digest()


def _is_row_wise(tree: ast.expr, columns: Collection[str], scope: Mapping[str, Any]) -> bool:
    """Whether a row's value is known to depend only on that row and on stored state.

    This goes by the syntax, since trying a term out on some rows cannot show it.
    """
    names, text = {**TRANSFORMS, **scope}, ast.unparse(tree)

    def value_of(node: ast.AST) -> Any:
        root, *path = (dotted(node) or "").split(".")
        start = None if root in columns else names.get(root)
        return reduce(lambda owner, name: getattr(owner, name, None), path, start)

    def is_option(node: ast.AST) -> bool:
        return not any(dotted(each) in columns for each in ast.walk(node))

    def is_accessor(node: ast.AST) -> bool:
        return isinstance(node, ast.Attribute) and node.attr in ("dt", "str") and by_row(node.value)

    def call_by_row(call: ast.Call) -> bool:
        function, arguments = call.func, [*call.args, *(each.value for each in call.keywords)]
        target, (first, *options) = value_of(function), arguments or [function]
        if isinstance(function, ast.Attribute) and not is_option(function):
            if function.attr in _OPERATIONS and by_row(function.value):
                return all(map(by_row, arguments))
            known = by_row(function) or (function.attr in _LOOKUPS and by_row(function.value))
            return known and all(map(is_option, arguments))
        if isinstance(target, np.ufunc) or target in (np.where, np.clip, TRANSFORMS["I"]):
            return not getattr(target, "signature", None) and all(map(by_row, arguments))
        if target is pandas.cut and options:  # a number of bins would be spread over the rows
            bins = options[0]
            known = isinstance(bins, ast.List | ast.Tuple) or np.ndim(value_of(bins)) > 0
        elif hasattr(target, "__is_stateful_transform__"):
            known = text.count(ast.unparse(call)) == 1  # formulaic keeps no state for a repeat
        else:
            known = target in (*_NUMPY, TRANSFORMS["C"], TRANSFORMS["hashed"])
        return known and by_row(first) and all(map(is_option, options))

    def by_row(node: ast.AST) -> bool:
        match node:
            case ast.UnaryOp(operand=operand):
                return by_row(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                whole = isinstance(op, ast.MatMult | ast.In | ast.NotIn)
                return not whole and by_row(left) and by_row(right)
            case ast.Call():
                return call_by_row(node)
            case ast.Attribute(owner, part) | ast.Subscript(owner, part) if is_accessor(owner):
                return part not in ("cat", "get_dummies")
        is_constant = isinstance(node, ast.Constant) or np.isscalar(value_of(node))
        return is_constant or dotted(node) in columns

    return by_row(tree) and not _WHOLE_COLUMN.search(text)
