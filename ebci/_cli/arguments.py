"""The options of the command, and the combinations that make no sense."""

import argparse
import ast
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from ebci._base.decisions.scales import INVERSES
from ebci._families import FAMILIES, model_class
from ebci._inputs.tables import nearest_name
from ebci._utils.rows import Values
from ebci._version import __version__

ROLES = tuple(role for role in Values._fields if role != "offset")
FIT_OPTIONS = ("correction", "mu2", "kappa", "tstat", "neighbours", "mean", "variance")

_COMMANDS = {
    "intervals": (
        "Add shrunk estimates and robust empirical Bayes intervals to the rows of a file.",
        "(--estimate COL --se COL | --model FILE) [options] [-o OUT]",
        "schools.csv --estimate estimate --se se -o shrunk.csv --report schools.html",
        'schools.csv --formula "estimate ~ poverty" --se se --df df --by district',
        'studies.dta --estimate log_ratio --se "sqrt(variance)" --scale log --top 10',
        "counties.xlsx --counts deaths --exposure births --per 1000 --above 2",
        "today.parquet --model model.json -o scored.parquet",
    ),
    "fit": (
        "Save a model, to score other files with it later.",
        "--estimate COL --se COL [options] -o model.json",
        "history.parquet --estimate lift --se se --covariates days -o model.json",
    ),
    "units": (
        "Go from a row for each observation to a row for each unit, adjusting for covariates.",
        "--formula F --unit COL [options] [-o OUT]",
        'pupils.csv --formula "score ~ prior" --unit school -o schools.csv',
        'patients.csv --formula "died ~ age" --unit hospital --family binomial',
    ),
}
_FLAGS = {"y": "--estimate", "X": "--covariates", "labels": "--label"}
_MARKS = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}
_SEVERAL: dict[str, Any] = {"metavar": "COL", "nargs": "+", "action": "extend"}
_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}


