"""Writes the simulated CSV files in this folder."""

import csv
from pathlib import Path

import numpy as np

DISTRICTS = ("Central", "East", "Harbour", "North", "South", "West")
SCHOOLS = 120
PUPIL_SPREAD = 0.9
TEAMS = ("ads", "checkout", "search")
TESTS = 400
HOSPITALS = 40


def schools(seed=2):
    """Each estimate is the mean of a school's pupils, with its standard error from them alone."""
    rng = np.random.default_rng(seed)
    for number in range(SCHOOLS):
        poverty = round(rng.beta(2, 4), 2)
        effect = 0.2 - 0.6 * poverty + rng.normal(0, 0.18)
        pupils = rng.normal(effect, PUPIL_SPREAD, 6 + int(rng.lognormal(3, 0.8)))
        yield {
            "school": f"S{number + 1:03}",
            "district": DISTRICTS[number * len(DISTRICTS) // SCHOOLS],
            "estimate": f"{pupils.mean():.4f}",
            "se": f"{pupils.std(ddof=1) / len(pupils) ** 0.5:.4f}",
            "df": len(pupils) - 1,
            "poverty": f"{poverty:.2f}",
        }


def ab_tests(seed=0):
    """Lifts in per cent. Most changes do little, and one in eight does a lot, either way."""
    rng = np.random.default_rng(seed)
    for number in range(TESTS):
        users = int(rng.lognormal(11.5, 0.9))
        se = 300 / users**0.5
        effect = rng.normal(0.1, 3 if rng.random() < 1 / 8 else 0.4)
        yield {
            "test": f"T{number + 1:03}",
            "team": rng.choice(TEAMS),
            "users": users,
            "lift": f"{rng.normal(effect, se):.3f}",
            "se": f"{se:.3f}",
            "true_lift": f"{effect:.3f}",
        }


def hospitals(seed=0):
    """Expected deaths allow for each hospital's patients; the true ratio to them varies about 1."""
    rng = np.random.default_rng(seed)
    for number in range(HOSPITALS):
        operations = 20 + int(rng.lognormal(6.5, 1.2))
        risk = rng.uniform(0.02, 0.045)
        ratio = rng.gamma(8, 1 / 8)
        yield {
            "hospital": f"H{number + 1:02}",
            "operations": operations,
            "deaths": rng.binomial(operations, risk * ratio),
            "expected": f"{operations * risk:.2f}",
            "true_ratio": f"{ratio:.3f}",
        }


def pupils(seed=0):
    """Abler pupils sort into better schools, classes share some luck, and some schools are tiny."""
    rng = np.random.default_rng(seed)
    for number in range(60):
        effect = rng.normal(0, 0.25)
        size = 1 + int(rng.lognormal(2.9, 0.9))
        luck = rng.normal(0, 0.1, size // 12 + 1)
        for pupil in range(size):
            prior, girl = rng.normal(effect, 1), rng.integers(2)
            score = rng.normal(effect + luck[pupil // 12] + 0.6 * prior + 0.1 * girl, 0.75)
            yield {
                "school": f"S{number + 1:02}",
                "class": f"S{number + 1:02}-{pupil // 12 + 1}",
                "score": f"{score:.2f}",
                "prior_score": f"{prior:.2f}",
                "girl": girl,
            }


def patients(seed=1):
    """Hospitals differ in their patients, and two of them also lose far more than they should."""
    rng = np.random.default_rng(seed)
    for number in range(HOSPITALS):
        effect = 1.1 if number in (6, 22) else rng.normal(0, 0.2)
        mean_age, emergencies = rng.normal(70, 4), rng.uniform(0.15, 0.6)
        for _ in range(10 + int(rng.lognormal(4.6, 0.7))):
            age, emergency = int(rng.normal(mean_age, 9)), int(rng.random() < emergencies)
            odds = np.exp(effect - 2.3 + 0.05 * (age - 70) + 0.9 * emergency)
            yield {
                "hospital": f"H{number + 1:02}",
                "died": int(rng.random() < odds / (1 + odds)),
                "age": age,
                "emergency": emergency,
                "days": 1 + rng.poisson(rng.gamma(2, 2 + emergency)),
            }


def write(name, rows):
    rows = list(rows)
    with Path(__file__).with_name(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    write("schools.csv", schools())
    write("ab_tests.csv", ab_tests())
    write("hospitals.csv", hospitals())
    write("pupils.csv", pupils())
    write("patients.csv", patients())
