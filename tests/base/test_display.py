"""Reprs and the HTML that notebooks show."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import ebci
from ebci._base.summary import figure
from tests.base.decisions.cases import FAMILIES, known_model, result_of, simulated

AWKWARD = r"<b>$5 to $9</b> & \(x\)"


def parsed(thing):
    return ElementTree.fromstring(thing._repr_html_())


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("family", FAMILIES)
def test_reprs_are_one_short_line_and_pages_hold_the_summary(family, by):
    result = result_of(family, simulated(24), by=by, method="unshrunk")
    assert repr(result) == "<Result: 95% unshrunk intervals; rows: 24 (24 OK)>"
    model = repr(result.model)
    assert model.startswith(f"<{type(result.model).__name__}: n=24{' in 2 groups' if by else ','}")
    assert len(model) < 100
    for thing in (result, result.model):
        page = "".join(parsed(thing).itertext())
        assert all(word in page for word in thing.summary().replace(" - ", " ").split())
    assert len(parsed(result).findall("table")[1]) == 12


@pytest.mark.compiled
def test_labels_stay_text():
    table = pd.DataFrame({"y": [0, 30, 1, 2, 0, 1], "se": 1, AWKWARD: [1, 2, 4, 3, 2, 0]})
    table.index = [AWKWARD] * 6
    result = ebci.intervals("y", "se", table[[AWKWARD]], data=table)
    for thing in (result, result.model, result.above(0), result.back_transform("log")):
        page = parsed(thing)
        assert AWKWARD in "".join(page.itertext())
        assert not page.findall(".//b")
        assert all(text == "$" for text in page.itertext() if "$" in text)


@pytest.mark.parametrize(("y", "rows"), [([], "0"), ([np.nan], "1 (1 MISSING)")])
def test_results_without_intervals(y, rows):
    result = known_model().intervals(y, 1.0)
    assert repr(result).endswith(f"rows: {rows}>")
    assert f"Rows: {rows}" in "".join(parsed(result).itertext())


def test_a_comparison_is_a_table():
    rows = parsed(known_model().intervals([1, 2], 1.0).compare()).findall("table/tr")
    assert [row[0].text for row in rows[1:]] == ["robust", "optimal", "parametric", "unshrunk"]


def test_a_stein_estimate_shows_its_rule_and_figures():
    page = parsed(ebci.stein.james_stein([3.0, 0, 4, 0, 0, 0, 0]))
    assert page.find("strong").text.startswith("James-Stein")
    facts = {row[0].text: row[1].text for row in page.findall("table/tr")}
    assert (facts["shrinkage"], facts["sure"]) == ("0.8", "6")


def test_groups_that_differ_only_by_rounding_show_one_figure():
    assert figure(np.array([0.001, 0.001 + 1e-18, np.nan])) == "0.001"
