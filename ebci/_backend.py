"""Chooses between the compiled modules and their Python twins.

`from ebci._backend import sums` gives `ebci._kernels.sums`, or `ebci._fallback.sums` when
EBCI_BACKEND=python. Both have the interface in the compiled module's stub.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

NAME = os.environ.get("EBCI_BACKEND") or "compiled"
if NAME not in ("compiled", "python"):
    raise ImportError(f"EBCI_BACKEND must be 'compiled' or 'python', not {NAME!r}")

if TYPE_CHECKING:
    from ebci import _core
    from ebci._kernels import (
        counts as counts,
        elimination as elimination,
        hashing as hashing,
        moments as moments,
        scoring as scoring,
        special as special,
        spherical as spherical,
        spread as spread,
        stein_families as stein_families,
        sums as sums,
        terms as terms,
        threshold as threshold,
    )

    core = _core
else:

    def __getattr__(name):
        if name.startswith("_"):
            raise AttributeError(name)
        twin = f"ebci._fallback.{name}"
        compiled = "ebci._core" if name == "core" else f"ebci._kernels.{name}"
        try:
            return import_module(twin if NAME == "python" else compiled)
        except ImportError as error:
            from importlib.util import find_spec

            if find_spec(twin) is None:
                raise AttributeError(name) from None
            if NAME == "python":
                raise
            raise ImportError(
                f"ebci's compiled extension could not be loaded ({error}). Install the package "
                "with `pip install .` and start Python outside the source folder, or build it in "
                "place with `pip install -e .`."
            ) from error
