from ebci._utils.types import Floats

def quantiles(a: Floats, b: Floats, p: float, upper: bool, rough: bool) -> Floats:
    """The point of each beta(a, b) law with chance p below it, or above it if `upper`.

    The shape on that side may be 0, which gives the end of the range. With `rough`, the point
    may lie inward by 6e-4 of its odds, as it did in the search that models of format 1 repeat.
    """
