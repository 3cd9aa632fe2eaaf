"""Recognises the terms that mean the same on new rows. Trying a term out cannot show that."""

import ast
import re
from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas
from formulaic.transforms import TRANSFORMS

from ebci._inputs.expressions import dotted

_OPERATIONS = ("abs", "between", "clip", "fillna", "isna", "notna", "round")
_LOOKUPS = ("apply", "astype", "isin", "map", "replace")
_WHOLE_COLUMN = re.compile(r"method=|by_row=|apply\(['\[]")  # options that make those use all rows
_NUMPY = (np.round, np.around, np.digitize, np.isin, np.interp, np.nan_to_num, np.float64)


def is_row_wise(tree: ast.expr, columns: Collection[str], scope: Mapping[str, Any]) -> bool:
    """Whether a row's value is known to depend only on that row and on stored state."""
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
