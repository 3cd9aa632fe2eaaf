"""Small seeded versions of the tables in docs/validation.md."""

import numpy as np
import pytest

from bench.validation import tables
from bench.validation.__main__ import main
from bench.validation.scenarios import Case, default_cases, scenario
from bench.validation.tables import Effort

pytestmark = pytest.mark.compiled

CASES = {case.label: case for case in default_cases(None, None)}


def test_the_published_table_at_a_hundred_rows():
    coverage, lengths = tables.published_line(100, "normal", Effort(10_000))
    robust = [[92.1, 93.7, 94.0, 95.0], [91.8, 93.2, 93.2, 94.6]]
    # With 100 replications the weakest designs have a standard error of half a point or more.
    assert 100 * coverage[:2] == pytest.approx(np.array(robust), abs=1.5)
    assert 100 * coverage[2] == pytest.approx([79.2, 79.7, 79.3, 86.9], abs=3)
    published = [[1.09, 1.10, 1.11, 1.16], [1.03, 1.02, 1.02, 1.00], [0.81, 0.82, 0.83, 0.86]]
    assert lengths == pytest.approx(np.array(published), abs=0.02)


@pytest.mark.parametrize(
    ("label", "published", "default", "length"),
    [
        ("n = 5", 0.918, 0.942, 1.03),
        ("n = 20, T = 3", 0.807, 0.963, 1.31),
        ("n = 20, p = 10", 0.796, 0.945, 1.43),
        ("n = 30, spread 0.5, γ = 1", 0.927, 0.945, 0.98),
        ("n = 100, one error of 1,000", 0.949, 0.946, 0.71),
    ],
)
def test_the_default_keeps_its_level(label, published, default, length):
    found = tables.compare(CASES[label], Effort(8_000))
    assert found.published == pytest.approx(published, abs=0.015)
    assert found.default > default - 0.01
    assert found.length < 1.03 * length
    assert found.optimal > found.default - 0.01


@pytest.mark.parametrize("label", ["n = 500", "n = 200, spread 1, γ = 1"])
def test_the_optimal_method_covers_like_the_robust_one(label):
    """At mu2 = 1 a low estimate of kappa would make the shortest interval shrink far too much."""
    found = tables.compare(CASES[label]._replace(mu2=(1.0,)), Effort(60_000))
    assert found.optimal > found.default - 0.01
    assert found.optimal_length < 0.99


def test_the_default_approaches_the_oracle():
    coverage, lengths = tables.large_sample_line(200_000, Effort(400_000))
    assert np.all(coverage > 0.95)
    assert lengths == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("choice", ["top 10", "y/se > 2"])
def test_selected_rows_miss_at_most_alpha_with_unequal_errors(choice):
    case = Case("", scenario(1000, spread=0.5), (1.0,))
    misses, errors = tables.selected_line(case, tables.CHOICES[choice], Effort(40_000))
    assert misses[0] > 0.15
    assert np.all(misses[1:] < 0.05 + 2 * errors[1:])


@pytest.fixture
def one_design(monkeypatch):
    designs = tables.designs
    monkeypatch.setattr(tables, "designs", lambda mu2, **options: designs(0.5, **options)[:1])


@pytest.mark.usefixtures("one_design")
@pytest.mark.parametrize(
    ("arguments", "lines"),
    [(["published", "--errors", "chi2"], 6), (["limits"], 9), (["selected"], 15), (["large"], 4)],
)
def test_each_command_prints_a_table(arguments, lines, capsys):
    main([*arguments, "--rows", "1"])
    table = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert len(table) == 2 + lines
    assert len({line.count("|") for line in table}) == 1
    assert "nan" not in "".join(table)


@pytest.mark.usefixtures("one_design")
def test_files_add_their_designs(tmp_path, capsys):
    path = tmp_path / "rows.csv"
    path.write_text("se25,df\n1,0\nNA,3\n2,\n0.5,9\n3,1\n1,20\n")
    main(["default", "--rows", "1", "--cz", str(path), "--chem97", str(path)])
    *_, zones, schools = capsys.readouterr().out.splitlines()
    assert zones.startswith("| commuting zones")
    assert "schools" in schools


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "cannot read se25"), ("se25\nabc\n", "'abc'"), ("se\n1\n", "needs a column se25")],
)
def test_a_wrong_file_is_explained(text, message, tmp_path, capsys):
    path = tmp_path / "rows.csv"
    if text:
        path.write_text(text)
    with pytest.raises(SystemExit):
        main(["default", "--cz", str(path)])
    assert message in capsys.readouterr().err
