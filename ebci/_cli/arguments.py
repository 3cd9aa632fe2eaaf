"""The options of the command, and the combinations that make no sense."""

import argparse
import codecs
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ebci._cli.messages import flag
from ebci._families import FAMILIES
from ebci._version import __version__

ROLES = ("y", "se", "df", "weights", "counts", "exposure", "successes", "trials")
FIT_OPTIONS = ("correction", "mu2", "kappa", "tstat", "neighbours", "mean", "variance")

_ABOUT = "Shrunk estimates and robust empirical Bayes intervals for the rows of a file."
_INTERVALS_EXAMPLES = """
  ebci intervals schools.csv --estimate estimate --se se -o shrunk.csv --plot shrunk.png
  ebci intervals schools.csv --formula "estimate ~ poverty" --se se --df df --by district
  ebci intervals schools.csv --estimate estimate --se se --top 10 -o shrunk.parquet
  ebci intervals counties.xlsx --family poisson --counts deaths --exposure births
  ebci intervals today.parquet --model model.json -o scored.parquet"""
_FIT_EXAMPLES = """
  ebci fit history.parquet --estimate lift --se se --covariates days -o model.json"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See {self.prog} --help.")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="ebci", description=_ABOUT, epilog=f"examples:{_INTERVALS_EXAMPLES}{_FIT_EXAMPLES}"
    )
    parser.add_argument("--version", action="version", version=f"ebci {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{intervals,fit}")
    intervals = commands.add_parser(
        "intervals",
        help="add shrunk, lower, upper, shrinkage and status to every row",
        usage="ebci intervals FILE (--estimate COL --se COL | --model FILE) [options] [-o OUT]",
        description=_ABOUT,
        epilog=f"examples:{_INTERVALS_EXAMPLES}",
    )
    fit = commands.add_parser(
        "fit",
        help="save a model, to score other files with it later",
        usage="ebci fit FILE --estimate COL --se COL [options] -o model.json",
        description="Fit a model and save it, for `ebci intervals FILE --model` or `ebci.load`.",
        epilog=f"examples:{_FIT_EXAMPLES}",
    )
    for command in (intervals, fit):
        _add_general(command, saves_model=command is fit)
        _add_columns(command)
        _add_fitting(command)
    _add_scoring(intervals)
    _add_figure(intervals)
    for command in (intervals, fit):
        _add_reading(command)
    fit.set_defaults(model=None, plot=None)
    arguments = sys.argv[1:] if arguments is None else arguments
    options, unknown = parser.parse_known_args(arguments or ["--help"])
    command = commands.choices[options.command]
    if unknown:
        command.error(_describe_unknown(unknown[0], command))
    _check(options, command)
    return options


def _add_general(command: argparse.ArgumentParser, saves_model: bool) -> None:
    add = command.add_argument
    add(
        "file",
        metavar="FILE",
        help="CSV, TSV (also gzipped), Parquet or xlsx; - for standard input",
    )
    formats = ".csv, .tsv (also with .gz) or .parquet (default: CSV on standard output)"
    where = "where to save the model, as JSON" if saves_model else formats
    add("-o", "--output", metavar="OUT", required=saves_model, help=where)
    add("-q", "--quiet", action="store_true", help="no summary and no progress bar")
    add(
        "--workers", type=int, default=2, metavar="N", help="threads; -1 for all cores (default: 2)"
    )
    add(
        "--on-invalid",
        choices=("raise", "flag"),
        default="raise",
        help="stop at an impossible value such as a negative error (default), or flag its row",
    )


def _add_columns(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("columns").add_argument
    several: dict[str, Any] = {"metavar": "COL", "nargs": "+", "action": "extend"}
    add("--estimate", dest="y", metavar="COL", help="the unshrunk estimates")
    add("--se", metavar="COL", help="their standard errors")
    add("--df", metavar="COL", help="the degrees of freedom of the standard errors")
    add("--covariates", **several, help="shrink toward a regression on these; text is a category")
    add(
        "--formula",
        metavar="F",
        help='estimate and covariates in one, as "y ~ log(pop) + C(state)"',
    )
    add("--categories", **several, help="covariates that are categories but look like numbers")
    add("--by", **several, help="fit each group on its own")
    add("--weights", metavar="COL", help="weights of the fit (with a published --correction)")
    add("--counts", metavar="COL", help="counts of events (poisson)")
    add("--exposure", metavar="COL", help="their exposures (poisson; default: 1)")
    add("--successes", metavar="COL", help="counts of successes (binomial)")
    add("--trials", metavar="COL", help="counts of trials (binomial)")


def _add_fitting(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("fitting").add_argument
    add(
        "--family",
        type=lambda name: name.replace("-", "_"),
        choices=FAMILIES,
        help="default: poisson with --counts, binomial with --successes, otherwise normal",
    )
    add(
        "--correction",
        choices=("finite", "pmt", "fplib", "none"),
        help="the estimator of the moments: finite (default), or one of the published three",
    )
    add("--mu2", type=float, metavar="X", help="fix the second moment of the effects")
    add("--kappa", type=float, metavar="X", help="fix their kurtosis; inf leaves it unbounded")
    add("--tstat", action="store_true", default=None, help="shrink the t-statistics (published)")
    add("--no-intercept", action="store_true", help="no constant: alone, shrink toward zero")
    add("--neighbours", type=int, metavar="N", help="fix the number of neighbours (local)")
    add("--mean", type=float, metavar="X", help="fix the mean of the rates (poisson, binomial)")
    add("--variance", type=float, metavar="X", help="fix their variance")


def _add_scoring(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("intervals")
    add = group.add_argument
    add("--model", metavar="FILE", help="score with a saved model in place of fitting")
    add("--alpha", type=float, default=0.05, metavar="A", help="default: 0.05, for 95%% intervals")
    add(
        "--method",
        default="robust",
        metavar="M",
        help="robust (default), optimal, parametric or unshrunk",
    )
    add("--top", type=_count, metavar="K", help="mark the K highest rows, and allow for the choice")
    add("--bottom", type=_count, metavar="K", help="the same for the K lowest")
    add(
        "--rank-by",
        choices=("estimate", "shrunk"),
        help="what --top and --bottom go by (default: the unshrunk estimate)",
    )
    add("--prefix", default="", metavar="TEXT", help="put before the names of the new columns")
    add(
        "--like-input",
        action="store_true",
        help="write text with the input's separator and decimal mark",
    )


def _add_figure(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("figure").add_argument
    add("--plot", metavar="FILE", help="also draw the intervals, as .png, .svg or .pdf")
    add("--plot-kind", metavar="KIND", help="ranked (default), covariate, shrinkage or spread")
    add("--label", metavar="COL", help="the rows' names (default: the first column, if unused)")


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading").add_argument
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    add("--separator", type=_separator, metavar="CHAR", help="default: comma, semicolon, tab or |")
    add(
        "--decimal",
        type=lambda name: {"point": ".", "comma": ","}.get(name, name),
        choices=(".", ","),
        metavar="{point,comma}",
        help="the decimal mark; naming it also allows thousands separators",
    )
    words: dict[str, Any] = {"metavar": "TEXT", "nargs": "+", "action": "extend", "default": []}
    add("--missing", **words, help="more ways to say that a value is missing, such as -999")
    add("--sheet", metavar="NAME", help="default: the one sheet that has the columns")
    add("--total-row", choices=("skip", "keep"), help="what to do with rows labelled as totals")
    add("--total-label", **words, help="skip the rows with these labels too, such as England")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        message = f"{name!r} is not an encoding; common ones are utf-8, cp1252 and utf-16"
        raise argparse.ArgumentTypeError(message) from None
    return codecs.lookup(name).name


def _separator(text: str) -> str:
    mark = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(text, text)
    if not re.fullmatch(r'[^"\r\n]', mark) or not mark.isascii():
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, tab or space")
    return mark


def _describe_unknown(word: str, command: argparse.ArgumentParser) -> str:
    from difflib import get_close_matches

    if not word.startswith("-"):
        return f"unexpected {word!r}: pass one FILE, and put quotes around names with spaces"
    flags = re.findall(r"--[\w-]+", command.format_help())
    nearest = get_close_matches(word.partition("=")[0], flags, 1, 0.7)
    return f"there is no option {word}" + (f"; the nearest is {nearest[0]}" if nearest else "")


def _check(options: argparse.Namespace, command: argparse.ArgumentParser) -> None:
    if options.model is not None:
        for name in (*FIT_OPTIONS, "family", "formula", "weights", "categories", "no_intercept"):
            if getattr(options, name) is not None and getattr(options, name) is not False:
                command.error(f"{flag(name)} belongs to the fit, which --model already holds")
    if options.formula is not None:
        for name in ("y", "counts", "successes", "covariates"):
            if getattr(options, name) is not None:
                command.error(f"--formula takes the place of {flag(name)}; pass one of them")
        if "~" not in options.formula:
            command.error('--formula needs a tilde, as in "estimate ~ poverty"')
    if getattr(options, "rank_by", None) and not (options.top or options.bottom):
        command.error("--rank-by needs --top or --bottom")
    for name in ("plot_kind", "label"):
        if getattr(options, name, None) and options.plot is None:
            command.error(f"{flag(name)} needs --plot")
    if options.command == "intervals" and options.output == "-":
        options.output = None
