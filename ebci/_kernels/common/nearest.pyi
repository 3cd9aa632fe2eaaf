from ebci._utils.types import Codes, Counts, Floats

class Trees:
    def __init__(self, sites: Floats, starts: Counts) -> None:
        """Group g has the sites from row starts[g] up to row starts[g + 1]."""

    def nearest(self, points: Floats, group: Codes) -> Counts:
        """The row of each point's nearest site within its group, which must have one."""
