"""X has a row for each entry of `group`, whose values callers keep below the number of groups."""

from collections.abc import Sequence

from ebci._utils.types import Counts, Floats

def products(
    X: Floats, weight: Floats, terms: Sequence[Floats], group: Counts, groups: int
) -> Floats:
    """For each group, X' diag(weight) X, and then X' times each term as one more column."""

def forms(X: Floats, vectors: Floats, matrices: Floats, group: Counts) -> Floats:
    """Two rows: x'v and x'Mx, for each row x of X with its group's vector and matrix."""
