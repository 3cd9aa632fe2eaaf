from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from ebci._cli.arguments import parse
from ebci._cli.files.columns import ColumnReader
from ebci._cli.files.formats import open_table
from ebci._cli.files.skipping import data_rows
from ebci._inputs import Reads

DEFAULTS = vars(parse(["intervals", "-"]))


@pytest.fixture
def read(tmp_path):
    """Read a file, or text or bytes as one, the way the command line does."""

    def run(content, numbers=("y", "se"), labels=(), either=(), known=None, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "input.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        reads = Reads(tuple(numbers), tuple(labels), tuple(either))
        options = SimpleNamespace(**DEFAULTS | options | {"file": str(path)})
        with open_table(options, reads) as file:
            reader = ColumnReader(file, reads, known or {})
            batches = list(data_rows(file, None))
            parts = [reader.read(batch) for batch in batches]
        table = pa.Table.from_batches(batch.table for batch in batches)
        return SimpleNamespace(
            file=file,
            rows=[list(row) for row in zip(*(c.to_pylist() for c in table.columns), strict=True)],
            places=np.concatenate([batch.places for batch in batches]).tolist(),
            columns={
                name: [None if cell != cell else cell for p in parts for cell in p[name].tolist()]
                for name in reads.columns
            },
        )

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("ebci._cli.files.text.BLOCK", 16)
    monkeypatch.setattr("ebci._cli.files.text.HEADER_SEARCH", 2)
