"""A row's result does not depend on how the rows are split up."""

import numpy as np
import pandas as pd
import pytest

from ebci import adaptive
from tests.adaptive.common import draw

pytestmark = pytest.mark.compiled

ENDS = ["lower", "upper"]


@pytest.mark.parametrize("within_groups", [False, True])
def test_selected_and_wild_rows_on_dask(within_groups):
    dd, ours = pytest.importorskip("dask.dataframe"), pytest.importorskip("ebci.dask")
    y, se, _ = draw("tenth", 3000)
    frame = pd.DataFrame({"y": y, "se": se, "x": np.cos(np.arange(3000))})
    frame = frame.assign(g=np.arange(3000) > 2200, top=abs(y / se) > 2.2)
    frame.loc[5, "y"] = 1e6
    options = {"by": "g", "selected": "top", "within_groups": within_groups}
    expected = adaptive.intervals("y ~ x", "se", data=frame, **options).to_frame()
    parts = dd.from_pandas(frame, npartitions=7)
    found = ours.intervals("y ~ x", "se", data=parts, family="adaptive", **options).compute()
    np.testing.assert_allclose(found[ENDS], expected[ENDS], atol=1e-6)


def test_selected_rows_in_the_command(tmp_path):
    pytest.importorskip("pyarrow")
    from ebci._cli import main

    y, se, _ = draw("tenth", 300_000)  # several batches
    pd.DataFrame({"y": y, "se": se}).to_parquet(tmp_path / "in.parquet", row_group_size=50_000)
    options = ["--adaptive", "--estimate=y", "--se=se", "--top=20000", "--quiet", "-o"]
    main(["intervals", str(tmp_path / "in.parquet"), *options, str(tmp_path / "out.parquet")])
    found = pd.read_parquet(tmp_path / "out.parquet")
    expected = adaptive.intervals(y, se, selected=found["selected"].to_numpy()).to_frame()
    np.testing.assert_allclose(found[ENDS], expected[ENDS], atol=1e-6)
