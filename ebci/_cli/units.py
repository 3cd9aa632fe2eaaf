"""`ebci units`."""

from argparse import Namespace
from contextlib import ExitStack
from functools import partial

import pyarrow as pa

from ebci._base.summary import Summary
from ebci._cli.binding import NewColumns
from ebci._cli.files.writers import open_writer
from ebci._cli.reading import Input
from ebci._inputs import Origin
from ebci._units.estimates import estimate_units, label_columns
from ebci._units.table import Units

_NEXT = {
    "estimate": "--estimate estimate --se se --df df",
    "observed": "--counts observed --exposure expected --dispersion dispersion",
}


def write_units(options: Namespace, stack: ExitStack) -> tuple[Input, Summary]:
    values = {"y": options.formula, "weights": options.weights, "exposure": options.exposure}
    labels = label_columns(options.unit, options.cluster)
    source = Input(options, partial(NewColumns, options, values, labels), stack)
    with open_writer(options.output) as writer:
        clustered, flag = options.cluster is not None, options.on_invalid == "flag"
        found = estimate_units(*source.learn(), options.family, clustered, flag)
        summary = Units(found, Origin())._outline()
        columns = found.labels | found.columns
        table = pa.table({name: pa.array(each, from_pandas=True) for name, each in columns.items()})
        writer.write(writer.prepare(table, "."))
    note = f"To shrink them, pass {_NEXT[next(iter(found.columns))]} to ebci intervals."
    return source, summary._replace(note=note)
