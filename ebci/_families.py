"""The model families, by the names that saved files, the command line and Dask use."""

from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

from ebci._base.model import BaseModel
from ebci._utils.options import check_choice

FAMILIES = {
    "normal": ("ebci._linear.model", "Model"),
    "soft_threshold": ("ebci.soft_threshold", "SoftThresholdModel"),
    "local": ("ebci.local", "LocalModel"),
    "poisson": ("ebci.poisson", "PoissonModel"),
    "adaptive": ("ebci.adaptive", "AdaptiveModel"),
    "adaptive_poisson": ("ebci.adaptive", "AdaptivePoissonModel"),
    "adaptive_binomial": ("ebci.adaptive", "AdaptiveBinomialModel"),
    "correlated": ("ebci._linear.correlated", "CorrelatedModel"),
    "binomial": ("ebci.binomial", "BinomialModel"),
}

if TYPE_CHECKING:

    class AnyModel(BaseModel, Any):  # type: ignore[misc]
        """Only the file knows its family, so a type checker must allow the members of any."""


def model_class(family: str) -> type[BaseModel]:
    module, name = FAMILIES[check_choice("family", family, [*FAMILIES])]
    found: type[BaseModel] = getattr(import_module(module), name)
    return found


def load(path: str | PathLike[str]) -> "AnyModel":
    """Read a model of any family that `save` wrote, in this release or an earlier one.

    It scores exactly as the original did, and nothing in the JSON file is run. A file that is
    damaged, is not a model, or comes from a newer release raises a `ValueError`.

    Examples
    --------
    >>> import ebci, pathlib, tempfile
    >>> model = ebci.fit([-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(pathlib.Path(folder, "model.json"))
    ...     ebci.load(pathlib.Path(folder, "model.json")).mu2 == model.mu2
    True
    """
    from ebci._base import storage

    family, layout, state, version = storage.read(path)
    if family not in FAMILIES:
        raise ValueError(
            f"{path} holds a model of the family {family!r}, which this release of ebci does not "
            "have. Upgrade ebci."
        )
    try:
        cls = model_class(family)
        if not {*cls._roles[:2]} - {"exposure"} <= {*layout.roles} <= {*cls._roles, "offset"}:
            raise ValueError("its columns are not those of its family")
        model = (
            cls._from_format_1(layout, state) if version == 1 else cls._from_state(layout, state)
        )
        model._parameters()  # fails now if they do not match the columns
        return cast("AnyModel", model)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        cause = f"its parameters do not make a {family} model: {error!r}"
        raise storage.damaged(path, cause) from error
