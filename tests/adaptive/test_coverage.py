import pytest

import ebci
import ebci.adaptive
from tests.adaptive.common import coverage, draw


@pytest.mark.parametrize("law", ["tenth", "two points", "student"])
def test_intervals_cover(law):
    y, se, effects = draw(law, 3000)
    assert coverage(ebci.adaptive.intervals(y, se), effects) > 0.94