def flag(keyword: str) -> str:
    """The option for one of the library's keywords."""
    return _FLAGS.get(keyword) or "--" + keyword.replace("_", "-")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if re.search("expected .*one argument", message):
            message += "; one that starts with - goes after =, as in --above=-1e-3"
        if message.endswith("required: FILE"):
            message += "; put it before the options, or a list such as --by takes it for a column"
        raise ValueError(f"{message}. See {self.prog} --help.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    style: Any = {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = _Parser("ebci", description=_COMMANDS["intervals"][0], epilog="examples:", **style)
    parser.add_argument("--version", action="version", version=f"ebci {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (about, usage, *lines) in _COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about, **style)
        examples = "".join(f"\n  ebci {name} {line}" for line in lines)
        command.usage, command.epilog = f"ebci {name} FILE {usage}", f"examples:{examples}"
        parser.epilog = f"{parser.epilog}{examples}"
        _add_general(command, saves_model=name == "fit")
        (_add_units if name == "units" else _add_model)(command)
        if name == "intervals":
            _add_scoring(command)
        _add_reading(command)
    # The options that only other commands have count as not given.
    parser.set_defaults(**dict.fromkeys(vars(commands.choices["intervals"].parse_args(["-"]))))
    options, unknown = parser.parse_known_args(arguments or ["--help"])
    command = commands.choices[options.command]
    if unknown and options.family:  # a family's other options need no mention here
        for name in model_class(options.family)._options_type._fields:
            if not hasattr(options, name):
                command.add_argument(flag(name), type=_literal)
        options, unknown = parser.parse_known_args(arguments)
    if unknown and not unknown[0].startswith("-"):
        advice = "pass one FILE, and put quotes around names with spaces"
        command.error(f"unexpected {unknown[0]!r}: {advice}")
    if unknown:
        flags = re.findall(r"--[\w-]+", command.format_help())
        near = nearest_name(unknown[0].partition("=")[0], flags, 0.7)
        command.error(f"there is no option {unknown[0]}" + f"; the nearest is {near}" * bool(near))
    _check(options, command)
    options.output = None if options.output == "-" else options.output
    return options


def _add_general(command: argparse.ArgumentParser, saves_model: bool) -> None:
    add = command.add_argument
    about = "CSV or other text, Parquet, xlsx or Stata; - for a pipe"
    add("file", metavar="FILE", type=os.path.expanduser, help=about)
    formats = ".csv, .tsv (also with .gz) or .parquet (default: CSV on standard output)"
    where = "where to save the model, as JSON" if saves_model else formats
    add("-o", "--output", metavar="OUT", required=saves_model, help=where)
    add("-q", "--quiet", action="store_true", help="no summary and no progress bar")
    add("--workers", type=int, default=2, metavar="N", help="threads (default: 2); -1 for all")
    invalid = "stop at an impossible value such as a negative error (default), or flag its row"
    add("--on-invalid", choices=("raise", "flag"), default="raise", help=invalid)


def _add_units(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("columns").add_argument
    add("--formula", metavar="F", required=True, help='such as "score ~ prior", or a column alone')
    add("--unit", **_SEVERAL, required=True, help="which unit a row belongs to")
    kinds = "normal (default); binomial for an outcome of 0 or 1; poisson for a count"
    add("--family", choices=("normal", "binomial", "poisson"), default="normal", help=kinds)
    add("--weights", metavar="COL", help="weights of the observations")
    add("--cluster", metavar="COL", help="parts of a unit with noise in common, such as classes")
    add("--exposure", metavar="COL", help="each observation's time at risk (poisson)")
    add("--categories", **_SEVERAL, help="covariates that are categories but look like numbers")


def _add_model(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("columns").add_argument
    add("--estimate", dest="y", metavar="COL", help="the unshrunk estimates")
    add("--se", metavar="COL", help='their standard errors, or arithmetic such as "sqrt(vi)"')
    add("--df", metavar="COL", help="the degrees of freedom of the standard errors")
    add("--shared-se", metavar="COL", help="the part of --se that all rows of a fit have in common")
    add("--covariates", **_SEVERAL, help="shrink toward a regression on these; text is a category")
    add("--formula", metavar="F", help='estimate and covariates in one: "y ~ log(pop) + C(state)"')
    add("--categories", **_SEVERAL, help="covariates that are categories but look like numbers")
    add("--by", **_SEVERAL, help="fit each group on its own")
    add("--weights", metavar="COL", help="weights of the fit (with a published --correction)")
    add("--counts", metavar="COL", help="counts of events (poisson)")
    add("--exposure", metavar="COL", help="their exposures (poisson; default: 1)")
    add("--dispersion", metavar="COL", help="the counts' variance over a Poisson or binomial one")
    add("--successes", metavar="COL", help="counts of successes (binomial)")
    add("--trials", metavar="COL", help="counts of trials (binomial)")

    add = command.add_argument_group("fitting").add_argument
    about = "default: poisson with --counts, binomial with --successes, otherwise normal"
    # --adaptive and --shared-se choose the others.
    names = [name for name in FAMILIES if not name.startswith(("adaptive", "correlated"))]
    add("--family", type=lambda name: name.replace("-", "_"), choices=names, help=about)
    add("--adaptive", **_SWITCH, help="fit the distribution of the effects; adds sd and lfsr")
    add("--correction", metavar="NAME", help="a published estimator: pmt, fplib or none")
    add("--mu2", type=float, metavar="X", help="fix the second moment of the effects")
    add("--kappa", type=float, metavar="X", help="fix their kurtosis; inf leaves it unbounded")
    add("--tstat", **_SWITCH, help="shrink the t-statistics (published)")
    add("--no-intercept", **_SWITCH, help="no constant: alone, shrink toward zero")
    add("--neighbours", type=int, metavar="N", help="fix the number of neighbours (local)")
    add("--mean", type=float, metavar="X", help="fix the mean of the rates (poisson, binomial)")
    add("--variance", type=float, metavar="X", help="fix their variance")


def _add_scoring(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("intervals").add_argument
    add("--model", metavar="FILE", help="score with a saved model in place of fitting")
    add("--alpha", type=float, default=0.05, metavar="A", help="default: 0.05, for 95%% intervals")
    add("--method", metavar="M", help="robust (default), optimal, parametric or unshrunk")
    add("--scale", choices=INVERSES, metavar="NAME", help="undo log, log2, log10, logit, ...")
    add("--per", type=float, metavar="N", help="give rates per N, such as 1000")
    add("--prefix", default="", metavar="TEXT", help="put before the names of the new columns")
    add("--like-input", **_SWITCH, help="write with the input's separator and decimal mark")
    add = command.add_argument_group("lists, with intervals that allow for the choice").add_argument
    add("--above", metavar="T", help="list the rows surely above a number, a column or baseline")
    add("--below", metavar="T", help="the same below it; both list the rows on either side")
    add("--top", type=int, metavar="K", help="select the K highest rows")
    add("--bottom", type=int, metavar="K", help="select the K lowest")
    add("--rank-by", choices=("shrunk", "estimate"), help="what they go by (default: shrunk)")
    add("--within-groups", **_SWITCH, help="allow for the choice in each group of --by alone")

    add = command.add_argument_group("figures").add_argument
    add("--plot", metavar="FILE", help="also draw the intervals, as .png, .svg or .pdf")
    add("--plot-kind", metavar="KIND", help="ranked (default), funnel, covariate, shrinkage, ...")
    add("--report", metavar="FILE", help="also write a web page of findings, figures and rows")
    add("--label", metavar="COL", help="the rows' names (default: the first column, if unused)")


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading").add_argument
    add("--encoding", default="utf-8", metavar="NAME", help="default: utf-8")
    add("--separator", type=_separator, metavar="CHAR", help="default: , ; | tab or spaces")
    about = "the decimal mark; naming it also allows thousands separators"
    add("--decimal", type=_separator, choices=(".", ","), metavar="{point,comma}", help=about)
    words: dict[str, Any] = {"metavar": "TEXT", "nargs": "+", "action": "extend", "default": []}
    add("--missing", **words, help="more ways to say that a value is missing, such as -999")
    add("--sheet", metavar="NAME", help="default: the one sheet that has the columns")
    add("--total-row", choices=("skip", "keep"), help="what to do with rows labelled as totals")
    add("--total-label", **words, help="skip the rows with these labels too, such as England")


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _separator(text: str) -> str:
    if not re.fullmatch(r'[^"\r\n\x80-\U0010ffff]', mark := _MARKS.get(text, text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, tab or space")
    return mark


def _check(options: argparse.Namespace, command: argparse.ArgumentParser) -> None:
    given = {name for name, value in vars(options).items() if value is not None}
    fitted = [*FIT_OPTIONS, "family", "adaptive", "formula", "weights", "categories"]
    for name, others, clash in (
        ("model", (*fitted, "no_intercept"), "{1} belongs to the fit, which {0} already holds"),
        ("formula", ("y", "counts", "successes", "covariates"), "{0} takes the place of {1}"),
        *((side, ("top", "bottom"), "pass {0} or {1}, not both") for side in ("above", "below")),
    ):
        if name in given and (both := [other for other in others if other in given]):
            command.error(clash.format(flag(name), flag(both[0])))
    for name, *needs in (
        ("rank_by", "top", "bottom"),
        ("within_groups", "top", "bottom", "above", "below"),
        ("plot_kind", "plot"),
        ("label", "plot", "report"),
    ):
        if name in given and not given.intersection(needs):
            command.error(f"{flag(name)} needs {' or '.join(map(flag, needs))}")
    for name in given & {"top", "bottom", "per"}:
        if not 0 < (value := getattr(options, name)) < float("inf"):
            rule = "a positive number" if name == "per" else "a whole number of at least 1"
            command.error(f"argument {flag(name)}: {value:g} is not {rule}")
    if given >= {"above", "below"} and _literal(options.above) != _literal(options.below):
        command.error("--above and --below make one list, so they need the same threshold")
    if "formula" in given and "~" not in options.formula and options.command != "units":
        command.error('--formula needs a tilde, as in "estimate ~ poverty"')
