"""The table of units, and the step from it to their intervals."""

from inspect import signature
from typing import Any

import numpy as np

from ebci._base.result import Result
from ebci._base.summary import Summarised, Summary
from ebci._inputs import Origin, Request, bind, bind_for_fit
from ebci._inputs.tables import library_of
from ebci._linear.api import intervals
from ebci._units.estimates import MUCH_SHARED, Estimates
from ebci.poisson import intervals as poisson_intervals


class Units(Summarised):
    """One row for each unit, as `ebci.units` and `ebci.units_from_regression` return it.

    Attributes
    ----------
    coefficients, coefficient_errors : dict
        The covariates' coefficients and standard errors; NaN for one that only repeats others.
    """

    def __init__(self, found: Estimates, origin: Origin, unit: Any = None) -> None:
        """`unit` is what gave the units of the rows of `origin.data`."""
        if clash := found.labels.keys() & found.columns.keys():
            raise ValueError(f"The table of units has its own column {min(clash)!r}: rename yours.")
        self._found, self._origin = found, Origin(0, origin.library, None, origin.data)
        self._unit = unit
        self.coefficients, self.coefficient_errors = found.coefficients, found.coefficient_errors

    def __len__(self) -> int:
        return len(next(iter(self._found.columns.values())))

    def to_frame(self) -> Any:
        """Labels, then `estimate`, `se`, `df`, `n`; or `observed`, `expected`, `dispersion`, `n`.

        A unit with one observation, or one cluster, has the error that the others predict for it,
        and infinite `df`. `dispersion` is the variance of a unit's count over its mean.
        """
        return self._origin.frame(self._found.labels | self._found.columns)

    def _outline(self) -> Summary:
        found = self._found
        findings, cautions = [], []
        if (n := found.columns.get("n")) is not None:
            findings.append(f"{n.sum():,} observations, {n.min():,} to {n.max():,} in a unit.")
        if (dispersion := found.columns.get("dispersion")) is not None:
            factor = np.nanmedian(dispersion)
            findings.append(f"A typical unit's count has {factor:.3g} times the Poisson variance.")
        if found.left_out:
            cautions.append(f"Rows left out as missing, invalid or weightless: {found.left_out:,}.")
        if found.shared is not None:
            shared = np.sum(found.shared**2) / len(self)
            cautions.append(
                f"The coefficients' error, which all units share, is {shared:.0%} of their "
                "variance, so the effects' spread is less certain than its interval says. A "
                "baseline that follows the units' mean covariates takes on that error, and only "
                "units.intervals() for a continuous outcome allows for it."
            )
        pairs = zip(found.coefficients.items(), found.coefficient_errors.values(), strict=True)
        table = [[name, f"{value:.5g}", f"{error:.3g}"] for (name, value), error in pairs]
        table = table and [["covariate", "coefficient", "se"], *table]
        title = f"{len(self):,} units of {', '.join(found.labels)}"
        return Summary(title, table=table, findings=findings, cautions=cautions)

    def intervals(
        self, X: Any = None, *, data: Any = None, by: Any = None, **options: Any
    ) -> Result:
        """Shrink the units' effects, and give their intervals, in the order of `to_frame()`.

        Parameters
        ----------
        X : array_like, str or list of str, optional
            Covariates of the units, toward whose regression they are shrunk: names, a formula such
            as ``"~ sector + log(n)"``, or an array with a row for each unit.
        data : table, optional
            Where to find names that `to_frame()` lacks; by default, among the observations. Its
            rows are matched by the units' labels, and must agree within each unit.
        by, **options
            As in `ebci.intervals`; for binary and count outcomes, as in `ebci.poisson.intervals`.

        Returns
        -------
        Result
            Effects around the mean of all observations; for binary and count outcomes, ratios of
            observed to expected. Its figures and lists name the units.
        """
        found = self._found
        table = found.labels | found.columns
        roles: dict[str, Any] = {"y": "estimate", "se": "se", "df": "df"}
        if "observed" in found.columns:
            roles = {"counts": "observed", "exposure": "expected", "dispersion": "dispersion"}
        elif options.get("correction", "finite") != "finite" or "df" not in table:
            del roles["df"]
        if isinstance(X, str) and "~" in X:
            response = next(iter(roles))
            roles[response], X = f"{roles[response]} ~ {X.partition('~')[2]}", None
        others = {role: options.get(role) for role in ("weights", "selected")}
        for name in Request(roles | others, X, by=by).reads.columns:
            if name not in table:
                table[name] = self._unit_column(self._origin.data if data is None else data, name)
        if "y" in roles:
            roles["se"] = "se" if found.cov is None else None
            if found.shared is not None and "shared_se" not in options and not options.get("tstat"):
                options["shared_se"] = self._absorbed(roles["y"], X, table, by)
            result = intervals(X=X, data=table, by=by, cov=found.cov, **roles, **options)
        else:
            if odd := options.keys() - signature(poisson_intervals).parameters:
                raise TypeError(f"The intervals of binary and count outcomes take no {min(odd)}=")
            result = poisson_intervals(X=X, data=table, by=by, **roles, **options)
        names = [*found.labels.values()]
        if len(names) > 1:
            names = [np.array([", ".join(map(str, row)) for row in zip(*names, strict=True)], "O")]
        result._scored.labels = ", ".join(found.labels), names[0]
        try:
            own = self.to_frame()
        except ImportError:  # intervals need no table library
            own = found.labels | found.columns
        result._scored.origin = Origin(len(self), self._origin.library, None, own)
        return result

    def _absorbed(self, formula: str, X: Any, table: dict[str, Any], by: Any) -> Any:
        """The part of each unit's error that the baseline takes from the slopes', if it matters."""
        se, squares = table["se"], np.zeros(len(self))
        options: Any = {"by": by, "mu2": 1.0, "kappa": 3.0, "correction": "pmt"}
        for line in np.asarray(self._found.shared):
            fitted = intervals(formula, 1.0, X, data=table | {"estimate": line * se}, **options)
            squares += np.nan_to_num(fitted.baseline) ** 2
        shared = np.minimum(np.sqrt(squares), 0.99 * se)
        return shared if np.mean((shared[se > 0] / se[se > 0]) ** 2) > MUCH_SHARED else None

    def _unit_column(self, data: Any, name: str) -> Any:
        """The value that each unit has in a column of a table."""
        column, labels = Origin(data=data).fetch(name), self._found.labels
        layout, units, _ = bind_for_fit({"y": 0.0}, data=labels, by=[*labels])
        by = self._unit if data is self._origin.data else None
        rows = bind(layout, {"y": 0.0}, data=data, by=by)[0]
        values = bind_for_fit({"y": 0.0}, data=data, by=name)[1].group_codes()
        unit, chosen = rows.group_codes(), np.full(layout.group_count, -1)
        matched = np.flatnonzero((unit >= 0) & (rows.unseen is None or ~rows.unseen))
        filled = matched[values[matched] >= 0]
        chosen[unit[matched]], chosen[unit[filled]] = matched, filled  # a value beats a blank
        if (absent := np.flatnonzero(chosen < 0)).size:
            raise ValueError(f"data has no row for the unit {layout.group_label(absent[0])}.")
        if (mixed := unit[filled][values[filled] != values[chosen][unit[filled]]]).size:
            raise ValueError(
                f"{name} varies within the unit {layout.group_label(mixed[0])}, so it does not "
                "describe units. Put it in the formula of the observations, or average it by unit."
            )
        chosen = chosen[units.group_codes()]
        if (library := library_of(column)) in ("pandas", "pyarrow"):
            return getattr(column, "array", column).take(chosen)
        return column[chosen] if library == "polars" else np.take(column, chosen)
