"""What the graph, the checkpoints, the sandbox and the report cost, against a scripted server.

python benchmarks/overhead.py
"""

import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import eqsmith
from eqsmith.tools.sandbox import Sandbox

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import Server, rough, varied  # noqa: E402


def long_runs(folder):
    for samples in (400, 4000):
        with Server() as server:
            server.requests = server.headers = type("Sink", (), {"append": lambda *_: None})()
            out = folder / str(samples)
            run = eqsmith.discover(
                rough(), "y", model=server.url, method="deliberate", max_samples=samples, out=out
            )
        seconds = run.trace.to_frame().groupby("node")["seconds"].sum()
        waiting = sum(max((call.seconds for call in r.calls), default=0) for r in run.trace)
        own = run.outcome.seconds - waiting - seconds["fit"]
        disk = sum(path.stat().st_size for path in out.iterdir()) / 2**20
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        print(
            f"{samples} samples: {1e3 * run.outcome.seconds / samples:.1f} ms a sample in all, "
            f"{1e3 * own / samples:.1f} ms without requests and fits; {disk:.1f} MB on disk, "
            f"{memory:.0f} MB of memory"
        )
    return run


def side_by_side():
    rates = []
    with Server(lambda body: (time.sleep(1), varied(body))[1]) as server:
        for offspring in (1, 16):
            settings = eqsmith.Settings(offspring=offspring)
            run = eqsmith.discover(
                rough(),
                "y",
                model=server.url,
                method="llm-sr",
                settings=settings,
                max_samples=4 * offspring,
            )
            rates.append(run.usage.samples / run.outcome.seconds)
    print(f"16 offspring give {rates[1] / rates[0]:.1f} times the samples a second of one")


def sandbox():
    box = Sandbox({name: np.ones(100_000) for name in "yxz"})
    seconds = []
    for _ in range(21):
        started = time.perf_counter()
        assert box.run("def extract_dataset_info(y): return len(y)").ok
        seconds.append(time.perf_counter() - started)
    box.close()
    print(f"a warm sandbox call on 100,000 rows: {1e3 * np.median(seconds):.0f} ms")


def report(run, folder):
    from playwright.sync_api import sync_playwright

    path = run.report(folder / "report.html")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("#timeline details")
        print(f"the report of 4,000 samples opens in {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    with Server() as server:  # imports are not what is timed
        eqsmith.discover(rough(), "y", model=server.url, method="deliberate", max_samples=4)
    with tempfile.TemporaryDirectory() as name:
        report(long_runs(Path(name)), Path(name))
    side_by_side()
    sandbox()
