"""Optional libraries, imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional library, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "an optional library").partition(".")[0]
        raise ImportError(
            f"{purpose} needs {library}, which is not installed: pip install 'ebci[{extra}]' "
            f"(in a checkout: pip install '.[{extra}]')"
        ) from error
