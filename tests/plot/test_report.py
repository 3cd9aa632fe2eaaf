"""The report. `pytest -m browser` opens it in Chromium, which needs selenium and chromedriver."""

import json
import re
import shutil

import numpy as np
import pytest

import ebci
from tests.base.decisions.cases import known_model

MARKUP = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=alert(1)>",
    "{{7*7}}",
]


def write(path, n):
    y = np.random.default_rng(0).normal(0, 1.4, n)
    y[:4] = 30, 20, 10, np.nan
    table = {"<b>y": y, "<i>name": np.array([*MARKUP, *(f"unit {row}" for row in range(3, n))])}
    result = known_model().intervals("<b>y", 1.0, data=table)
    result.report(path, labels="<i>name", listed=result.above(3), title="<u>Title")
    return result


def test_the_page_is_whole_and_users_text_stays_text(tmp_path):
    result = write(tmp_path / "report.html", 12)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not any(markup in page for markup in (*MARKUP[:2], "<i>", "<u>"))
    assert "3 of 11 rows lie above 3: &lt;/script&gt;" in page
    assert {source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
    names, _, _, shrunk, *_ = json.loads(re.search(r'json">(.*)</script>', page)[1])
    assert names[:3] == MARKUP
    np.testing.assert_array_equal(np.array(shrunk, float), result.estimate)


def test_a_failure_leaves_the_old_page(tmp_path, monkeypatch):
    path, result = tmp_path / "report.html", ebci.intervals([1, 2, 5, 9], 1.0)
    path.write_text("old")
    monkeypatch.setattr("ebci.plot._report.MOST_ROWS", 3)
    with pytest.raises(ValueError, match="at most 3 rows"):
        result.report(path)
    assert path.read_text() == "old"


@pytest.mark.browser
def test_sorting_and_searching_a_hundred_thousand_rows(tmp_path):
    from selenium import webdriver

    result = write(tmp_path / "report.html", 100_000)
    options = webdriver.ChromeOptions()
    for argument in ("--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(argument)
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:

        def find(query):
            return browser.find_elements("css selector", query)

        def names():
            return [cell.text for cell in find("td:first-child")[:3]]

        browser.get((tmp_path / "report.html").as_uri())
        assert (browser.title, names()) == ("<u>Title", MARKUP)
        assert all(image.get_property("naturalWidth") > 500 for image in find("img"))
        assert find("#count")[0].text == "1 to 50 of 100,000"
        find("#next")[0].click()
        assert names()[0] == "unit 50"
        find("th button")[3].click()
        assert names()[0] == f"unit {np.nanargmin(result.estimate)}"
        find("th button")[3].click()
        assert names() == MARKUP
        find("#search")[0].send_keys("UNIT 99999")
        assert names() == ["unit 99999"]
        assert browser.get_log("browser") == []


@pytest.mark.compiled
def test_the_posterior_sd_is_on_the_scale_of_the_other_columns(tmp_path):
    result = ebci.adaptive.intervals(np.random.default_rng(0).normal(0, 3, 40), 1.0)
    result.report(tmp_path / "report.html", scale=100)
    page = (tmp_path / "report.html").read_text("utf-8")
    *_, upper, sd, lfsr, _ = json.loads(re.search(r'json">(.*)</script>', page)[1])
    np.testing.assert_allclose(
        [upper, sd, lfsr], [100 * result.upper, 100 * result.sd, result.lfsr]
    )


def test_a_page_does_not_pass_for_another_format(tmp_path):
    with pytest.raises(ValueError, match=r"end the name .* with \.html"):
        ebci.intervals([1, 2, 5, 9], 1.0).report(tmp_path / "report.PDF")
    assert not list(tmp_path.iterdir())
