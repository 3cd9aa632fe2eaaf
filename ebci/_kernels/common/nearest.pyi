from ebci._utils.types import Codes, Counts, Floats

def nearest(sites: Floats, starts: Counts, points: Floats, group: Codes) -> Counts:
    """For each line of `points`, the column of its group's nearest site, which must exist.

    Group g has the columns from starts[g] up to starts[g + 1], in the order of their first entries.
    After the last come 32 spare columns of zeros.
    """
