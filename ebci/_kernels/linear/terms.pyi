from typing import Any

def size_class(size: int, groups: int) -> int:
    """The least number of rows that gets the same tables as `size`."""

class Terms:
    """A linear model's `Parameters`, ready for passes over about `size` rows. It pickles."""

    def __init__(self, parameters: Any, size: int) -> None: ...
