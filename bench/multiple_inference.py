"""Compares critical values with those of the multiple-inference package, for time and agreement.

    python -m bench.multiple_inference [PYTHON]

That package needs an old NumPy and SciPy, so it runs in its own environment. PYTHON is the
interpreter of one that has it. Without PYTHON a temporary one is made, on Python 3.11 or 3.12.
"""

import json
import subprocess
import sys
import tempfile
import venv
from timeit import repeat

import numpy as np

import ebci

REQUIREMENTS = ["multiple-inference==1.2.0", "scipy<1.12", "numpy<2"]
RIVAL = """
import json, sys, time
from multiple_inference.bayes.normal import compute_robust_critical_value as solve
m2, kappa = json.load(sys.stdin)
solve(m2[0], kappa)
start = time.process_time()
values = [float(solve(x, kappa)[0]) for x in m2]
json.dump([(time.process_time() - start) / len(m2), values], sys.stdout)
"""


def seconds_each(work, count):
    return min(repeat(work, number=1, repeat=20)) / count


def compare(python, m2, kappa):
    """One row of the table."""
    reply = subprocess.check_output(
        [python, "-I", "-c", RIVAL], input=json.dumps([m2, kappa]), text=True
    )
    theirs, values = json.loads(reply)
    many = np.tile(m2, 1000)
    call = seconds_each(lambda: [ebci.critical_value(x, kappa) for x in m2], len(m2))
    element = seconds_each(lambda: ebci.critical_value(many, kappa), len(many))
    difference = abs(values / ebci.critical_value(m2, kappa) - 1).max()
    return (
        f"| {kappa} | {theirs * 1e3:,.0f} ms | {theirs / call:,.0f} | {theirs / element:,.0f} "
        f"| {difference:.0e} |"
    )


def report(python):
    print("| κ | Its time | Ratio, scalar calls | Ratio, one array | Largest relative difference |")
    print("|---|---|---|---|---|")
    for kappa in (np.inf, 3.0):
        print(compare(python, np.geomspace(0.02, 50, 12).tolist(), kappa), flush=True)


def main():
    if len(sys.argv) > 1:
        report(sys.argv[1])
        return
    with tempfile.TemporaryDirectory() as folder:
        builder = venv.EnvBuilder(with_pip=True)
        builder.create(folder)
        python = builder.ensure_directories(folder).env_exe
        subprocess.check_call([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS])
        report(python)


if __name__ == "__main__":
    main()
