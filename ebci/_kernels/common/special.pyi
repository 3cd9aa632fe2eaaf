"""Each function takes one dimension of positive numbers, with any stride. NaN gives NaN."""

from ebci._utils.types import Floats

def student_critical_values(df: Floats, alpha: float) -> Floats:
    """Student's 1 - alpha/2 quantiles; infinite where they overflow."""

def digammas(x: Floats) -> Floats: ...
def trigammas(x: Floats) -> Floats: ...
def inverse_trigammas(y: Floats) -> Floats: ...
