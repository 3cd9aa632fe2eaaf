"""``python -m bench.validation``: prints the manual's Monte Carlo tables in Markdown."""

import argparse
import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from bench.validation import tables
from bench.validation.scenarios import Case, default_cases, further_cases, scenario
from bench.validation.tables import Effort
from ebci._utils.types import Floats
from ebci.simulate._draws import ERRORS

Lines = Iterator[str]


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _heading(*cells: str) -> str:
    return f"{_line(*cells)}\n|{'---|' * len(cells)}"


def _percents(shares: Iterable[float]) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]


def _ratios(ratios: Iterable[float], digits: int = 2) -> list[str]:
    return [f"{ratio:.{digits}f}" for ratio in ratios]


def _published(options: argparse.Namespace, effort: Effort) -> Lines:
    """the published estimator, in the Monte Carlo study of the paper"""
    yield "Each cell has T = 10, T = 20, known errors, and the oracle.\n"
    yield _heading("", "n", "Robust, μ2 only", "Robust, μ2 and κ", "Parametric")
    panel = []
    for n in (100, 200, 500):
        coverage, lengths = tables.published_line(n, options.errors, effort)
        yield _line("Lowest coverage", str(n), *(" ".join(_percents(each)) for each in coverage))
        panel.append(_line("Length", str(n), *(" ".join(_ratios(each)) for each in lengths)))
    yield from panel


def _comparisons(cases: Sequence[Case], effort: Effort) -> Lines:
    coverage = "Published", "Default", "Default, optimal"
    yield _heading(
        "Design", *coverage, "Length", "Squared error", "Optimal length", "Noisiest fifth"
    )
    for case in cases:
        found = tables.compare(case, effort)
        noisiest = " ".join(_percents(found[6:]))
        yield _line(case.label, *_percents(found[:3]), *_ratios(found[3:6]), noisiest)


def _default(options: argparse.Namespace, effort: Effort) -> Lines:
    """the default estimator against the published one"""
    return _comparisons(default_cases(options.cz, options.chem97), effort)


def _limits(options: argparse.Namespace, effort: Effort) -> Lines:
    """the same in further designs, some of which break the assumptions"""
    return _comparisons(further_cases(), effort)


def _selected(options: argparse.Namespace, effort: Effort) -> Lines:
    """misses among rows that were picked for their values"""
    yield _heading("Errors", "Rows", "Ordinary", "`selected=`", "`selected=`, published")
    for label, spread, gamma in (
        ("equal", 0.0, 0),
        ("spread 0.5", 0.5, 0),
        ("spread 1", 1.0, 0),
        ("spread 0.5, γ = 1", 0.5, 1),
    ):
        case = Case(label, scenario(1000, spread=spread, gamma=gamma), (0.25, 1.0))
        for name, choose in tables.CHOICES.items():
            if spread or name != "y/se > 2":
                misses, errors = map(_percents, tables.selected_line(case, choose, effort))
                yield _line(label, name, *map("{} ± {}".format, misses, errors))


def _large(options: argparse.Namespace, effort: Effort) -> Lines:
    """the default estimator against the oracle as the sample grows"""
    yield _heading("n", "Coverage", "Coverage, optimal", "Length", "Length, optimal")
    for n in (200, 2_000, 20_000, 200_000):
        coverage, lengths = tables.large_sample_line(n, effort)
        yield _line(f"{n:,}", *_percents(coverage), *_ratios(lengths, 3))


TABLES: dict[Callable[[argparse.Namespace, Effort], Lines], int] = {
    _published: 200_000,
    _default: 100_000,
    _limits: 50_000,
    _selected: 150_000,
    _large: 1_000_000,
}


def _positive_column(name: str, path: str) -> Floats:
    """The positive values of a column, which may have empty and NA cells."""
    try:
        with open(path, newline="", encoding="utf-8-sig") as file:
            cells = [row.get(name) for row in csv.DictReader(file)]
        values = np.array([float(cell) for cell in cells if cell not in (None, "", "NA")])
    except (OSError, ValueError, csv.Error) as error:
        raise argparse.ArgumentTypeError(f"cannot read {name} from {path}: {error}") from error
    values = values[(values > 0) & (values < np.inf)]
    if values.size < 4:
        raise argparse.ArgumentTypeError(f"{path} needs a column {name} of positive numbers")
    return values


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench.validation", description="Rerun a Monte Carlo table of the manual."
    )
    commands = parser.add_subparsers(required=True, metavar="TABLE")
    for table, rows in TABLES.items():
        command = commands.add_parser(table.__name__[1:], help=table.__doc__)
        command.set_defaults(table=table)
        command.add_argument(
            "--rows", type=int, default=rows, help=f"simulated for each design (default {rows})"
        )
        command.add_argument("--seed", type=int, default=0, help="of the random numbers")
        if table is _published:
            command.add_argument("--errors", choices=ERRORS, default="normal", help="their law")
        if table is _default:
            for name, column, what in (("cz", "se25", "zones"), ("chem97", "df", "schools")):
                command.add_argument(
                    f"--{name}",
                    type=partial(_positive_column, column),
                    metavar="CSV",
                    help=f"add the design that takes the column {column} from a file of {what}",
                )
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.rows < 1 or options.seed < 0:
        parser.error("--rows must be positive, and --seed must not be negative")
    for line in options.table(options, Effort(options.rows, options.seed)):
        print(line, flush=True)


if __name__ == "__main__":
    main()
