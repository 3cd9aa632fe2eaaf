"""Errors in the terms of the command line."""

import re
from collections.abc import Sequence

_FLAGS = {"y": "--estimate", "X": "--covariates", "labels": "--label"}
_KEYWORDS = (
    "X|y|alpha|by|cluster|correction|counts|df|dispersion|exposure|family|intercept|kappa|labels|"
    "mean|method|mu2|neighbours|on_invalid|scale|se|shared_se|successes|trials|tstat|variance|"
    "weights|within_groups|workers"
)
_KEYWORD = rf"""(?<![\w'"-])({_KEYWORDS})=(?:['"](\w+)['"]|([\w.]*\w))?"""
_LIBRARY_WORDS = {
    "The correlated family": "The normal family",
    "The adaptive family": "With --adaptive, the normal family",
    "The adaptive_": "With --adaptive, the ",
    "Use ebci.adaptive.intervals": "Pass --adaptive",
}
_QUOTED_OR_CALL = r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|\w\((?:[^()]|\([^()]*\))*\)"""


def flag(keyword: str) -> str:
    return _FLAGS.get(keyword) or "--" + keyword.replace("_", "-")


def with_flags(message: str, arguments: Sequence[str]) -> str:
    """The library's remedies name Python keywords: `correction='pmt'` is `--correction pmt`.

    The user's own text stays as it is: their arguments, quoted cells and the terms of a formula.
    """

    def as_flag(found: re.Match[str]) -> str:
        if found[1] is None:
            return _LIBRARY_WORDS.get(found[0], found[0])
        value = found[2] or found[3] or ""
        name = flag(f"no_{found[1]}" if value == "False" else found[1])
        return name if value in ("", "True", "False") else f"{name} {value}"

    typed = [re.escape(each) for each in arguments if "=" in each]
    return re.sub("|".join([*typed, *_LIBRARY_WORDS, _QUOTED_OR_CALL, _KEYWORD]), as_flag, message)


def describe(error: Exception, arguments: Sequence[str]) -> str:
    """One line."""
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        message = "Out of memory. Use fewer groups, covariates or --workers."
    elif isinstance(error, ValueError | TypeError | ImportError | OSError):
        message = with_flags(str(error), arguments)
    else:
        message = f"{type(error).__name__}: {error}. Set EBCI_TRACEBACK=1 to see where it arose."
    return " ".join(message.splitlines())
