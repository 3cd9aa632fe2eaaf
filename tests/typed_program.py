"""A user's program, which must pass `mypy --strict`."""

import ebci


def score(path: str, table: object) -> ebci.Result:
    return ebci.load(path).intervals(data=table, alpha=0.1)


def second_moment(path: str) -> float:
    model: ebci.Model = ebci.load(path)
    return float(model.mu2 + ebci.load(path).kappa + model.intervals(1.0, 1.0).upper[0])
