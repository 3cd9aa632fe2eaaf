import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ebci._inputs import bind_for_fit, schema

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
each_library = pytest.mark.parametrize("table", LIBRARIES.values(), ids=LIBRARIES)


def columns(size=60, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=size)
    se = random.uniform(0.3, 1.5, size)
    return {
        "y": 8 + x + random.normal(size=size) * np.hypot(1, se),
        "se": se,
        "x": x,
        "pop": random.integers(10, 10_000, size),
        "a": random.choice(["north", "south", "west"], size).tolist(),
        "b": random.choice(["u", "v"], size).tolist(),
        "k": random.choice([1, 2, 10], size),
    }


def fit(y, data, X=None, **options):
    return bind_for_fit({"y": y, "se": "se"}, X, data=data, **options)


def matrix(rows):
    return np.array(rows.covariates(), float).reshape(-1, rows.size).T


def reloaded(layout):
    return schema.read(json.loads(json.dumps(schema.write(layout), allow_nan=False)))
