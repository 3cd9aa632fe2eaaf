from typing import Any

class Prepared:
    """A linear model's `Parameters`, ready for passes over about `size` rows. It pickles."""

    def __init__(self, parameters: Any, size: int) -> None: ...
