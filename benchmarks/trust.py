"""How often the verdict and the intervals are right, and a copy of a suite with gross outliers.

python benchmarks/trust.py noise | small_noise | trends | coverage | units [off]
python benchmarks/trust.py outliers SUITE NEW_FOLDER

With `off`, the catalogue is switched off.
"""

import collections
import json
import sys
from pathlib import Path

import numpy as np
import sympy

import eqsmith

rng = np.random.default_rng(0)


def search(jobs, catalogue, samples=8):
    settings = eqsmith.Settings(catalogue=catalogue != "off")
    return eqsmith.discover_many(jobs, model=None, max_samples=samples, settings=settings)


def noise(catalogue="on", sizes=(10, 1000), count=100):
    jobs = []
    for index, rows in enumerate(np.geomspace(*sizes, count).round().astype(int)):
        draws = [
            rng.normal(0, 1, rows),
            rng.normal(5, 1, rows),
            rng.random(rows),
            rng.lognormal(0, 1, rows),
        ]
        jobs.append(
            {"data": rng.uniform(0.5, 5, (rows, 1 + index % 3)), "target": draws[index % 4]}
        )
    runs = search(jobs, catalogue)
    print(collections.Counter(run.verdict.kind for run in runs))
    print([(len(run.problem), str(run.best)) for run in runs if run.verdict.kind != "no-relation"])


def small_noise(catalogue="on"):
    noise(catalogue, (5, 30), 200)


CURVES = [
    lambda x: 2 + 1.3 * x,
    lambda x: 9 - 0.8 * x,
    lambda x: 0.7 * x**1.6,
    lambda x: 8 * np.exp(-0.3 * x),
    lambda x: 5 * x / (2 + x),
    lambda x: 3 + 2 * np.log(x),
    lambda x: 1.5 * np.exp(0.25 * x),
    lambda x: 6 / (1 + np.exp(4 - x)),
]


def trends(catalogue="on"):
    """Five to eight rows, with scatter of 5 to 25% of the curve's standard deviation."""
    jobs = []
    for index in range(160):
        rows = 5 + index // len(CURVES) % 4
        x = np.sort(rng.uniform(0.5, 9, rows))
        y = CURVES[index % len(CURVES)](x)
        scatter = rng.uniform(0.05, 0.25) * y.std() * rng.standard_normal(rows)
        jobs.append({"data": {"x": x}, "target": y + scatter})
    runs = search(jobs, catalogue)
    print(collections.Counter(run.verdict.kind for run in runs))
    print(f"{np.mean([run.best.size > 1 for run in runs]):.1%} have an answer that uses x")


def _small_table(law):
    rows, level = rng.integers(6, 31), np.exp(rng.uniform(np.log(0.02), np.log(0.2)))
    x = rng.uniform(0.5, 8, rows)
    y = law(x)
    size = y if rng.random() < 0.5 else y.mean()
    return {"data": {"x": x}, "target": y + level * size * rng.standard_normal(rows)}


def _power_intervals(best):
    """A rounded exponent has an interval of no width."""
    scale, power = best.sympy().as_coeff_Mul()
    base, exponent = power.as_base_exp()
    if base != sympy.Symbol("x") or not exponent.is_number:
        return None
    by_value = {round(best.constants[c], 9): pair for c, pair in best.intervals().items()}
    return [by_value.get(round(float(v), 9), (float(v), float(v))) for v in (scale, exponent)]


def coverage(catalogue="on"):
    """6 to 30 rows with 2 to 20% noise of a kind that is not told, where the true form is found."""
    exponents = [0.5, 0.55, 1, 1.05, 1.45, 1.5, 1.92, 2, 2.1, 3, -1, -0.93]
    truths = [(3.0, exponents[index % len(exponents)]) for index in range(240)]
    jobs = [_small_table(lambda x, a=a, p=p: a * x**p) for a, p in truths]
    _report("3*x**p", [_power_intervals(run.best) for run in search(jobs, catalogue, 4)], truths)
    if catalogue == "off":
        return
    for name, law, truth in (
        ("Michaelis-Menten", lambda x: 4.3 * x / (1.4 + x), (4.3, 1.4)),
        ("Exponential decay", lambda x: 7.1 * np.exp(-0.42 * x), (7.1, 0.42)),
        ("Straight line", lambda x: 2.6 + 0.9 * x, (2.6, 0.9)),
    ):
        bests = [run.best for run in search([_small_table(law) for _ in range(80)], catalogue, 4)]
        found = [[*map(b.intervals().get, b.constants)] if b.name == name else None for b in bests]
        _report(name, found, [truth] * len(found))


def _report(name, intervals, truths):
    covered = [
        [low <= value <= high for (low, high), value in zip(found, truth, strict=True)]
        for found, truth in zip(intervals, truths, strict=True)
        if found
    ]
    shares = " and ".join(f"{share:.1%}" for share in np.mean(covered, axis=0))
    print(f"{name}: found in {len(covered)} of {len(truths)}; intervals cover {shares}")


def units(catalogue="on"):
    """How often the curve stays the same, to 0.1% of its range, when both columns are rescaled."""
    jobs = [_small_table(CURVES[index % len(CURVES)]) for index in range(48)]
    factors = 10 ** rng.uniform(-4, 4, (len(jobs), 2))
    scaled = [
        {"data": {"x": job["data"]["x"] * a}, "target": job["target"] * b}
        for job, (a, b) in zip(jobs, factors, strict=True)
    ]
    runs, x, same = search(jobs + scaled, catalogue), np.linspace(0.5, 9, 50), 0
    for first, second, (a, b) in zip(runs, runs[len(jobs) :], factors, strict=False):
        gap = np.abs(first.predict({"x": x}) - second.predict({"x": a * x}) / b)
        if np.nanmax(gap) <= 1e-3 * np.ptp(first.problem.y):
            same += 1
        else:
            print(f"{first.best}   against   {second.best}")
    print(f"{same} of {len(jobs)} are the same curve")


def outliers(source, target):
    """3% of the training rows get a target that is 2 to 10 times too large or too small."""
    problems = json.loads((Path(source) / "problems.json").read_text())
    problems = [problem for problem in problems if problem["family"] == "field-noisy"]
    (Path(target) / "data").mkdir(parents=True)
    (Path(target) / "problems.json").write_text(json.dumps(problems))
    for problem in problems:
        splits = dict(np.load(Path(source) / "data" / f"{problem['name']}.npz"))
        spoilt = rng.permutation(len(splits["train"]))[: round(0.03 * len(splits["train"]))]
        splits["train"][spoilt, 0] *= rng.uniform(2, 10, len(spoilt)) ** rng.choice(
            [1, -1], len(spoilt)
        )
        np.savez(Path(target) / "data" / f"{problem['name']}.npz", **splits)


if __name__ == "__main__":
    checks = (noise, small_noise, trends, coverage, units, outliers)
    {check.__name__: check for check in checks}[sys.argv[1]](*sys.argv[2:])
