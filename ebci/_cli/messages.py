"""Errors in the terms of the command line."""

import errno
import re
from collections.abc import Sequence

from ebci._cli.arguments import flag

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


def describe(error: Exception, arguments: Sequence[str], output: str) -> str:
    if isinstance(error, OSError) and error.strerror:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # these name no file
        name = error.filename or (is_full and output)
        return f"{name}: {error.strerror}" if name else error.strerror
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer groups, covariates or --workers."
    if isinstance(error, ValueError | TypeError | ImportError | OSError):
        return _with_flags(str(error), arguments)
    return f"{type(error).__name__}: {error}. Set EBCI_TRACEBACK=1 to see where it arose."


def _with_flags(message: str, arguments: Sequence[str]) -> str:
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
