"""Times each piece of work in turns with its yardstick, and prints the ratios as one table."""

from time import perf_counter

import pytest

from bench import yardsticks

ROWS = []


@pytest.fixture
def race(benchmark):
    """Return the best times of `work` and `yardstick`, in seconds, run in turns."""

    def run(work, yardstick, rounds):
        rival_times = []

        def time_rival():
            start = perf_counter()
            yardstick()
            rival_times.append(perf_counter() - start)

        benchmark.pedantic(work, setup=time_rival, rounds=rounds, warmup_rounds=1)
        return benchmark.stats.stats.min, min(rival_times)

    return run


@pytest.fixture
def record():
    """Add a row to the table."""
    return lambda label, measured, target="": ROWS.append((label, measured, target))


@pytest.fixture
def in_ndtr(race, record):
    """Report the cost of one of the `per` items that `work` handles, in ndtr elements."""

    def run(label, work, *, per=1, at_most=None, rounds=7):
        ours, theirs = race(work, yardsticks.ndtr, rounds)
        cost = ours / per / (theirs / yardsticks.NDTR_VALUES)
        measured = f"{cost:,.1f} ndtr ({ours / per * 1e9:,.0f} ns)"
        record(label, measured, f"at most {at_most:,}" if at_most else "")

    return run


@pytest.fixture
def speedup(race, record):
    """Report how many times as fast as the yardstick `work` is, and its time for each of `rows`."""

    def run(label, work, yardstick, name, *, at_least=None, rounds=5, rows=None):
        ours, theirs = race(work, yardstick, rounds)
        target = f"at least {at_least}" if at_least else ""
        each = f" ({ours / rows * 1e9:.1f} ns a row)" if rows else ""
        record(label, f"{theirs / ours:.2f} times as fast as {name}{each}", target)

    return run


@pytest.fixture
def slowdown(race, record):
    """Report the time of `work` as a multiple of the yardstick's."""

    def run(label, work, yardstick, name, *, at_most=None, rounds=5):
        ours, theirs = race(work, yardstick, rounds)
        target = f"at most {at_most}" if at_most else ""
        record(label, f"{ours / theirs:.2f} times the time of {name}", target)

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    for row in [("Work", "Measured", "Target"), ("---",) * 3, *ROWS]:
        terminalreporter.write_line(f"| {' | '.join(row)} |")
