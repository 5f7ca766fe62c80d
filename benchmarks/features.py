"""Time each feature through Python, the estimator and the command line, at three sizes.

python benchmarks/features.py [ROWS...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import eqsmith


def table(rows):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 4, (rows, 3)), columns=["a", "b", "c"])
    return frame.assign(y=2.3 * frame.a * np.log(1 + frame.b / frame.c))


def command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "eqsmith", *map(str, arguments)], check=True, capture_output=True
    )


def timings(rows, folder):
    data, seconds = table(rows), {}
    noisy = data.assign(y=data.y * (1 + 0.01 * np.random.default_rng(1).standard_normal(rows)))
    data.to_csv(folder / "plain.csv", index=False)
    data.to_csv(folder / "commas.csv", index=False, sep=";", decimal=",")

    def timed(name, action, *arguments, **options):
        started = time.perf_counter()
        result = action(*arguments, **options)
        seconds[name] = time.perf_counter() - started
        return result

    timed("fit", eqsmith.fit, "k*a*log(1 + m*b/c)", noisy, "y")
    run = timed("discover", eqsmith.discover, data, "y", model=None)
    timed("discover, noisy, 8 samples", eqsmith.discover, noisy, "y", model=None, max_samples=8)
    timed("predict", run.predict, data)
    timed("suggest", run.suggest)
    timed("plot", lambda: run.plot()._repr_png_())
    timed("report", run.report, folder / "report.html")
    timed("save", run.save, folder / "run")
    timed("load", eqsmith.load, folder / "run")
    estimator = timed(
        "estimator fit", eqsmith.SymbolicRegressor(None).fit, data[["a", "b", "c"]], data.y
    )
    timed("estimator predict", estimator.predict, data[["a", "b", "c"]])
    for name, file in (
        ("command discover", "plain.csv"),
        ("the same, decimal commas", "commas.csv"),
    ):
        timed(name, command, "discover", folder / file, "--target", "y", "--model", "none")
    timed("command report", command, "report", folder / "run")
    timed("command --help", command, "--help")
    seconds["peak memory, GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return seconds


if __name__ == "__main__":
    eqsmith.discover(table(500), "y", model=None).plot()  # imports are not what is timed
    results = {}
    for rows in map(int, sys.argv[1:] or (100, 10_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            results[rows] = timings(rows, Path(folder))
    print(pd.DataFrame(results).round(3).to_string())
