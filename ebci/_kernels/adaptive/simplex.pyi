from ebci._utils.types import Counts, Floats

def solve(
    density: Floats,
    count: Floats,
    starts: Counts,
    pseudo: Floats,
    tilt: Floats,
    weights: Floats,
    barrier: float,
) -> float:
    """Maximise count . log(density g) + pseudo . log(g) + tilt . g over weights g that sum to 1.

    Each band of cells, from one of `starts` to the next, has its own line of `tilt` and `weights`.
    The latter are the start and are overwritten. `barrier` is the pseudo-count of the first steps.
    Returns the first term, summed over the bands.
    """
