"""Chooses between the compiled modules and their Python twins.

`from ebci._backend import sums` gives the module `sums` from a folder of `ebci._kernels`, or
`ebci._fallback.sums` when EBCI_BACKEND=python. Both have the interface in the kernel's stub.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

NAME = os.environ.get("EBCI_BACKEND") or "compiled"
if NAME not in ("compiled", "python"):
    raise ImportError(f"EBCI_BACKEND must be 'compiled' or 'python', not {NAME!r}")

_FOLDERS = ("linear", "common", "counts", "threshold", "stein", "adaptive")

if TYPE_CHECKING:
    from ebci import _core
    from ebci._kernels.adaptive import mixture as mixture, simplex as simplex
    from ebci._kernels.common import (
        cells as cells,
        hashing as hashing,
        nearest as nearest,
        special as special,
    )
    from ebci._kernels.counts import beta as beta, tilted as tilted
    from ebci._kernels.linear import (
        prepared as prepared,
        scoring as scoring,
        spread as spread,
        sums as sums,
    )
    from ebci._kernels.stein import spherical as spherical
    from ebci._kernels.threshold import threshold as threshold

    core = _core
else:

    def __getattr__(name):
        twin = f"ebci._fallback.{name}"
        if name.startswith("_") or find_spec(twin) is None:
            raise AttributeError(name)
        if NAME == "python":
            return globals().setdefault(name, import_module(twin))
        places = (f"ebci._kernels.{folder}.{name}" for folder in _FOLDERS)
        try:
            compiled = "ebci._core" if name == "core" else next(filter(find_spec, places), "")
            return globals().setdefault(name, import_module(compiled or f"ebci._kernels.{name}"))
        except ImportError as error:
            raise ImportError(
                f"ebci's compiled extension could not be loaded ({error}). Install the package "
                "with `pip install .` and start Python outside the source folder, or build it in "
                "place with `pip install -e .`."
            ) from error
