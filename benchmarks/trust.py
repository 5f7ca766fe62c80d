"""How often the verdict and the intervals are right, and a copy of a suite with gross outliers.

python benchmarks/trust.py noise | coverage | outliers SUITE NEW_FOLDER
"""

import collections
import json
import sys
from pathlib import Path

import numpy as np

import eqsmith

rng = np.random.default_rng(0)


def noise():
    jobs = []
    for index, rows in enumerate(np.geomspace(10, 1000, 100).astype(int)):
        draws = [
            rng.normal(0, 1, rows),
            rng.normal(5, 1, rows),
            rng.random(rows),
            rng.lognormal(0, 1, rows),
        ]
        jobs.append(
            {"data": rng.uniform(0.5, 5, (rows, 1 + index % 3)), "target": draws[index % 4]}
        )
    runs = eqsmith.discover_many(jobs, model=None, max_samples=12)
    print(collections.Counter(run.verdict.kind for run in runs))
    print([(len(run.problem), str(run.best)) for run in runs if run.verdict.kind != "no-relation"])


def coverage():
    """Over the searches that find the true form, with noise of a kind that they are not told."""
    jobs = []
    for index in range(200):
        x = rng.uniform(0.5, 6, 40)
        y, wobble = 2.37 * np.exp(0.613 * x), rng.standard_normal(40)
        jobs.append(
            {"data": {"x": x}, "target": y * (1 + 0.03 * wobble) if index % 2 else y + 0.3 * wobble}
        )
    runs = eqsmith.discover_many(jobs, model=None, max_samples=4)
    intervals = [run.best.intervals() for run in runs if run.best.form == "c0*exp(c1*x)"]
    for name, truth in (("c0", 2.37), ("c1", 0.613)):
        covered = np.mean([found[name][0] < truth < found[name][1] for found in intervals])
        print(f"{name}: {covered:.1%} of {len(intervals)} intervals cover the truth")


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
    {"noise": noise, "coverage": coverage, "outliers": outliers}[sys.argv[1]](*sys.argv[2:])
