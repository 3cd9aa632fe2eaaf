"""Saved models: versioned JSON that holds only data."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ebci._inputs import Layout, schema
from ebci._utils.atomic import atomic_write
from ebci._version import __version__

FORMAT = 2
_KIND = "ebci model"
_DTYPES = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}
_SPREAD_DEPTH = 3


def write(
    path: str | os.PathLike[str], family: str, layout: Layout, state: Mapping[str, Any]
) -> None:
    """Save a model. `state` holds text, numbers, None, arrays, and dictionaries of those."""
    content = {"family": family, "columns": schema.write(layout), "parameters": _encode(state)}
    header = {"kind": _KIND, "format": FORMAT, "written_by": f"ebci {__version__}"}
    text = _render({**header, **content, "sha256": _checksum(content)})
    with atomic_write(path) as stream:
        stream.write(f"{text}\n".encode())


def read(path: str | os.PathLike[str]) -> tuple[str, Layout, dict[str, Any], int]:
    """The family, layout and state that `write` was given, and the file's format."""
    name = os.fspath(path)
    document = _read_document(name)
    version = document.get("format")
    if type(version) is int and version > FORMAT:
        raise ValueError(
            f"{name} has model format {version}, from a newer version of ebci; this one "
            f"({__version__}) reads formats up to {FORMAT}. Upgrade ebci to load it."
        )
    try:
        if type(version) is not int or version < 1:
            raise ValueError(f"there is no format {version!r}")
        content = {key: document[key] for key in ("family", "columns", "parameters")}
        if document["sha256"] != _checksum(content):
            raise ValueError("its contents do not match its checksum")
        state = dict(_decode(content["parameters"]))
        return str(content["family"]), schema.read(content["columns"], version), state, version
    except KeyError as error:
        raise damaged(name, f"it lacks {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise damaged(name, str(error)) from None


def damaged(path: str | os.PathLike[str], cause: str) -> ValueError:
    return ValueError(
        f"The model file {os.fspath(path)} is damaged or was edited ({cause}). Restore it from a "
        "copy, or fit and save the model again."
    )


def _read_document(name: str) -> dict[str, Any]:
    foreign = ValueError(
        f"{name} is not an ebci model file. Pass the JSON file that model.save() or `ebci fit` "
        "wrote."
    )
    with open(os.path.expanduser(name), "rb") as stream:
        start = stream.read(4096)
        if not start:
            raise damaged(name, "it is empty")
        if b"{" not in start:  # a large data file passed by mistake is not read to its end
            raise foreign
        try:
            document = json.loads(start + stream.read())
        except (ValueError, RecursionError) as error:
            if _KIND.encode() in start:
                raise damaged(name, f"it is not valid JSON: {error}") from None
            raise foreign from None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise foreign
    return document


def _checksum(content: Mapping[str, Any]) -> str:
    """Of the values and not the bytes, so that other line ends or indentation do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _render(value: Any, depth: int = 0) -> str:
    """JSON with a line for each entry of the outer objects, and long lists kept on theirs."""
    if not isinstance(value, dict) or not value or "dtype" in value or depth == _SPREAD_DEPTH:
        return json.dumps(value, allow_nan=False)
    indent = "  " * depth
    lines = (f"{indent}  {json.dumps(k)}: {_render(v, depth + 1)}" for k, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _encode(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are spelt as text."""
    if isinstance(value, Mapping):
        return {name: _encode(each) for name, each in value.items()}
    if isinstance(value, np.ndarray):
        cells = value.ravel().tolist()
        for position in np.flatnonzero(~np.isfinite(value)):
            cells[position] = repr(cells[position])
        return {"dtype": _DTYPES[value.dtype.kind], "shape": value.shape, "values": cells}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    return value


def _decode(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if "float" in stored:
        return float(stored["float"])
    if "dtype" not in stored:
        return {name: _decode(each) for name, each in stored.items()}
    if stored["dtype"] not in _DTYPES.values():
        raise ValueError(f"there is no dtype {stored['dtype']!r}")
    return np.array(stored["values"], stored["dtype"]).reshape(stored["shape"])
