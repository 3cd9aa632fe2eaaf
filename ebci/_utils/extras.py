"""Optional libraries, imported on first use, and the progress bar that one of them draws."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec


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


@contextmanager
def progress_bar(
    total: int | None, label: str, *, unit: str = "rows", show: bool | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. By default it shows on a terminal, if tqdm is there."""
    if show is None:
        show = sys.stderr is not None and sys.stderr.isatty() and find_spec("tqdm") is not None
    if not show:
        yield lambda steps: None
        return
    with needs("progress", "A progress bar"):
        from tqdm import tqdm
    with tqdm(total=total, desc=label, unit=f" {unit}", unit_scale=True, leave=False) as bar:
        yield bar.update
