"""Which rows of the schedule, and which shapes of the grammar, earn their place.

python benchmarks/ablation.py SUITE --seconds 20 [--only NAME...] [--without ENTRY...]

An entry is a proposer (`small_forms`), one of its rows (`feature_sums/inputs`), or a shape
(`erf(u)`). Several that are joined by + are left out together. Without any, it lists how often each
proposer began the lineage of an exact answer.
"""

import argparse
import time
from collections import Counter

import joblib

import eqsmith
from eqsmith.studies.problems import read_tasks
from eqsmith.tools.solvers import schedule
from eqsmith.tools.solvers.parts import grammar

TABLES = {name: getattr(schedule, name) for name in ("OPENING", "ROUTINE", "APPROXIMATING")}
SHAPES = {name: getattr(grammar, name) for name in ("_COMMON", "_RARE", "_CENTRED")}


def leave_out(entries):
    def kept(rows):
        return tuple(r for r in rows if not {r.proposer, f"{r.proposer}/{r.sides}"} & set(entries))

    for name, rows in TABLES.items():
        setattr(schedule, name, tuple(map(kept, rows)) if name == "OPENING" else kept(rows))
    for name, shapes in SHAPES.items():
        setattr(grammar, name, tuple(s for s in shapes if s.replace(" ", "") not in entries))


def solve(task, entries, seconds):
    leave_out(entries)
    started, settings = time.perf_counter(), eqsmith.Settings(catalogue=False, workers=1)
    given = task.arguments(task.splits()["train"])
    run = eqsmith.discover(**given, model=None, time_limit=seconds, settings=settings)
    origin = run.lineage()["step"].iloc[0] if run.verdict.kind == "exact" else None
    return origin, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("suite")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--without", nargs="+", default=[""])
    options = parser.parse_args()
    tasks = [t for t in read_tasks(options.suite) if not options.only or t.name in options.only]
    for entry in options.without:
        jobs = (joblib.delayed(solve)(task, entry.split("+"), options.seconds) for task in tasks)
        origins, seconds = zip(*joblib.Parallel(-1, backend="multiprocessing")(jobs), strict=True)
        missed = [task.name for task, origin in zip(tasks, origins, strict=True) if not origin]
        print(f"without {entry or 'nothing'}: {sum(seconds):.0f} s, not exact on {missed}")
        print("   ", Counter(filter(None, origins)).most_common(), flush=True)


if __name__ == "__main__":
    main()
