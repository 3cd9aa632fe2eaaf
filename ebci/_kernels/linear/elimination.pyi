from ebci._utils.types import Floats

def eliminate(
    products: Floats,
    transform: Floats,
    floor: Floats,
    first: bool,
    shares: tuple[float, float, float],
) -> tuple[Floats, bool]:
    """Take each column out of the later ones in `transform`. Return precisions, and if final.

    `shares` are the parts of a column's sum of squares at which what remains of it is collinear,
    measurable and accurate. The `first` pass sets `floor`, the least that must remain.
    """
