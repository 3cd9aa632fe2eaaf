"""Errors in the terms of the command line."""

import re

_PHRASES = {
    "intercept=False": "--no-intercept",
    "tstat=True": "--tstat",
    "X=": "--covariates",
    "y=": "--estimate",
}
_KEYWORDS = (
    "alpha|by|correction|counts|df|exposure|kappa|mean|method|mu2|neighbours|on_invalid|se|"
    "successes|trials|tstat|variance|weights|workers"
)
_KEYWORD = re.compile(rf"""(?<![\w'"-])({_KEYWORDS})=(?:['"](\w+)['"]|([\w.]*\w))?""")
_PHRASE = re.compile(rf"""(?<![\w'"-])({"|".join(_PHRASES)})""")


def flag(keyword: str) -> str:
    return "--estimate" if keyword == "y" else "--" + keyword.replace("_", "-")


def with_flags(message: str) -> str:
    """The library's remedies name Python keywords: `correction='pmt'` is `--correction pmt`."""
    message = _PHRASE.sub(lambda found: _PHRASES[found[1]], message)
    return _KEYWORD.sub(
        lambda found: f"{flag(found[1])} {found[2] or found[3] or ''}".rstrip(), message
    )


def describe(error: Exception) -> str:
    """One line."""
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        message = "Out of memory. Use fewer groups, covariates or --workers."
    elif isinstance(error, ValueError | TypeError | ImportError | OSError):
        message = with_flags(str(error))
    else:
        message = f"{type(error).__name__}: {error}. Set EBCI_TRACEBACK=1 to see where it arose."
    return " ".join(message.splitlines())
